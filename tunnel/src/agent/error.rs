//! Why a tunnel did not open, or has ended. Each message is whole, since it is logged as `cause`.

use std::io;

use super::http_proxy::ProxyError;
use crate::files::BadFile;
use crate::heartbeat::PeerSilent;

#[derive(Debug, thiserror::Error)]
pub(super) enum SessionError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    Http2(#[from] h2::Error),
    #[error(transparent)]
    Silent(#[from] PeerSilent),
    /// The agent's own check of its certificate fails too.
    #[error("the hub hung up after the handshake ({source}): {fault}; join again")]
    BadCertificate { source: h2::Error, fault: BadFile },
    #[error(
        "the hub hung up after the handshake ({0}): \
         if the cluster was deleted or given a new key, join again"
    )]
    Refused(#[source] h2::Error),
    #[error("no greeting in time")]
    NoFirstNotice,
    #[error("there is a tunnel to that hub already")]
    Duplicate,
    #[error("closed")]
    Closed,
    #[error("stopped")]
    Stopped,
}

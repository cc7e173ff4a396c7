//! Socket chores that hub and agent share.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use seedgate_core::End;
use seedgate_core::limits::Source;
use tokio::io::AsyncRead;
use tokio::net::{TcpListener, TcpStream};

/// How long the peer gets to read the end of a tunnel that was closed in good order.
const LINGER: Duration = Duration::from_secs(10);

/// Counts its [`Ticket`]s.
#[derive(Default)]
pub(crate) struct Tally(Arc<()>);

pub(crate) struct Ticket {
    _counted: Arc<()>,
}

impl Tally {
    pub(crate) fn ticket(&self) -> Ticket {
        Ticket { _counted: Arc::clone(&self.0) }
    }

    pub(crate) fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

pub(crate) fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    TcpListener::from_std(seedgate_core::bind(address, port).map_err(io::Error::other)?)
}

pub(crate) async fn accept(listener: &TcpListener) -> Option<(TcpStream, Source)> {
    let on_failure = |error: &io::Error| tracing::warn!(%error, "cannot accept");
    let (socket, peer) = seedgate_core::listener::accept(listener, on_failure).await?;
    Some((socket, peer.ip().into()))
}

/// Closes with RST, so that the client doesn't take a refusal for an empty reply.
pub(crate) fn reset(socket: TcpStream) {
    _ = socket.set_zero_linger();
}

/// The outcome to count for a relay that has ended.
pub(crate) fn ending(end: End) -> &'static str {
    match end {
        _ if end.is_clean() => "clean",
        End::Stalled => "stalled",
        _ => "reset",
    }
}

/// Waits for the peer's close. A ping that met a closed socket would cause a reset, and the peer
/// would lose what it hasn't read yet.
pub(crate) async fn linger(mut wire: impl AsyncRead + Unpin) {
    _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut wire, &mut tokio::io::sink())).await;
}

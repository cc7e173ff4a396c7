//! The agents' port, up to the end of the TLS handshake. Anyone on the internet can reach it.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::CertificateError::{Expired, ExpiredContext};
use seedgate_core::http2;
use seedgate_core::limits::{PendingPermit, Source};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::Shared;
use super::outcomes::HandshakeOutcome;
use super::session::{self, Authenticated};
use crate::counters::Outcome;
use crate::heartbeat::Monitored;
use crate::protocol::ALPN;
use crate::socket;
use crate::tls::Identity;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Takes agents from `listener`, until the hub leaves.
pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Some((socket, source)) =
        shared.leaving.run_until_cancelled(socket::accept(&listener)).await.flatten()
    {
        let permit = shared.limits.enter_pending(source);
        tokio::spawn(admit(socket, source, permit, Arc::clone(&shared)));
        shared.limits.pending().let_evicted_close().await;
    }
}

/// Why a connection did not become a tunnel.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    Tls(#[from] io::Error),
    #[error("it does not speak the tunnel's protocol")]
    WrongProtocol,
    #[error("its certificate is that of no registered cluster")]
    UnknownCluster,
    #[error("it is too slow")]
    Timeout,
    #[error("too many handshakes are under way")]
    Evicted,
}

async fn admit(socket: TcpStream, source: Source, permit: PendingPermit, shared: Arc<Shared>) {
    // If this fails the peer is gone, which the handshake finds out.
    _ = http2::tune(&socket);
    let (socket, activity) = Monitored::new(socket);
    let mut handshake = Box::pin(authenticate(socket, &shared));
    let charged = poll_fn(|cx| {
        let poll = handshake.as_mut().poll(cx);
        // rustls keeps a message until it is whole, in a buffer that grows by doubling.
        permit.charge(2 * activity.bytes_received());
        poll
    });
    let authenticated = tokio::select! {
        authenticated = charged => authenticated,
        () = tokio::time::sleep(HANDSHAKE_TIMEOUT) => Err(Refusal::Timeout),
        _ = permit.evicted() => Err(Refusal::Evicted),
    };
    drop(handshake);
    drop(permit);
    match authenticated {
        // The session is boxed, so that a pending connection doesn't carry its memory.
        Ok(agent) => Box::pin(session::run(agent, source, activity, shared)).await,
        Err(refusal) => record(&refusal, &shared),
    }
}

/// Only the certificate tells the cluster. The server name, and all else that an agent says, is
/// not trusted.
async fn authenticate(socket: Monitored, shared: &Shared) -> Result<Authenticated, Refusal> {
    let acceptor = TlsAcceptor::from(Arc::clone(&shared.config.borrow().tls));
    let stream = acceptor.accept(socket).await?;
    let (_, tls) = stream.get_ref();
    if tls.alpn_protocol() != Some(ALPN) {
        return Err(Refusal::WrongProtocol);
    }
    let certificate = tls.peer_certificates().and_then(|chain| chain.first());
    let identity = certificate.and_then(Identity::of).ok_or(Refusal::UnknownCluster)?;
    let port = shared.config.borrow().port(&identity).cloned().ok_or(Refusal::UnknownCluster)?;
    Ok(Authenticated { stream, port })
}

fn record(refusal: &Refusal, shared: &Shared) {
    let kind = refusal.outcome();
    shared.handshakes.count(kind);

    let outcome = kind.as_str();
    let cause = refusal.to_string();
    let summary = || format!("refused an agent: {outcome}");
    let should_warn = kind != HandshakeOutcome::NotAnAgent && shared.log.admits(outcome, summary);
    if should_warn {
        tracing::warn!(outcome, cause, "refused an agent");
    } else {
        tracing::debug!(outcome, cause, "refused an agent");
    }
}

impl Refusal {
    fn outcome(&self) -> HandshakeOutcome {
        match self {
            Self::Tls(error) => tls_outcome(error),
            Self::WrongProtocol => HandshakeOutcome::NotAnAgent,
            Self::UnknownCluster => HandshakeOutcome::UnknownCluster,
            Self::Timeout => HandshakeOutcome::Timeout,
            Self::Evicted => HandshakeOutcome::Evicted,
        }
    }
}

fn tls_outcome(error: &io::Error) -> HandshakeOutcome {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })) => {
            HandshakeOutcome::ExpiredCertificate
        }
        Some(rustls::Error::InvalidCertificate(_)) => HandshakeOutcome::BadCertificate,
        _ => HandshakeOutcome::NotAnAgent,
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::files::REGISTRY;
    use crate::hub::Hub;
    use crate::tls::self_signed_files;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_says_nothing_is_closed_after_ten_seconds() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (socket, source) = socket::accept(&listener).await.unwrap();
        let mut files = self_signed_files();
        files.insert(REGISTRY.into(), r#"{"clusters": []}"#.into());
        let hub = Hub::new(&files, None).unwrap();

        let start = Instant::now();
        let permit = hub.limits().enter_pending(source);
        admit(socket, source, permit, Arc::clone(&hub.shared)).await;
        assert_eq!(start.elapsed(), Duration::from_secs(10));
        assert_eq!(hub.shared.handshakes.samples(), [([("outcome", "timeout")], 1)]);
        assert_eq!(hub.limits().pending().count(), 0);
    }
}

//! The agents' port, which anyone on the internet can reach.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::CertificateError;
use seedgate_core::http2;
use seedgate_core::limits::{PendingPermit, Source};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::port::Port;
use super::{Shared, session};
use crate::heartbeat::{Monitored, Pulse};
use crate::link;
use crate::protocol::ALPN;
use crate::tls::Identity;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a connection did not become a tunnel: the outcome to count, and the cause.
type Refusal = (&'static str, String);

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Some((socket, source)) =
        shared.leaving.run_until_cancelled(link::accept(&listener)).await.flatten()
    {
        let permit = shared.limits.enter_pending(source);
        tokio::spawn(admit(socket, source, permit, Arc::clone(&shared)));
        shared.limits.pending().let_evicted_close().await;
    }
}

async fn admit(socket: TcpStream, source: Source, permit: PendingPermit, shared: Arc<Shared>) {
    // If this fails the peer is gone, which the handshake finds out.
    _ = http2::tune(&socket);
    let (socket, pulse) = Pulse::monitor(socket);
    let mut handshake = Box::pin(handshake(socket, &shared));
    let charged = poll_fn(|cx| {
        let poll = handshake.as_mut().poll(cx);
        // rustls keeps a message until it is whole, in a buffer that grows by doubling.
        permit.charge(2 * pulse.received());
        poll
    });
    let admitted = tokio::select! {
        admitted = charged => admitted,
        () = tokio::time::sleep(HANDSHAKE_TIMEOUT) => Err(("timeout", "it is too slow".into())),
        _ = permit.evicted() => Err(("evicted", "too many handshakes are under way".into())),
    };
    drop((handshake, permit));
    match admitted {
        Ok((stream, identity, port)) => {
            Box::pin(session::run(stream, source, pulse, identity, port, shared)).await
        }
        Err((outcome, cause)) => {
            shared.handshakes.count(outcome);
            let summary = || format!("refused an agent: {outcome}");
            if outcome != NOT_AN_AGENT && shared.log.admits(outcome, summary) {
                tracing::warn!(outcome, cause, "refused an agent");
            } else {
                tracing::debug!(outcome, cause, "refused an agent");
            }
        }
    }
}

/// Such as a scanner or a browser.
const NOT_AN_AGENT: &str = "not_an_agent";

async fn handshake(
    socket: Monitored,
    shared: &Shared,
) -> Result<(TlsStream<Monitored>, Identity, Arc<Port>), Refusal> {
    let acceptor = TlsAcceptor::from(Arc::clone(&shared.config.borrow().tls));
    let stream =
        acceptor.accept(socket).await.map_err(|error| (classify(&error), error.to_string()))?;
    let (_, tls) = stream.get_ref();
    if tls.alpn_protocol() != Some(ALPN) {
        return Err((NOT_AN_AGENT, "it does not speak the tunnel's protocol".into()));
    }
    // The server name, and all else that the agent says, counts for nothing.
    let identity = tls.peer_certificates().and_then(|chain| Identity::of(chain.first()?));
    let found = identity.and_then(|identity| {
        let port = Arc::clone(&shared.config.borrow().guests.get(&identity)?.port);
        Some((stream, identity, port))
    });
    found.ok_or_else(|| {
        ("unknown_cluster", "its certificate is that of no registered cluster".into())
    })
}

fn classify(error: &io::Error) -> &'static str {
    use CertificateError::{Expired, ExpiredContext};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })) => {
            "expired_certificate"
        }
        Some(rustls::Error::InvalidCertificate(_)) => "bad_certificate",
        _ => NOT_AN_AGENT,
    }
}

//! The agents' port, which anyone on the internet can reach.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustls::CertificateError;
use seedgate_core::bridge;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::port::Port;
use super::{Shared, session};
use crate::heartbeat::{Monitored, Pulse};
use crate::link;
use crate::protocol::ALPN;
use crate::tls::Identity;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most unfinished handshakes. Beyond it the oldest goes, so idle sockets lock nobody out.
const MAX_HANDSHAKES: usize = 1024;

/// Strangers may cause one warning in this time. The metrics count them all.
const QUIET: Duration = Duration::from_secs(10);

/// Why a connection did not become a tunnel: the outcome to count, and the cause.
type Refusal = (&'static str, String);

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut handshakes: VecDeque<Weak<Notify>> = VecDeque::new();
    while let Some(socket) = shared.leaving.run_until_cancelled(link::accept(&listener)).await {
        if handshakes.len() >= MAX_HANDSHAKES {
            handshakes.retain(|handshake| handshake.strong_count() > 0);
        }
        if handshakes.len() >= MAX_HANDSHAKES
            && let Some(oldest) = handshakes.pop_front().and_then(|oldest| oldest.upgrade())
        {
            oldest.notify_one();
        }
        let evicted = Arc::new(Notify::new());
        handshakes.push_back(Arc::downgrade(&evicted));
        tokio::spawn(admit(socket, evicted, Arc::clone(&shared)));
    }
}

async fn admit(socket: TcpStream, evicted: Arc<Notify>, shared: Arc<Shared>) {
    // If this fails the peer is gone, which the handshake finds out.
    _ = bridge::tune(&socket);
    let (socket, pulse) = Pulse::monitor(socket);
    let admitted = tokio::select! {
        admitted = Box::pin(handshake(socket, &shared)) => admitted,
        () = tokio::time::sleep(HANDSHAKE_TIMEOUT) => Err(("timeout", "it is too slow".into())),
        () = evicted.notified() => Err(("evicted", "too many handshakes are under way".into())),
    };
    drop(evicted);
    match admitted {
        Ok((stream, identity, port)) => {
            Box::pin(session::run(stream, pulse, identity, port, shared)).await
        }
        Err((outcome, cause)) => {
            shared.handshakes.count(outcome);
            let mut warned = shared.warned.lock().unwrap();
            if outcome != NOT_AN_AGENT && warned.is_none_or(|warned| warned.elapsed() > QUIET) {
                *warned = Some(Instant::now());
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

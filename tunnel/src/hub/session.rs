//! One agent's tunnel, as the hub sees it: from the end of the TLS handshake to the close.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use futures::future::join;
use http::StatusCode;
use seedgate_core::http2::{self, Chunk, Driver};
use seedgate_core::limits::Source;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::server::TlsStream;

use super::outcomes::HandshakeOutcome;
use super::port::Port;
use super::tunnel::Tunnel;
use super::{Shared, reports};
use crate::counters::Outcome;
use crate::heartbeat::{Activity, Monitored, PeerSilent};
use crate::protocol::{MAX_FRAME, Notice};
use crate::socket;

/// The connection of an agent whose certificate is that of a registered cluster.
pub(super) struct Authenticated {
    pub(super) stream: TlsStream<Monitored>,
    pub(super) port: Arc<Port>,
}

pub(super) async fn run(
    agent: Authenticated,
    source: Source,
    activity: Activity,
    shared: Arc<Shared>,
) {
    let Authenticated { stream, port } = agent;
    let _slot = match port.admit_tunnel(source) {
        Ok(slot) => slot,
        Err(outcome) => return shared.handshakes.count(outcome),
    };
    let http2_session = http2::Session::of(port.holder(source));
    let mut driver = Driver::for_untrusted_server(stream, tcp, &http2_session);
    let transport = driver.transport();
    let serve = async {
        let (requests, mut connection) = http2::client_for_driver()
            .max_frame_size(MAX_FRAME)
            .handshake::<_, Chunk>(transport.clone())
            .await?;
        let pings = connection.ping_pong().expect("this is the only call");
        let tunnel = Arc::new(Tunnel::new(requests, http2_session, activity));
        tokio::select! {
            ended = tunnel.drive(&mut connection) => {
                ended?;
                // The state of the connection's streams is freed before the wait, not after it.
                drop(connection);
                socket::linger(transport.clone()).await;
                Ok(SessionEnd::Closed)
            }
            silent = tunnel.activity.heartbeat(pings) => Ok(SessionEnd::Silent(silent)),
            outcome = put_into_service(&tunnel, &port, &shared) => {
                shared.handshakes.count(outcome);
                Ok(SessionEnd::NotAccepted(outcome))
            }
        }
    };
    let ended = port.revoked.run_until_cancelled(driver.run_metered(pin!(serve))).await;
    driver.reset_if_unsent();
    let cause = match ended {
        Some(Ok(served)) => served.unwrap_or_else(SessionEnd::Http2),
        Some(Err(_)) => SessionEnd::TooMuchMemory,
        None => SessionEnd::Revoked,
    };
    tracing::debug!(cluster = port.name, cause = cause.to_string(), "a tunnel has ended");
}

/// Why a tunnel has ended.
#[derive(Debug, thiserror::Error)]
enum SessionEnd {
    #[error(transparent)]
    Http2(h2::Error),
    #[error(transparent)]
    Silent(PeerSilent),
    #[error("it held too much memory")]
    TooMuchMemory,
    #[error("{}", .0.as_str())]
    NotAccepted(HandshakeOutcome),
    #[error("revoked")]
    Revoked,
    #[error("closed")]
    Closed,
}

fn tcp(stream: &TlsStream<Monitored>) -> &TcpStream {
    let (monitored, _) = stream.get_ref();
    monitored.socket()
}

/// Sends the first notice, lets the port use the tunnel, keeps the agent informed, and asks for
/// its reports.
///
/// It returns only if the agent doesn't take the first notice, with the outcome to count.
async fn put_into_service(tunnel: &Arc<Tunnel>, port: &Port, shared: &Shared) -> HandshakeOutcome {
    let mut notices = port.notice.subscribe();
    let mut has_announced_leaving = shared.leaving.is_cancelled();
    let first = tunnel.send_first_notice(&latest(&mut notices, has_announced_leaving)).await;
    if let Err(outcome) = first {
        return outcome;
    }
    let _guard = port.accepted_tunnels.guard();
    let in_pool = port.pool.add(tunnel);
    shared.handshakes.count(HandshakeOutcome::Accepted);

    let inform = async {
        loop {
            tokio::select! {
                _ = notices.changed() => {}
                () = shared.leaving.cancelled(), if !has_announced_leaving => {}
            }
            has_announced_leaving = shared.leaving.is_cancelled();
            let status = tunnel.send_notice(&latest(&mut notices, has_announced_leaving)).await;
            if status != Some(StatusCode::OK) {
                tracing::warn!(cluster = port.name, "an agent did not take a notice");
            }
        }
    };
    tokio::select! {
        _ = join(inform, reports::keep_asking(tunnel, &port.pool)) => {}
        () = tunnel.going_away.cancelled() => {}
    }
    // The tunnel gets no new streams, and those that are open run to their end.
    drop(in_pool);
    pending().await
}

fn latest(notices: &mut watch::Receiver<Notice>, leaving: bool) -> Notice {
    Notice { leaving, ..notices.borrow_and_update().clone() }
}

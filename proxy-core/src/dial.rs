//! Connects to one of a route's backends.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{timeout, timeout_at};

use crate::End;
use crate::proxy::Shared;
use crate::socket::Socket;
use crate::table::{Lease, Route, choose};

const ATTEMPTS: usize = 3;

/// Waits for the route's turn until `deadline`, then tries backends until one accepts.
///
/// The turns keep a route whose backends don't answer from tying up descriptors and ports. With
/// `speaks_first`, the caller promises to send at once.
pub(crate) async fn dial(
    route: &Route,
    shared: &Shared,
    deadline: Instant,
    speaks_first: bool,
) -> Result<(Socket, Lease), End> {
    let settings = &shared.settings;
    let turns = route.state.dials.get_or_init(|| Semaphore::new(settings.max_dials_per_route));
    let _turn =
        timeout_at(deadline.into(), turns.acquire()).await.map_err(|_| End::DialQueueTimeout)?;
    // Boxed, so that neither those who wait nor those who are connected have room for it.
    Box::pin(attempts(route, shared, speaks_first)).await
}

async fn attempts(
    route: &Route,
    shared: &Shared,
    speaks_first: bool,
) -> Result<(Socket, Lease), End> {
    let settings = &shared.settings;
    let mut tried = Vec::new();
    let mut refused = Vec::new();
    for _ in 0..ATTEMPTS {
        let Some(backend) = next_backend(route, shared, &tried, &refused) else { break };
        let started = Instant::now();
        match timeout(settings.connect_timeout, connect(backend.address(), speaks_first)).await {
            Ok(Ok(stream)) => {
                backend.answered();
                route.stats().dials.record(started.elapsed());
                return Ok((Socket::new(stream), backend));
            }
            Ok(Err(error)) if is_our_shortage(&error) => return Err(End::ProxyFull),
            Ok(Err(error)) => {
                tracing::debug!(route = route.name(), backend = %backend.address(), %error, "dial failed");
                refused.push(backend.address());
            }
            Err(_) => {
                tracing::debug!(route = route.name(), backend = %backend.address(), "dial timed out");
            }
        }
        tried.push(backend.address());
        backend.failed(started);
        route.stats().dial_failures.add(1);
    }
    Err(if tried.is_empty() { End::NoBackend } else { End::DialFailed })
}

/// Chooses among the route's backends as they are now: during the wait they may have been replaced.
fn next_backend(
    route: &Route,
    shared: &Shared,
    tried: &[SocketAddr],
    refused: &[SocketAddr],
) -> Option<Lease> {
    let table = shared.table.load();
    let backends = &table.by_name(route.name()).map_or(route, |current| current).backends;
    // With none left untried, one that timed out may only have had a full backlog.
    choose(backends, tried).or_else(|| choose(backends, refused))
}

async fn connect(address: SocketAddr, speaks_first: bool) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    if speaks_first {
        // The handshake's last ACK then leaves with the first bytes, which saves a packet. A backend
        // that has to speak first would wait 200 ms for it.
        _ = SockRef::from(&socket).set_tcp_quickack(false);
    }
    socket.connect(address).await
}

/// Errors that say nothing about the backend.
fn is_our_shortage(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

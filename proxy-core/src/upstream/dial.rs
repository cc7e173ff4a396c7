//! Connects to one of a route's backends, and tries others if that fails.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::balance::{choose, choose_group};
use crate::config::Settings;
use crate::end::End;
use crate::socket::Socket;
use crate::table::{BackendGuard, CurrentTable, Route};

const MAX_ATTEMPTS: usize = 3;

/// Opens connections to backends.
pub(crate) struct Dialer {
    table: CurrentTable,
    connect_timeout: Duration,
    max_dials_per_route: usize,
}

/// A connection to a backend.
pub(crate) struct Upstream {
    pub(crate) socket: Socket,
    pub(crate) backend: BackendGuard,
}

/// What one connection has tried so far.
struct Attempts {
    /// The random number that chooses its group of backends.
    draw: u64,
    failed: Vec<SocketAddr>,
    /// Those of the failed backends that did not merely time out.
    refused: Vec<SocketAddr>,
}

impl Dialer {
    pub(crate) fn new(table: &CurrentTable, settings: &Settings) -> Self {
        Self {
            table: Arc::clone(table),
            connect_timeout: settings.connect_timeout,
            max_dials_per_route: settings.max_dials_per_route,
        }
    }

    /// Waits in the route's dial queue until `deadline`, then tries backends until one accepts.
    ///
    /// The queue keeps a route whose backends don't answer from tying up descriptors and ports.
    /// With `sends_first`, the caller promises to send at once.
    pub(crate) async fn dial(
        &self,
        route: &Route,
        deadline: Instant,
        sends_first: bool,
    ) -> Result<Upstream, End> {
        let permits = &route.state.dial_permits;
        let permits = permits.get_or_init(|| Semaphore::new(self.max_dials_per_route));
        let Ok(_permit) = timeout_at(deadline, permits.acquire()).await else {
            return Err(End::DialQueueTimeout);
        };
        // The box keeps this step's memory out of the tasks that wait or are connected.
        Box::pin(self.try_backends(route, sends_first)).await
    }

    async fn try_backends(&self, route: &Route, sends_first: bool) -> Result<Upstream, End> {
        let mut attempts = Attempts::new();
        for _ in 0..MAX_ATTEMPTS {
            let Some(backend) = self.next_backend(route, &attempts) else { break };
            let address = backend.address();
            let started = Instant::now();
            match timeout(self.connect_timeout, connect(address, sends_first)).await {
                Ok(Ok(stream)) => {
                    backend.record_success();
                    route.stats().dials.record(started.elapsed());
                    return Ok(Upstream { socket: Socket::new(stream), backend });
                }
                Ok(Err(error)) if is_local_shortage(&error) => return Err(End::ProxyFull),
                Ok(Err(error)) => {
                    tracing::debug!(route = route.name(), backend = %address, %error, "dial failed");
                    attempts.refused.push(address);
                }
                Err(_) => {
                    tracing::debug!(route = route.name(), backend = %address, "dial timed out");
                }
            }
            attempts.failed.push(address);
            backend.record_failure(started);
            route.stats().dial_failures.add(1);
        }
        Err(if attempts.failed.is_empty() { End::NoBackend } else { End::DialFailed })
    }

    /// Chooses among the route's present backends, which may have been replaced during the wait.
    fn next_backend(&self, route: &Route, attempts: &Attempts) -> Option<BackendGuard> {
        let table = self.table.load();
        let current = table.by_name(route.name()).map_or(route, Arc::as_ref);
        let backends = choose_group(current, attempts.draw);
        // When all have failed, one that timed out is tried again: its backlog may have been full.
        choose(backends, &attempts.failed).or_else(|| choose(backends, &attempts.refused))
    }
}

impl Attempts {
    fn new() -> Self {
        Self { draw: fastrand::u64(..), failed: Vec::new(), refused: Vec::new() }
    }
}

async fn connect(address: SocketAddr, sends_first: bool) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_nodelay(true)?;
    if sends_first {
        // The handshake's last ACK then leaves with the first bytes, which saves a packet. A backend
        // that has to speak first would wait 200 ms for it.
        _ = SockRef::from(&socket).set_tcp_quickack(false);
    }
    socket.connect(address).await
}

/// Whether this host has run out of descriptors or memory, which says nothing about the backend.
fn is_local_shortage(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

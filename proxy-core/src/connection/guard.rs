//! A connection's right to use a route, and all that it holds for that.
//!
//! Whichever way a connection comes in, it is checked, counted and reported here, exactly once.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::time::Instant;

use super::context::ConnectionContext;
use super::registry::{ClientInfo, Connection};
use crate::end::{End, Side};
use crate::limits::{Holder, Slot};
use crate::relay::{self, Link, Start};
use crate::sniff::{connect, proxy_header};
use crate::socket::Socket;
use crate::stats::CountGuard;
use crate::table::{Backend, BackendError, BackendGuard, Route};
use crate::upstream::{Dial, Upstream};

/// The caps on connections bound the memory of ClientHellos up to this size.
const USUAL_HELLO: usize = 4 << 10;
/// The larger ones of one route share this, so that they can't pile up before a silent backend.
const MAX_LARGE_HELLO_BYTES: u64 = 8 << 20;

/// Dropping it gives everything back and reports the connection's end.
pub(super) struct ConnectionGuard {
    pub(super) context: Arc<ConnectionContext>,
    pub(super) connection: Arc<Connection>,
    registry_key: usize,
    backend: Option<BackendGuard>,
    end: End,
    /// This is dropped last, so that a drain does not finish before the end is reported.
    slot: Slot,
}

impl ConnectionGuard {
    /// Checks the allow-list and the caps. A refusal has been reported when this returns.
    pub(super) fn admit(
        context: &Arc<ConnectionContext>,
        route: Arc<Route>,
        client: ClientInfo,
    ) -> Result<Self, End> {
        let connection = Arc::new(Connection::new(client, route));
        context.reporter.routed(&connection);
        let slot = take_slot(context, &connection)
            .inspect_err(|&end| context.reporter.ended(&connection, end))?;

        connection.route.stats().open.of(connection.client.way).add(1);
        Ok(Self {
            context: Arc::clone(context),
            registry_key: context.registry.add(Arc::clone(&connection)),
            connection,
            backend: None,
            // Only the runtime's shutdown drops a guard without setting its end.
            end: End::Drained,
            slot,
        })
    }

    pub(super) fn client(&self) -> &ClientInfo {
        &self.connection.client
    }

    pub(super) fn holder(&self) -> &Holder {
        self.slot.holder()
    }

    /// What the route's backends expect before the client's bytes: a PROXY header, a CONNECT
    /// request, both or nothing.
    ///
    /// `destination` gives the address that the client dialled.
    pub(super) fn header(
        &self,
        destination: impl FnOnce() -> io::Result<SocketAddr>,
    ) -> Result<Vec<u8>, End> {
        let Connection { route, client, .. } = &*self.connection;
        let mut header = Vec::new();
        if let Some(version) = route.config().policy.send_proxy_protocol {
            let destination = destination().map_err(|_| End::Abandoned)?;
            header = proxy_header::encode(version, client.address, destination);
        }
        if let Some(target) = &route.config().connect_target {
            header.extend_from_slice(connect::request(target).as_bytes());
        }
        Ok(header)
    }

    /// Connects to a first backend while `buffered` bytes of the client's wait for it.
    pub(super) async fn dial(&self, header: &[u8], buffered: usize) -> Result<Upstream, End> {
        let _large_hello = count_large_hello(&self.connection.route, buffered)?;
        let deadline = self.client().started + self.context.settings.handshake_timeout;
        let dial = Dial { sends_first: buffered > 0, ..self.plan_dial(header, deadline) };
        self.context.dialer.dial(dial).await
    }

    pub(super) fn plan_dial<'a>(&'a self, header: &'a [u8], deadline: Instant) -> Dial<'a> {
        let Connection { route, attempts, .. } = &*self.connection;
        Dial { route, attempts, header, deadline, sends_first: false, avoids_ejected: false }
    }

    /// Records that `backend`, which was dialled at `started`, has accepted but not answered.
    pub(super) fn blame(&self, backend: &Backend, error: BackendError, started: Instant) {
        let Connection { route, attempts, .. } = &*self.connection;
        let earlier = attempts.failures();
        if !earlier.backends().any(|failed| failed == backend.address()) {
            route.stats().unanswered.add(1);
        }
        attempts.record_failure(backend.address(), error);
        if attempts.is_last() {
            route.set_exhausted(true);
        }

        // When a second backend hangs up on the same hello, the hello may be what is wrong.
        let is_hang_up = |error| matches!(error, BackendError::Reset | BackendError::Closed);
        if !(is_hang_up(error) && earlier.last_error().is_some_and(is_hang_up)) {
            backend.record_failure(error, started);
        }
    }

    /// Counts the connection in its backend's load until it ends, and returns the backend's socket.
    pub(super) fn attach(&mut self, upstream: Upstream) -> Socket {
        self.backend = Some(upstream.backend);
        upstream.socket
    }

    pub(super) fn relay(&self, link: &mut impl Link, start: Start) -> impl Future<Output = End> {
        let timeouts = self.context.timeouts(self.client().way);
        let on_moved = |from, moved| {
            self.context.reporter.moved(&self.connection, from, moved);
            if from == Side::Backend
                && let Some(backend) = self.silent_backend()
            {
                backend.settle();
            }
        };
        relay::run(link, timeouts, start, &self.connection.cancellation, self.holder(), on_moved)
    }

    pub(super) fn set_end(&mut self, end: End) {
        self.end = end;
        let Some(backend) = self.silent_backend() else { return };
        let started = self.client().started;
        let owes_answer = backend.is_unanswered();
        let is_early = started.elapsed() <= self.context.settings.first_byte_timeout;
        match end {
            End::Abandoned if owes_answer => {
                self.blame(backend, BackendError::FirstByteTimeout, started);
            }
            End::BackendReset if owes_answer || is_early => {
                self.blame(backend, BackendError::Reset, started);
            }
            // Outside TLS, a backend may rightly never answer.
            End::ClientClosed | End::BackendClosed if !owes_answer => backend.settle(),
            _ => {}
        }
    }

    /// The backend, while it has sent nothing and this connection may still bear on its health.
    fn silent_backend(&self) -> Option<&BackendGuard> {
        self.backend.as_ref().filter(|backend| backend.awaits_verdict())
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.context.reporter.ended(&self.connection, self.end);
        self.connection.route.stats().open.of(self.client().way).sub(1);
        self.context.registry.remove(self.registry_key);
    }
}

fn take_slot(context: &ConnectionContext, connection: &Connection) -> Result<Slot, End> {
    let Connection { route, client, .. } = connection;
    if !route.admits(client.address.ip(), &context.settings.always_allow_from) {
        return Err(End::Denied);
    }
    let own_cap = route.config().policy.max_connections.map(|cap| cap as usize);
    let cap = own_cap.or(context.settings.max_connections_per_route);
    context.limits.holder(&route.state.account, client.source()).admit(cap)
}

/// Counts a ClientHello of `size` bytes for `route`, if it is a large one.
fn count_large_hello(route: &Route, size: usize) -> Result<Option<CountGuard<'_>>, End> {
    if size <= USUAL_HELLO {
        return Ok(None);
    }
    let waiting = &route.state.large_hello_bytes;
    let counted = waiting.hold(size as u64);
    if waiting.get() > MAX_LARGE_HELLO_BYTES {
        return Err(End::RouteFull);
    }
    Ok(Some(counted))
}

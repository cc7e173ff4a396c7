//! A connection's right to use a route, and all that it holds for that.
//!
//! Whichever way a connection comes in, it is checked, counted and reported here, exactly once.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::context::ConnectionContext;
use super::registry::{ClientInfo, Connection};
use crate::end::End;
use crate::limits::{Holder, Slot};
use crate::relay::{self, Link};
use crate::sniff::proxy_header;
use crate::socket::Socket;
use crate::stats::CountGuard;
use crate::table::{BackendGuard, Route};
use crate::upstream::Upstream;

/// The caps on connections bound the memory of ClientHellos up to this size.
const USUAL_HELLO: usize = 4 << 10;
/// The larger ones of one route share this, so that they can't pile up before a silent backend.
const MAX_LARGE_HELLO_BYTES: u64 = 8 << 20;

/// Dropping it gives everything back and reports the connection's end.
pub(super) struct ConnectionGuard {
    context: Arc<ConnectionContext>,
    connection: Arc<Connection>,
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

    /// Connects to a backend while `buffered` bytes of the client's wait for it.
    ///
    /// `destination` gives the address that the client dialled. Only a PROXY header needs it.
    pub(super) async fn dial(
        &self,
        buffered: usize,
        destination: impl FnOnce() -> io::Result<SocketAddr>,
    ) -> Result<Upstream, End> {
        let Connection { route, client, .. } = &*self.connection;
        let _large_hello = count_large_hello(route, buffered)?;
        let deadline = client.started + self.context.settings.handshake_timeout;
        let upstream = self.context.dialer.dial(route, deadline, buffered > 0).await?;
        if let Some(version) = route.config().policy.send_proxy_protocol {
            let destination = destination().map_err(|_| End::Abandoned)?;
            let header = proxy_header::encode(version, client.address, destination);
            upstream.socket.send_all(&header).await.map_err(|_| End::DialFailed)?;
        }
        Ok(upstream)
    }

    /// Counts the connection in its backend's load until it ends, and returns the backend's socket.
    pub(super) fn attach(&mut self, upstream: Upstream) -> Socket {
        self.connection.backend.get_or_init(|| upstream.backend.address());
        self.backend = Some(upstream.backend);
        upstream.socket
    }

    pub(super) fn relay(&self, link: &mut impl Link) -> impl Future<Output = End> {
        let timeouts = self.context.timeouts(self.client().way);
        let on_moved = |from, moved| self.context.reporter.moved(&self.connection, from, moved);
        relay::run(link, timeouts, &self.connection.cancellation, self.holder(), on_moved)
    }

    pub(super) fn set_end(&mut self, end: End) {
        self.end = end;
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

//! A connection's right to use a route, and all bookkeeping that comes with it.
//!
//! Whichever way a connection comes in, it is checked, counted and reported here, exactly once.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use crate::cancellation::Cancellation;
use crate::dial::dial;
use crate::end::{End, Side, Way};
use crate::limits::{Holder, Slot, Source};
use crate::live::{Connection, Record, Visit};
use crate::proxy::Shared;
use crate::relay::{self, Link, Moved};
use crate::sniff::{Refusal, proxy_header};
use crate::socket::Socket;
use crate::table::{Lease, Route};

/// The caps bound the memory of hellos up to this size. Larger ones share a budget for each route,
/// so that padded hellos can't pile up in front of a silent backend.
const USUAL_HELLO: usize = 4 << 10;
const LARGE_HELLOS: u64 = 8 << 20;

/// Dropping it gives everything back and reports the end.
pub(super) struct Ticket {
    shared: Arc<Shared>,
    connection: Arc<Connection>,
    key: usize,
    lease: Option<Lease>,
    end: End,
    /// It comes last, so that a proxy is not empty before the connection's end is reported.
    slot: Slot,
}

impl Ticket {
    /// Checks the allow-list and the caps. A refusal is reported already.
    pub(super) fn issue(
        shared: &Arc<Shared>,
        route: Arc<Route>,
        visit: Visit,
    ) -> Result<Self, End> {
        count_request(shared, visit.way);
        route.stats().total.of(visit.way).add(1);
        let admitted = match route.admits(visit.source.ip(), &shared.settings.always_allow_from) {
            true => take_slot(shared, &route, &visit),
            false => Err(End::Denied),
        };
        let (backend, bytes, cut) = (OnceLock::new(), Default::default(), Cancellation::default());
        let connection = Arc::new(Connection { visit, route, backend, bytes, cut });
        let slot = admitted.inspect_err(|&end| report_routed(shared, &connection, end))?;

        connection.route.stats().open.of(connection.visit.way).add(1);
        let key = shared.registry.add(Arc::clone(&connection));
        // Only the runtime's shutdown drops a ticket without saying why.
        Ok(Self {
            shared: Arc::clone(shared),
            connection,
            key,
            lease: None,
            end: End::Drained,
            slot,
        })
    }

    pub(super) fn way(&self) -> Way {
        self.connection.visit.way
    }

    pub(super) fn source(&self) -> Source {
        self.connection.visit.source.ip().into()
    }

    pub(super) fn holder(&self) -> &Holder {
        self.slot.holder()
    }

    /// Connects to a backend while `early` bytes wait for it. `dialled` is asked only for a PROXY header.
    pub(super) async fn dial(
        &self,
        early: usize,
        dialled: impl FnOnce() -> io::Result<SocketAddr>,
    ) -> Result<(Socket, Lease), End> {
        let (Connection { route, visit, .. }, settings) =
            (&*self.connection, &self.shared.settings);
        let large = (early > USUAL_HELLO).then(|| route.state.waiting.hold(early as u64));
        if large.is_some() && route.state.waiting.get() > LARGE_HELLOS {
            return Err(End::RouteFull);
        }
        let deadline = visit.started + settings.handshake_timeout;
        let (backend, lease) = dial(route, &self.shared, deadline, early > 0).await?;
        if let Some(version) = route.spec.send_proxy_protocol {
            let dialled = dialled().map_err(|_| End::Abandoned)?;
            let header = proxy_header::encode(version, visit.source, dialled);
            backend.send_all(&header).await.map_err(|_| End::DialFailed)?;
        }
        Ok((backend, lease))
    }

    /// Records the outcome of [`Self::dial`].
    pub(super) fn connected(&mut self, (backend, lease): (Socket, Lease)) -> Socket {
        self.connection.backend.get_or_init(|| lease.address());
        self.lease = Some(lease);
        backend
    }

    pub(super) fn relay(&self, link: &mut impl Link) -> impl Future<Output = End> {
        let timeouts = &self.shared.timeouts[self.way() as usize];
        let count = |from, moved| self.count(from, moved);
        relay::run(link, timeouts, &self.connection.cut, self.holder(), count)
    }

    pub(super) fn end(&mut self, end: End) {
        self.end = end;
    }

    fn count(&self, from: Side, moved: Moved) {
        let (stats, total) = (&self.shared.stats, moved.total() as u64);
        self.connection.bytes[from as usize].add(total);
        self.connection.route.stats().bytes[from as usize].add(total);
        for (counter, bytes) in [
            (&stats.copied_bytes, moved.copied as u64),
            (&stats.spliced_bytes, moved.spliced as u64),
            (&stats.tunneling_bytes[from as usize], if self.way().is_tunnel() { total } else { 0 }),
        ] {
            if bytes > 0 {
                counter.add(bytes);
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Self { shared, connection, .. } = &*self;
        report_routed(shared, connection, self.end);
        connection.route.stats().open.of(self.way()).sub(1);
        shared.registry.remove(self.key);
    }
}

/// Reports a client that found no route.
pub(super) fn refuse(shared: &Shared, mut visit: Visit, refusal: Refusal) -> End {
    count_request(shared, visit.way);
    visit.asked = refusal.asked.or(visit.asked);
    report(shared, &visit.record(), refusal.end);
    refusal.end
}

fn take_slot(shared: &Shared, route: &Route, visit: &Visit) -> Result<Slot, End> {
    let own_cap = route.spec.max_connections.map(|cap| cap as usize);
    let holder = shared.limits.holder(&route.state.account, visit.source.ip().into());
    holder.admit(own_cap.or(shared.settings.max_connections_per_route))
}

fn count_request(shared: &Shared, way: Way) {
    if way.is_tunnel() {
        shared.stats.tunneling_requests.add(1);
    }
}

fn report_routed(shared: &Shared, connection: &Connection, end: End) {
    connection.route.stats().ends.of(end).add(1);
    report(shared, &connection.record(), end);
}

fn report(shared: &Shared, record: &Record<'_>, end: End) {
    shared.stats.ends.of(end).add(1);
    // On a route's own port the backend may speak first, so a probe is known only afterwards.
    let left = matches!(end, End::ClientClosed | End::ClientReset);
    if record.way == Way::Port && left && record.bytes_up == 0 && record.bytes_down == 0 {
        shared.stats.probes.add(1);
    } else {
        (shared.observer)(record, end);
    }
}

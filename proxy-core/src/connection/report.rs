//! Tells the counters and the access log what connections have done.

use std::sync::Arc;

use super::registry::{ClientInfo, Connection, Record};
use crate::end::{End, Side, Way};
use crate::relay::Moved;
use crate::sniff::Refusal;
use crate::stats::{Count, ProxyStats};

/// Is told of each connection when it has ended. It runs on a worker, so it must not block.
pub(crate) type Observer = Box<dyn Fn(&Record<'_>, End) + Send + Sync>;

pub(crate) struct Reporter {
    pub(crate) stats: Arc<ProxyStats>,
    observer: Observer,
}

impl Reporter {
    pub(super) fn new(observer: Observer) -> Self {
        Self { stats: Arc::default(), observer }
    }

    /// Reports a client that found no route, and returns why.
    pub(super) fn unrouted(&self, client: &ClientInfo, refusal: Refusal) -> End {
        self.count_request(client.way);
        let mut record = client.record();
        record.asked = refusal.asked.as_deref().or(record.asked);
        self.report(&record, refusal.end);
        refusal.end
    }

    /// Counts a client that has found its route, whether or not the route will admit it.
    pub(super) fn routed(&self, connection: &Connection) {
        let way = connection.client.way;
        self.count_request(way);
        connection.route.stats().total.of(way).add(1);
    }

    pub(super) fn moved(&self, connection: &Connection, from: Side, moved: Moved) {
        let total = moved.total();
        add_bytes(&connection.bytes[from as usize], total);
        add_bytes(&connection.route.stats().bytes[from as usize], total);
        add_bytes(&self.stats.copied_bytes, moved.copied);
        add_bytes(&self.stats.spliced_bytes, moved.spliced);
        if connection.client.way.is_tunnel() {
            add_bytes(&self.stats.tunneling_bytes[from as usize], total);
        }
    }

    /// Reports the end of a connection that was [`Self::routed`].
    pub(super) fn ended(&self, connection: &Connection, end: End) {
        connection.route.stats().ends.of(end).add(1);
        self.report(&connection.record(), end);
    }

    /// Counts a load balancer's health probe, which is left out of the access log.
    pub(super) fn probed(&self) {
        self.stats.probes.add(1);
    }

    fn count_request(&self, way: Way) {
        if way.is_tunnel() {
            self.stats.tunneling_requests.add(1);
        }
    }

    fn report(&self, record: &Record<'_>, end: End) {
        self.stats.ends.of(end).add(1);
        if is_port_probe(record, end) {
            self.probed();
        } else {
            (self.observer)(record, end);
        }
    }
}

/// On a route's own port the backend may speak first, so a probe is known only when it has ended.
fn is_port_probe(record: &Record<'_>, end: End) -> bool {
    let client_left = matches!(end, End::ClientClosed | End::ClientReset);
    record.way == Way::Port && client_left && record.bytes_up == 0 && record.bytes_down == 0
}

/// Workers share the counters, so even adding zero would move a cache line between cores.
fn add_bytes(counter: &Count, bytes: usize) {
    if bytes > 0 {
        counter.add(bytes as u64);
    }
}

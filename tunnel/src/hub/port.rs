//! A cluster on the hub: its tunnels, and the clients of its own port and of its named services.

use std::sync::Arc;

use seedgate_core::End;
use seedgate_core::limits::{Account, Holder, Limits, Slot, Source};
use seedgate_core::relay::watch_waiting;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::outcomes::{ClientOutcome, HandshakeOutcome};
use super::pool::Pool;
use super::service::Service;
use super::tunnel::Stream;
use super::{Shared, listener};
use crate::counters::{CloseOutcome, ConnectionCount, CountGuard, Outcomes};
use crate::protocol::Notice;
use crate::registry::Cluster;
use crate::services::APISERVER;
use crate::socket;

/// The most tunnels of one cluster, from the end of the TLS handshake until the socket closes.
/// Each takes memory, and its key is in a tenant's hands.
const MAX_AGENTS: usize = 16;

/// The most connections to one cluster, so that it can't take all of the hub's descriptors.
const MAX_CONNECTIONS: usize = 8192;

/// The most of those that lead to named services. The rest are kept for the apiserver.
const MAX_SERVICE_CONNECTIONS: usize = MAX_CONNECTIONS / 2;

pub(super) struct Port {
    id: String,
    pub(super) name: String,
    pub(super) number: u16,
    pub(super) pool: Pool,
    /// What its agents are told. Each cluster has its own, so a change wakes no other's tunnels.
    pub(super) notice: watch::Sender<Notice>,
    limits: Arc<Limits>,
    /// It holds a slot for each client, and all of the cluster's memory.
    pub(super) account: Arc<Account>,
    /// It holds a slot for each tunnel.
    tunnel_account: Arc<Account>,
    /// The tunnels that have joined the pool, also those that have left it and finish their streams.
    pub(super) accepted_tunnels: ConnectionCount,
    /// The clients of all of its named services.
    service_connections: ConnectionCount,
    /// What has become of the apiserver's clients.
    pub(super) clients: Outcomes<ClientOutcome>,
    pub(super) closes: Outcomes<CloseOutcome>,
    /// Cancelled when the cluster loses its access, or the hub is dropped.
    pub(super) revoked: CancellationToken,
}

impl Port {
    /// Starts the task that listens whenever the cluster has an agent.
    pub(super) fn open(cluster: &Cluster, shared: &Arc<Shared>) -> Arc<Self> {
        let port = Self::new(cluster, &shared.limits, shared.stop.child_token());
        let serving = listener::serve(Arc::clone(&port), None, Arc::clone(shared));
        tokio::spawn(port.revoked.clone().run_until_cancelled_owned(serving));
        port
    }

    pub(super) fn is_for(&self, cluster: &Cluster) -> bool {
        self.id == cluster.id && self.name == cluster.name && self.number == cluster.port
    }

    pub(super) fn set_notice(&self, notice: Notice) {
        self.notice.send_if_modified(|present| {
            let has_changed = *present != notice;
            *present = notice;
            has_changed
        });
    }

    /// Closes the port and the cluster's tunnels.
    pub(super) fn revoke(&self, shared: &Shared) {
        tracing::info!(cluster = self.name, agents = self.agents(), "a cluster's access has ended");
        self.revoked.cancel();
        shared.connected.send_if_modified(|connected| connected.remove(&self.id).is_some());
    }

    pub(super) fn holder(&self, source: Source) -> Holder {
        self.limits.holder(&self.account, source)
    }

    /// The slot for one more tunnel, or the outcome to count.
    pub(super) fn admit_tunnel(&self, source: Source) -> Result<Slot, HandshakeOutcome> {
        match self.limits.holder(&self.tunnel_account, source).admit(Some(MAX_AGENTS)) {
            Ok(slot) => Ok(slot),
            Err(End::RouteFull) => Err(HandshakeOutcome::TooManyAgents),
            Err(_) => Err(HandshakeOutcome::HubFull),
        }
    }

    pub(super) fn agents(&self) -> usize {
        self.accepted_tunnels.get()
    }

    pub(super) fn connections(&self) -> usize {
        self.account.slots()
    }

    fn new(cluster: &Cluster, limits: &Arc<Limits>, revoked: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            id: cluster.id.clone(),
            name: cluster.name.clone(),
            number: cluster.port,
            pool: Pool::default(),
            notice: watch::Sender::default(),
            limits: Arc::clone(limits),
            account: Arc::default(),
            tunnel_account: Arc::default(),
            accepted_tunnels: ConnectionCount::default(),
            service_connections: ConnectionCount::default(),
            clients: Outcomes::default(),
            closes: Outcomes::default(),
            revoked,
        })
    }

    /// Publishes the number of agents that clients can reach through the port.
    pub(super) fn set_connected(&self, agents: u32, shared: &Shared) {
        let has_changed = shared.connected.send_if_modified(|connected| {
            // This is checked under the lock, so that no report can follow that of the revocation.
            if self.revoked.is_cancelled() {
                return false;
            }
            let before = match agents {
                0 => connected.remove(&self.id),
                _ => connected.insert(self.id.clone(), agents),
            };
            before.unwrap_or(0) != agents
        });
        if !has_changed {
            return;
        }
        let may_log = shared.log.admits(&self.id, || format!("agents connected: {}", self.name));
        if may_log {
            tracing::info!(cluster = self.name, agents, "agents connected");
        }
    }

    /// Takes a client of `service`, or without one a client of the apiserver.
    pub(super) fn admit_client(
        self: &Arc<Self>,
        client: TcpStream,
        source: Source,
        service: Option<&Arc<Service>>,
    ) {
        let port = Arc::clone(self);
        let Some(service) = service else {
            return match self.client_slot(source) {
                Ok(slot) => _ = tokio::spawn(port.serve_apiserver(client, slot)),
                Err(outcome) => refuse(client, outcome, &self.clients),
            };
        };
        match self.service_slot(source) {
            Ok(held) => _ = tokio::spawn(port.serve_named(Arc::clone(service), client, held)),
            Err(outcome) => refuse(client, outcome, &service.clients),
        }
    }

    fn client_slot(&self, source: Source) -> Result<Slot, ClientOutcome> {
        match self.holder(source).admit(Some(MAX_CONNECTIONS)) {
            Ok(slot) => Ok(slot),
            Err(End::RouteFull) => Err(ClientOutcome::TooManyConnections),
            Err(_) => Err(ClientOutcome::HubFull),
        }
    }

    /// The named services leave as many slots as they hold, both of the cluster's and of the hub's.
    fn service_slot(&self, source: Source) -> Result<(Slot, CountGuard), ClientOutcome> {
        let guard = self.service_connections.guard();
        let connections = self.service_connections.get();
        if connections > MAX_SERVICE_CONNECTIONS {
            return Err(ClientOutcome::TooManyConnections);
        }
        if connections > self.limits.max_slots().saturating_sub(self.limits.slots()) {
            return Err(ClientOutcome::HubFull);
        }
        Ok((self.client_slot(source)?, guard))
    }

    async fn serve_apiserver(self: Arc<Self>, client: TcpStream, slot: Slot) {
        // The wait is boxed, so that an open connection doesn't carry the memory of its opening.
        let opening = Box::pin(self.stream_for(APISERVER, &self.revoked, &client, slot.holder()));
        let stream = match opening.await {
            Ok(stream) => stream,
            Err(outcome) => return refuse(client, outcome, &self.clients),
        };
        self.clients.count(ClientOutcome::Opened);
        let end = stream.relay(client, slot.holder()).await;
        self.closes.count(end.into());
    }

    async fn serve_named(
        self: Arc<Self>,
        service: Arc<Service>,
        client: TcpStream,
        (slot, _guard): (Slot, CountGuard),
    ) {
        let Service { name, removed, clients, .. } = &*service;
        let stream = match Box::pin(self.stream_for(name, removed, &client, slot.holder())).await {
            Ok(stream) => stream,
            Err(outcome) => return refuse(client, outcome, clients),
        };
        clients.count(ClientOutcome::Opened);
        // The relay is polled first, because it resets the client when it is dropped only if it has
        // begun.
        let outcome = tokio::select! {
            biased;
            end = stream.relay(client, slot.holder()) => end.into(),
            () = removed.cancelled() => CloseOutcome::Reset,
        };
        self.closes.count(outcome);
    }

    async fn stream_for(
        &self,
        name: &str,
        removed: &CancellationToken,
        client: &TcpStream,
        holder: &Holder,
    ) -> Result<Stream, ClientOutcome> {
        tokio::select! {
            biased;
            opened = removed.run_until_cancelled(self.pool.open_stream(name)) => {
                opened.unwrap_or(Err(ClientOutcome::NoAgent))
            }
            end = watch_waiting(client, holder, 0) => Err(ClientOutcome::Ended(end)),
        }
    }
}

fn refuse(client: TcpStream, outcome: ClientOutcome, clients: &Outcomes<ClientOutcome>) {
    clients.count(outcome);
    socket::reset(client);
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use seedgate_core::limits::Capacity;
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    fn port(capacity: &Capacity) -> Arc<Port> {
        let cluster = Cluster { id: "1".into(), name: "a".into(), port: 1, certificate: "".into() };
        Port::new(&cluster, &Limits::new(capacity), CancellationToken::new())
    }

    #[test]
    fn named_services_leave_half_of_the_slots_to_the_apiserver() {
        let source = std::net::IpAddr::from([127, 0, 0, 1]).into();
        for (slots_of_hub, half, outcome) in [
            (None, 4096, ClientOutcome::TooManyConnections),
            (Some(1000), 500, ClientOutcome::HubFull),
        ] {
            let mut capacity = Capacity::default();
            capacity.slots = slots_of_hub;
            let port = port(&capacity);
            let mut flood = Vec::from_iter((0..10_000).flat_map(|_| port.service_slot(source)));
            assert_eq!(flood.len(), half);
            assert_eq!(port.service_slot(source).err(), Some(outcome));
            assert!(port.client_slot(source).is_ok());
            flood.pop();
            assert!(port.service_slot(source).is_ok());
        }
    }

    #[tokio::test]
    async fn a_connection_over_the_cap_is_reset_and_counted_until_another_ends() {
        let port = port(&Capacity::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let connect = async || {
            let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let (accepted, source) = socket::accept(&listener).await.unwrap();
            port.admit_client(accepted, source, None);
            client
        };
        // Slots stand for all but the last, which would take too many descriptors.
        let source = listener.local_addr().unwrap().ip().into();
        let mut others: Vec<_> =
            (1..8192).map(|_| port.holder(source).admit(None).unwrap()).collect();
        let _last = connect().await;
        assert_eq!(port.connections(), 8192);

        let refused = connect().await.read_u8().await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionReset);
        others.pop();
        let _next = connect().await;
        assert_eq!(port.connections(), 8192);
        assert_eq!(port.clients.samples(), [([("outcome", "too_many_connections")], 1)]);
    }
}

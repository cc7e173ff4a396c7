//! A cluster's port on the hub, where its clients connect.
//!
//! It listens only while an agent is connected. A proxy whose list of endpoints is stale is then
//! refused at once, and tries another hub.

use std::sync::Arc;
use std::time::Duration;

use seedgate_core::End;
use seedgate_core::backoff::Backoff;
use seedgate_core::limits::{Account, Holder, Limits, Slot, Source};
use seedgate_core::relay::watch_waiting;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::outcomes::{ClientOutcome, HandshakeOutcome};
use super::pool::Pool;
use super::tunnel::Stream;
use crate::counters::{CloseOutcome, ConnectionCount, Outcomes};
use crate::protocol::Notice;
use crate::registry::Cluster;
use crate::socket;

/// The most tunnels of one cluster, from the end of the TLS handshake until the socket closes.
/// Each takes memory, and its key is in a tenant's hands.
const MAX_AGENTS: usize = 16;

/// The most connections to one cluster, so that it can't take all of the hub's descriptors.
const MAX_CONNECTIONS: usize = 8192;

/// The delays between attempts to bind a port that is taken.
const FIRST_BIND_DELAY: Duration = Duration::from_millis(100);
const LONGEST_BIND_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Port {
    id: String,
    pub(super) name: String,
    number: u16,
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
    pub(super) clients: Outcomes<ClientOutcome>,
    pub(super) closes: Outcomes<CloseOutcome>,
    /// Cancelled when the cluster loses its access, or the hub is dropped.
    pub(super) revoked: CancellationToken,
}

impl Port {
    /// Starts the task that listens whenever the cluster has an agent.
    pub(super) fn open(cluster: &Cluster, shared: &Arc<Shared>) -> Arc<Self> {
        let port = Self::new(cluster, &shared.limits, shared.stop.child_token());
        let serving = Arc::clone(&port).serve(Arc::clone(shared));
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
            clients: Outcomes::default(),
            closes: Outcomes::default(),
            revoked,
        })
    }

    async fn serve(self: Arc<Self>, shared: Arc<Shared>) {
        let mut tunnels = self.pool.subscribe();
        let mut listener = None;
        // This is set from a failed bind until one succeeds.
        let mut bind_backoff = None;
        loop {
            let agents = tunnels.borrow_and_update().len();
            if agents == 0 {
                listener = None;
            } else if listener.is_none() {
                listener = self.bind(&shared, &mut bind_backoff);
            }
            let reachable_agents = if listener.is_some() { agents } else { 0 };
            self.report(reachable_agents as u32, &shared);

            let accept = async {
                match (&listener, &mut bind_backoff) {
                    (Some(listener), _) => {
                        while let Some((client, source)) = socket::accept(listener).await {
                            self.admit_client(client, source);
                        }
                        std::future::pending().await
                    }
                    (None, Some(backoff)) if agents > 0 => sleep(backoff.next_delay()).await,
                    (None, _) => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = tunnels.changed() => {}
                () = accept => {}
            }
        }
    }

    /// The first failure in a row is logged, and starts the back-off.
    fn bind(&self, shared: &Shared, backoff: &mut Option<Backoff>) -> Option<TcpListener> {
        match socket::listen(shared.bind, self.number) {
            Ok(listener) => {
                *backoff = None;
                Some(listener)
            }
            Err(error) => {
                if backoff.is_none() {
                    tracing::warn!(cluster = self.name, "{error}");
                    *backoff = Some(Backoff::new(FIRST_BIND_DELAY, LONGEST_BIND_DELAY));
                }
                None
            }
        }
    }

    /// Publishes the number of agents that clients can reach through the port.
    fn report(&self, agents: u32, shared: &Shared) {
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

    fn admit_client(self: &Arc<Self>, client: TcpStream, source: Source) {
        match self.holder(source).admit(Some(MAX_CONNECTIONS)) {
            Ok(slot) => _ = tokio::spawn(Arc::clone(self).serve_client(client, slot)),
            Err(End::RouteFull) => self.refuse(client, ClientOutcome::TooManyConnections),
            Err(_) => self.refuse(client, ClientOutcome::HubFull),
        }
    }

    async fn serve_client(self: Arc<Self>, client: TcpStream, slot: Slot) {
        // The wait is boxed, so that an open connection doesn't carry the memory of its opening.
        let stream = match Box::pin(self.stream_for(&client, slot.holder())).await {
            Ok(stream) => stream,
            Err(outcome) => return self.refuse(client, outcome),
        };
        self.clients.count(ClientOutcome::Opened);
        let end = stream.relay(client, slot.holder()).await;
        self.closes.count(end.into());
    }

    async fn stream_for(
        &self,
        client: &TcpStream,
        holder: &Holder,
    ) -> Result<Stream, ClientOutcome> {
        tokio::select! {
            biased;
            opened = self.revoked.run_until_cancelled(self.pool.open_stream()) => {
                opened.unwrap_or(Err(ClientOutcome::NoAgent))
            }
            end = watch_waiting(client, holder, 0) => Err(ClientOutcome::Ended(end)),
        }
    }

    fn refuse(&self, client: TcpStream, outcome: ClientOutcome) {
        self.clients.count(outcome);
        socket::reset(client);
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use seedgate_core::limits::Capacity;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_connection_over_the_cap_is_reset_and_counted_until_another_ends() {
        let cluster = Cluster { id: "1".into(), name: "a".into(), port: 1, certificate: "".into() };
        let port =
            Port::new(&cluster, &Limits::new(&Capacity::default()), CancellationToken::new());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let connect = async || {
            let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let (accepted, source) = socket::accept(&listener).await.unwrap();
            port.admit_client(accepted, source);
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

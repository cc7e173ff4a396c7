//! A cluster's port. It listens only while an agent is connected, so that a proxy which is behind
//! the times is refused at once, and tries another hub.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use seedgate_core::End;
use seedgate_core::limits::{Account, Holder, Limits, Slot, Source};
use seedgate_core::relay::watch_waiting;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::session::{Failure, Session, Stream};
use crate::link::{self, Tally};
use crate::metrics::Outcomes;
use crate::registry::Cluster;

/// The most tunnels of one cluster, from the end of the TLS handshake until the socket closes.
/// Each takes memory, and its key is in a tenant's hands.
const MAX_AGENTS: usize = 16;

/// The most connections to one cluster, so that it can't take all of the hub's descriptors.
const MAX_CONNECTIONS: usize = 8192;

/// The outcome when the hub has no descriptors left for this cluster.
const HUB_FULL: &str = "hub_full";

/// An agent that hasn't answered by then may be dead, so the next one is asked as well.
const ASK_ANOTHER_AFTER: Duration = Duration::from_secs(1);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const BIND_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Port {
    id: String,
    pub(super) name: String,
    number: u16,
    sessions: watch::Sender<Vec<Arc<Session>>>,
    limits: Arc<Limits>,
    /// Has a slot for each client, and all of the cluster's memory.
    pub(super) account: Arc<Account>,
    /// Has a slot for each tunnel.
    tunnels: Arc<Account>,
    /// The tunnels that were taken on, also if they take no new streams any more.
    pub(super) greeted: Tally,
    pub(super) outcomes: Outcomes,
    pub(super) ends: Outcomes,
    pub(super) revoked: CancellationToken,
}

/// Keeps a session on offer until it is dropped.
pub(super) struct Seat<'a>(&'a Port, &'a Arc<Session>);

impl Port {
    fn new(cluster: &Cluster, limits: &Arc<Limits>, revoked: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            id: cluster.id.clone(),
            name: cluster.name.clone(),
            number: cluster.port,
            sessions: watch::Sender::default(),
            limits: Arc::clone(limits),
            account: Arc::default(),
            tunnels: Arc::default(),
            greeted: Tally::default(),
            outcomes: Outcomes::default(),
            ends: Outcomes::default(),
            revoked,
        })
    }

    pub(super) fn open(cluster: &Cluster, shared: &Arc<Shared>) -> Arc<Self> {
        let port = Self::new(cluster, &shared.limits, shared.stop.child_token());
        let serving = Arc::clone(&port).serve(Arc::clone(shared));
        tokio::spawn(port.revoked.clone().run_until_cancelled_owned(serving));
        port
    }

    pub(super) fn is_for(&self, cluster: &Cluster) -> bool {
        (&self.id, &self.name, self.number) == (&cluster.id, &cluster.name, cluster.port)
    }

    /// Closes the port, and cuts the cluster's tunnels.
    pub(super) fn revoke(&self, shared: &Shared) {
        tracing::info!(cluster = self.name, agents = self.agents(), "a cluster's access has ended");
        self.revoked.cancel();
        shared.connected.send_if_modified(|connected| connected.remove(&self.id).is_some());
    }

    pub(super) fn holder(&self, source: Source) -> Holder {
        self.limits.holder(&self.account, source)
    }

    /// The slot for one more tunnel, or the outcome to count.
    pub(super) fn admit_tunnel(&self, source: Source) -> Result<Slot, &'static str> {
        let slot = self.limits.holder(&self.tunnels, source).admit(Some(MAX_AGENTS));
        slot.map_err(|end| if end == End::RouteFull { "too_many_agents" } else { HUB_FULL })
    }

    pub(super) fn seat<'a>(&'a self, session: &'a Arc<Session>) -> Seat<'a> {
        self.sessions.send_modify(|sessions| sessions.push(Arc::clone(session)));
        Seat(self, session)
    }

    pub(super) fn agents(&self) -> usize {
        self.greeted.count()
    }

    pub(super) fn connections(&self) -> usize {
        self.account.slots()
    }

    async fn serve(self: Arc<Self>, shared: Arc<Shared>) {
        let mut sessions = self.sessions.subscribe();
        let (mut listener, mut warned) = (None, false);
        loop {
            let agents = sessions.borrow_and_update().len();
            if agents == 0 {
                listener = None;
            } else if listener.is_none() {
                let bound = link::listen(shared.bind, self.number);
                if let (Err(error), false) = (&bound, warned) {
                    tracing::warn!(cluster = self.name, "{error}");
                }
                warned = bound.is_err();
                listener = bound.ok();
            }
            self.report(if listener.is_some() { agents } else { 0 }, &shared);

            let accept = async {
                match &listener {
                    Some(listener) => {
                        while let Some((client, source)) = link::accept(listener).await {
                            self.admit(client, source);
                        }
                        std::future::pending().await
                    }
                    None if agents > 0 => sleep(BIND_RETRY).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = sessions.changed() => {}
                () = accept => {}
            }
        }
    }

    fn report(&self, agents: usize, shared: &Shared) {
        let agents = Some(agents as u32).filter(|&agents| agents > 0);
        // Checked under the lock, so that no report can follow the revocation's.
        let changed = shared.connected.send_if_modified(|connected| match agents {
            _ if self.revoked.is_cancelled() => false,
            Some(count) => connected.insert(self.id.clone(), count) != agents,
            None => connected.remove(&self.id).is_some(),
        });
        let summary = || format!("agents connected: {}", self.name);
        if changed && shared.log.admits(&self.id, summary) {
            tracing::info!(
                cluster = self.name,
                agents = agents.unwrap_or_default(),
                "agents connected"
            );
        }
    }

    fn admit(self: &Arc<Self>, client: TcpStream, source: Source) {
        let slot = match self.holder(source).admit(Some(MAX_CONNECTIONS)) {
            Ok(slot) => slot,
            Err(end) => {
                let full = if end == End::RouteFull { "too_many_connections" } else { HUB_FULL };
                self.outcomes.count(full);
                return link::reset(client);
            }
        };
        let port = Arc::clone(self);
        tokio::spawn(async move {
            // Boxed, so that an open connection doesn't carry the memory of its opening.
            match Box::pin(port.stream_for(&client, slot.holder())).await {
                Ok(stream) => {
                    port.outcomes.count("opened");
                    port.ends.count(link::ending(stream.relay(client, slot.holder()).await));
                }
                Err(outcome) => {
                    port.outcomes.count(outcome);
                    link::reset(client);
                }
            }
        });
    }

    async fn stream_for(
        &self,
        client: &TcpStream,
        holder: &Holder,
    ) -> Result<Stream, &'static str> {
        tokio::select! {
            biased;
            stream = self.stream() => stream,
            end = watch_waiting(client, holder, 0) => Err(end.as_str()),
        }
    }

    /// Asks one agent after another, and takes the first stream that opens. Nothing of the client's
    /// has been read yet, so asking twice is safe.
    async fn stream(&self) -> Result<Stream, &'static str> {
        let asking = async {
            let (mut asked, mut waiting) = (Vec::new(), FuturesUnordered::new());
            let mut refused = false;
            loop {
                match self.best(&asked) {
                    Some(session) => {
                        waiting.push(Arc::clone(&session).open());
                        asked.push(session);
                    }
                    None if refused && waiting.is_empty() => return Err("target_unreachable"),
                    None => {}
                }
                tokio::select! {
                    Some(answer) = waiting.next() => match answer {
                        Ok(stream) => return Ok(stream),
                        Err(failure) => refused |= failure == Failure::Target,
                    },
                    () = sleep(ASK_ANOTHER_AFTER) => {}
                }
            }
        };
        let asked = self.revoked.run_until_cancelled(timeout(OPEN_TIMEOUT, asking)).await;
        asked.and_then(Result::ok).unwrap_or(Err("no_agent"))
    }

    fn best(&self, except: &[Arc<Session>]) -> Option<Arc<Session>> {
        let sessions = self.sessions.borrow();
        let untried = sessions
            .iter()
            .filter(|session| !except.iter().any(|other| Arc::ptr_eq(session, other)));
        untried.min_by_key(|session| (session.pulse.is_suspect(), session.streams.count())).cloned()
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0
            .sessions
            .send_modify(|sessions| sessions.retain(|session| !Arc::ptr_eq(session, self.1)));
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use seedgate_core::limits::Capacity;
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_connection_over_the_cap_is_reset_and_counted_until_another_ends() {
        let (id, name, certificate) = Default::default();
        let cluster = Cluster { id, name, port: 1, certificate };
        let port =
            Port::new(&cluster, &Limits::new(&Capacity::default()), CancellationToken::new());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let connect = async || {
            let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let (accepted, source) = link::accept(&listener).await.unwrap();
            port.admit(accepted, source);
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
        let counted = (vec![("outcome", "too_many_connections".to_owned())], 1);
        assert_eq!(port.outcomes.samples(Vec::new()), [counted]);
    }
}

//! The hub: takes the agents' tunnels, and opens a port for each cluster that has one.

mod door;
mod port;
mod session;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use seedgate_core::limits::{Capacity, Limits, LogQuota};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::files::{self, BadFile, CA, Files};
use crate::metrics::{Outcomes, Page};
use crate::registry::Registry;
use crate::tls::{Credentials, Identity};
use port::Port;

/// The lines of one kind that peers may cause in ten seconds. The rest are summed up this often.
const LOG_ALLOWANCE: u32 = 20;
const SUMMARY_EVERY: Duration = Duration::from_secs(10);

/// From the id of each cluster whose port is open to the number of its agents.
pub type Connected = BTreeMap<String, u32>;

/// A hub. Dropping it cuts all of its tunnels.
pub struct Hub {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    id: u64,
    bind: Option<IpAddr>,
    config: watch::Sender<Arc<Config>>,
    connected: watch::Sender<Connected>,
    handshakes: Outcomes,
    limits: Arc<Limits>,
    log: LogQuota<String>,
    leaving: CancellationToken,
    stop: CancellationToken,
}

struct Config {
    tls: Arc<ServerConfig>,
    expires: i64,
    ca: String,
    hubs: u8,
    guests: HashMap<Identity, Guest>,
}

/// A registered cluster.
struct Guest {
    certificate: String,
    port: Arc<Port>,
}

impl Hub {
    /// Makes a hub whose clusters' ports listen on `bind`, or on all addresses. It needs a runtime.
    pub fn new(files: &Files, bind: Option<IpAddr>) -> Result<Self, BadFile> {
        Self::within(&Capacity::default(), files, bind)
    }

    /// Like [`Self::new`], with this much to share among the clusters.
    #[doc(hidden)]
    pub fn within(
        capacity: &Capacity,
        files: &Files,
        bind: Option<IpAddr>,
    ) -> Result<Self, BadFile> {
        let stop = CancellationToken::new();
        let shared = Shared {
            id: fastrand::u64(..),
            bind,
            config: watch::Sender::new(Arc::new(Config::without_guests(files)?)),
            connected: watch::Sender::default(),
            handshakes: Outcomes::default(),
            limits: Limits::new(capacity),
            log: LogQuota::new(LOG_ALLOWANCE),
            leaving: stop.child_token(),
            stop: stop.clone(),
        };
        let hub = Self { shared: Arc::new(shared), _stop: stop.drop_guard() };
        hub.configure(files)?;
        let summaries = Arc::clone(&hub.shared).log_summaries();
        tokio::spawn(hub.shared.stop.clone().run_until_cancelled_owned(summaries));
        Ok(hub)
    }

    #[doc(hidden)]
    pub fn limits(&self) -> &Arc<Limits> {
        &self.shared.limits
    }

    /// Goes by these files from now on, or by the former ones if they are bad.
    ///
    /// Only a cluster that is gone, or has another key or port, loses its tunnels.
    pub fn configure(&self, files: &Files) -> Result<(), BadFile> {
        let mut config = Config::without_guests(files)?;
        let (registry, identities) = Registry::read(files)?;
        config.hubs = registry.hubs;
        self.shared.limits.set_listeners(registry.clusters.len());
        self.shared.config.send_modify(|former| {
            for (cluster, identity) in registry.clusters.into_iter().zip(identities) {
                let kept = former
                    .guests
                    .get(&identity)
                    .map(|guest| &guest.port)
                    .filter(|port| port.is_for(&cluster));
                let port = kept.cloned().unwrap_or_else(|| Port::open(&cluster, &self.shared));
                config.guests.insert(identity, Guest { certificate: cluster.certificate, port });
            }
            for (identity, Guest { port, .. }) in &former.guests {
                if config.guests.get(identity).is_none_or(|guest| !Arc::ptr_eq(&guest.port, port)) {
                    port.revoke(&self.shared);
                }
            }
            *former = Arc::new(config);
        });
        Ok(())
    }

    /// Takes agents from `listener`, until the hub leaves.
    pub fn listen(&self, listener: TcpListener) {
        tokio::spawn(door::accept(listener, Arc::clone(&self.shared)));
    }

    /// Which clusters can be reached through this hub.
    pub fn connected(&self) -> watch::Receiver<Connected> {
        self.shared.connected.subscribe()
    }

    /// Takes no more agents, and sends those it has to look for another hub. The tunnels stay open.
    pub fn leave(&self) {
        self.shared.leaving.cancel();
    }

    /// The number of clients' connections.
    pub fn connections(&self) -> usize {
        self.shared.config.borrow().guests.values().map(|guest| guest.port.connections()).sum()
    }

    /// The hub's metrics, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let config = self.shared.config.borrow().clone();
        let ports = || {
            config
                .guests
                .values()
                .map(|guest| (vec![("cluster", guest.port.name.clone())], &guest.port))
        };
        let mut page = Page::new("seedgate_hub");
        page.gauge(
            "certificate_expiry_timestamp_seconds",
            "When the hub's certificate expires",
            config.expires,
        );
        page.counters(
            "handshakes",
            "Connections to the agents' port",
            self.shared.handshakes.samples(Vec::new()),
        );
        page.gauges(
            "agents",
            "Connected agents",
            ports().map(|(labels, port)| (labels, port.agents())),
        );
        page.gauges(
            "open_connections",
            "Clients' open connections",
            ports().map(|(labels, port)| (labels, port.connections())),
        );
        page.counters(
            "connections",
            "Clients' connections",
            ports().flat_map(|(labels, port)| port.outcomes.samples(labels)),
        );
        let ends = ports().flat_map(|(labels, port)| port.ends.samples(labels));
        page.counters("closed_connections", "How opened connections have ended", ends);
        let memory = self.shared.limits.memory();
        let gauge = |bytes: usize| bytes.try_into().unwrap_or(i64::MAX);
        page.gauge("buffer_memory_bytes", "What is held of the memory budget", gauge(memory.used));
        page.gauge("max_buffer_memory_bytes", "The memory budget", gauge(memory.limit));
        page.gauges(
            "cluster_buffer_memory_bytes",
            "What each cluster holds of the memory budget",
            ports().map(|(labels, port)| (labels, port.account.bytes())),
        );
        let actions = [("slowed", memory.slowdowns), ("reset", memory.resets)];
        page.counters(
            "buffer_memory_actions",
            "Streams and tunnels that were slowed or reset to keep the memory budget",
            actions.map(|(action, count)| (vec![("action", action.into())], count)),
        );
        page.counters(
            "http2_paced",
            "Times that a tunnel had to wait for its turn",
            [(Vec::new(), self.shared.limits.turns())],
        );
        page.text()
    }
}

impl Shared {
    async fn log_summaries(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SUMMARY_EVERY).await;
            for summary in self.log.take_summaries() {
                tracing::warn!(count = summary.count, like = summary.first, "left out log lines");
            }
        }
    }
}

impl Config {
    fn without_guests(files: &Files) -> Result<Self, BadFile> {
        let credentials = Credentials::read(files)?;
        let (tls, ca) = (credentials.for_hub()?, files::text(files, CA)?.into());
        Ok(Self { tls, expires: credentials.expires, ca, hubs: 0, guests: HashMap::new() })
    }
}

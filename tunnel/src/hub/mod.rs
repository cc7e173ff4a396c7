//! The hub: takes the agents' tunnels, and opens a port for each cluster that has one.

mod handshake;
mod listener;
mod metrics;
mod outcomes;
mod pool;
mod port;
mod reports;
mod service;
mod session;
mod tunnel;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use seedgate_core::limits::{Capacity, Limits, LogQuota};
use seedgate_core::metrics::{Format, Writer};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::counters::Outcomes;
use crate::files::{self, BadFile, CA, Files};
use crate::protocol::Notice;
use crate::registry::Registry;
use crate::reports::Reports;
use crate::services::{NamedService, ServiceRegistry};
use crate::tls::{Credentials, Identity};
use outcomes::HandshakeOutcome;
use port::Port;
use service::Service;

/// The log lines of one kind that peers may cause in ten seconds.
const LOG_ALLOWANCE: u32 = 20;
/// The lines beyond the allowance are counted in a summary this often.
const SUMMARY_INTERVAL: Duration = Duration::from_secs(10);

/// From the id of each cluster whose port is open to the number of its agents.
pub type Connected = BTreeMap<String, u32>;

/// A hub. Dropping it closes all of its tunnels at once.
pub struct Hub {
    shared: Arc<Shared>,
    _stop: DropGuard,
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
            config: watch::Sender::new(Arc::new(Config::without_clusters(files)?)),
            connected: watch::Sender::default(),
            reports: watch::Sender::default(),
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

    /// The slots and memory that the clusters share.
    #[doc(hidden)]
    pub fn limits(&self) -> &Arc<Limits> {
        &self.shared.limits
    }

    /// Goes by these files from now on, or by the former ones if they are bad.
    ///
    /// Only a cluster that is gone, or has another key or port, loses its tunnels. A named
    /// service that is gone, or has another port, loses only its own connections.
    pub fn configure(&self, files: &Files) -> Result<(), BadFile> {
        let mut config = Config::without_clusters(files)?;
        let ca = files::text(files, CA)?;
        let present = Arc::clone(&self.shared.config.borrow());
        let (registry, identities) = Registry::read(files, &present.identities())?;
        let mut services = ServiceRegistry::read(files, &registry.clusters)?;
        let service_ports: usize = services.values().map(Vec::len).sum();
        self.shared.limits.set_listeners(registry.clusters.len() + service_ports);
        self.shared.config.send_modify(|former| {
            for (cluster, identity) in registry.clusters.into_iter().zip(identities) {
                let kept = former.clusters.get(&identity).filter(|it| it.port.is_for(&cluster));
                let (port, former_services) = match kept {
                    Some(kept) => (Arc::clone(&kept.port), kept.services.as_slice()),
                    None => (Port::open(&cluster, &self.shared), [].as_slice()),
                };
                let entries = services.remove(&cluster.id).unwrap_or_default();
                let services = self.replace_services(&port, former_services, &entries);
                port.set_notice(Notice {
                    hub: self.shared.id,
                    hubs: registry.hubs,
                    leaving: false,
                    certificate: cluster.certificate.clone(),
                    ca: ca.into(),
                });
                let registered =
                    RegisteredCluster { certificate: cluster.certificate, port, services };
                config.clusters.insert(identity, registered);
            }
            for (identity, RegisteredCluster { port, .. }) in &former.clusters {
                let is_kept = config.port(identity).is_some_and(|new| Arc::ptr_eq(new, port));
                if !is_kept {
                    port.revoke(&self.shared);
                }
            }
            *former = Arc::new(config);
        });
        Ok(())
    }

    /// Takes agents from `listener`, until the hub leaves.
    pub fn listen(&self, listener: TcpListener) {
        tokio::spawn(handshake::accept(listener, Arc::clone(&self.shared)));
    }

    /// Which clusters can be reached through this hub.
    pub fn connected(&self) -> watch::Receiver<Connected> {
        self.shared.connected.subscribe()
    }

    /// What the agents of those clusters have said of themselves.
    #[doc(hidden)]
    pub fn reports(&self) -> watch::Receiver<Reports> {
        self.shared.reports.subscribe()
    }

    /// Takes no more agents, and sends those it has to look for another hub. The tunnels stay open.
    pub fn leave(&self) {
        self.shared.leaving.cancel();
    }

    /// The number of clients' connections.
    pub fn connections(&self) -> usize {
        self.shared.config.borrow().ports().map(Port::connections).sum()
    }

    /// The hub's metrics, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let shared = Arc::clone(&self.shared);
        Format::OpenMetrics.encode(move |out| metrics::write(out, &shared))
    }

    /// Writes what [`Self::metrics`] returns, for a scrape that has other series too.
    #[doc(hidden)]
    pub fn write_metrics(&self, out: &mut Writer<'_>) -> fmt::Result {
        metrics::write(out, &self.shared)
    }

    /// The services for `entries`. Those of `former` are kept where they fit, and else removed.
    fn replace_services(
        &self,
        port: &Arc<Port>,
        former: &[Arc<Service>],
        entries: &[NamedService],
    ) -> Vec<Arc<Service>> {
        for service in former {
            if !entries.iter().any(|entry| service.is_for(entry)) {
                service.removed.cancel();
            }
        }
        let keep_or_open = |entry| match former.iter().find(|service| service.is_for(entry)) {
            Some(kept) => Arc::clone(kept),
            None => Service::open(entry, port, &self.shared),
        };
        entries.iter().map(keep_or_open).collect()
    }
}

/// The state that the hub's tasks share.
struct Shared {
    /// It is random, and tells agents this process from other hubs.
    id: u64,
    bind: Option<IpAddr>,
    config: watch::Sender<Arc<Config>>,
    connected: watch::Sender<Connected>,
    reports: watch::Sender<Reports>,
    handshakes: Outcomes<HandshakeOutcome>,
    limits: Arc<Limits>,
    log: LogQuota<String>,
    /// Cancelled when the drain begins.
    leaving: CancellationToken,
    /// Cancelled when the [`Hub`] is dropped.
    stop: CancellationToken,
}

/// What the latest good files say.
struct Config {
    tls: Arc<ServerConfig>,
    /// The last second of the hub's certificate, since the Unix epoch.
    expires: i64,
    clusters: HashMap<Identity, RegisteredCluster>,
}

struct RegisteredCluster {
    /// The newest certificate of its agents, in PEM.
    certificate: String,
    port: Arc<Port>,
    services: Vec<Arc<Service>>,
}

impl Shared {
    async fn log_summaries(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SUMMARY_INTERVAL).await;
            for summary in self.log.take_summaries() {
                tracing::warn!(count = summary.count, like = summary.first, "left out log lines");
            }
        }
    }
}

impl Config {
    fn without_clusters(files: &Files) -> Result<Self, BadFile> {
        let credentials = Credentials::read(files)?;
        Ok(Self {
            tls: credentials.for_hub()?,
            expires: credentials.expires,
            clusters: HashMap::new(),
        })
    }

    /// The clusters' identities, by their certificates.
    fn identities(&self) -> HashMap<&str, &Identity> {
        let clusters = self.clusters.iter();
        clusters.map(|(identity, cluster)| (cluster.certificate.as_str(), identity)).collect()
    }

    fn port(&self, identity: &Identity) -> Option<&Arc<Port>> {
        self.clusters.get(identity).map(|cluster| &cluster.port)
    }

    fn ports(&self) -> impl Iterator<Item = &Port> {
        self.clusters.values().map(|cluster| &*cluster.port)
    }
}

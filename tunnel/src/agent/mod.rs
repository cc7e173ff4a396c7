//! The agent: keeps a tunnel to each hub, and connects the streams that arrive to its targets.

mod certificate;
mod dialer;
mod error;
mod http_proxy;
mod hubs;
mod outcomes;
mod redial;
mod services;
mod session;
mod targets;

use std::fmt;
use std::sync::{Arc, Mutex};

use rustls::pki_types::ServerName;
use seedgate_core::config::Target;
use seedgate_core::limits::{Capacity, Limits};
use seedgate_core::metrics::{Format, Writer};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::counters::{CloseOutcome, ConnectionCount, Outcomes};
use crate::files::{BadFile, CA, CERTIFICATE, Files};
use crate::protocol::{Report, clean_version};
use crate::services::ServiceTarget;
use certificate::ClientTls;
use dialer::Dialer;
pub use http_proxy::{BadProxy, HttpProxy};
use hubs::Hubs;
use outcomes::DialOutcome;
use services::Services;

/// The files that a hub can replace.
const RENEWABLE: [&str; 2] = [CERTIFICATE, CA];

/// Whom an agent dials.
#[derive(Clone)]
pub struct AgentSettings {
    /// The address that leads to the hubs.
    pub hub: Target,
    /// The name to ask for, and to expect in a hub's certificate.
    pub server_name: ServerName<'static>,
    /// A proxy to reach the hubs through.
    pub http_proxy: Option<HttpProxy>,
    /// Addresses of one service. Each stream goes to one that accepts, and to nothing else.
    pub targets: Vec<Target>,
}

/// An agent. Dropping it closes its tunnels at once.
pub struct Agent {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

impl Agent {
    /// Starts to dial. It needs a runtime.
    pub fn start(settings: AgentSettings, files: Files) -> Result<Self, BadFile> {
        Self::within(&Capacity::default(), settings, files)
    }

    /// Like [`Self::start`], with the memory budget of `capacity`.
    #[doc(hidden)]
    pub fn within(
        capacity: &Capacity,
        settings: AgentSettings,
        files: Files,
    ) -> Result<Self, BadFile> {
        Self::with_services(capacity, settings, &[], env!("CARGO_PKG_VERSION"), files)
    }

    /// Like [`Self::within`], with a list of named services, and the `version` to report to the hubs.
    #[doc(hidden)]
    pub fn with_services(
        capacity: &Capacity,
        settings: AgentSettings,
        services: &[ServiceTarget],
        version: &str,
        files: Files,
    ) -> Result<Self, BadFile> {
        let shared = Arc::new(Shared::new(capacity, settings, services, version, files)?);
        let dialling = Arc::clone(&shared).keep_dialling();
        tokio::spawn(shared.leaving.clone().run_until_cancelled_owned(dialling));
        Ok(Self { _stop: shared.stop.clone().drop_guard(), shared })
    }

    /// Reports this version of the cluster, from the next time that a hub asks.
    #[doc(hidden)]
    pub fn set_kubernetes_version(&self, version: &str) {
        self.shared.report.lock().unwrap().kubernetes = clean_version(version);
    }

    /// The memory that its tunnels share.
    #[doc(hidden)]
    pub fn limits(&self) -> &Arc<Limits> {
        &self.shared.limits
    }

    /// Uses these files for new tunnels, unless they are bad or undo a renewal.
    pub fn configure(&self, files: Files) -> Result<(), BadFile> {
        let given = ClientTls::read(files)?;
        self.shared.tls.send_if_modified(|present| {
            if given.files == present.files || given.is_older_than(present) {
                return false;
            }
            *present = given;
            true
        });
        Ok(())
    }

    /// Waits until the agent has a newer certificate or other CAs than `stored`, and returns those
    /// two files. Store them, or a restart will fall back on a certificate that expires.
    pub async fn renewal(&self, stored: &Files) -> Files {
        let differs =
            |tls: &ClientTls| RENEWABLE.iter().any(|&name| tls.files.get(name) != stored.get(name));
        let mut tls = self.shared.tls.subscribe();
        let renewed = tls.wait_for(differs).await.expect("the agent holds the sender");
        let mut files = renewed.files.clone();
        files.retain(|name, _| RENEWABLE.contains(&name.as_str()));
        files
    }

    /// The number of hubs that it has a tunnel to.
    pub fn hubs(&self) -> usize {
        self.shared.hubs.borrow().len()
    }

    /// Dials no more, and has the hubs open no new streams. Each tunnel ends with its last stream.
    pub fn leave(&self) {
        self.shared.leaving.cancel();
    }

    /// The number of connections to the targets.
    pub fn connections(&self) -> usize {
        self.shared.connections.get()
    }

    /// The agent's metrics, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let shared = Arc::clone(&self.shared);
        Format::OpenMetrics.encode(move |out| shared.write_metrics(out))
    }

    /// Writes what [`Self::metrics`] returns, for a scrape that has other series too.
    #[doc(hidden)]
    pub fn write_metrics(&self, out: &mut Writer<'_>) -> fmt::Result {
        self.shared.write_metrics(out)
    }
}

/// The state that the agent's tasks share.
struct Shared {
    settings: AgentSettings,
    tls: watch::Sender<ClientTls>,
    hubs: watch::Sender<Hubs>,
    hub_dialer: Dialer,
    services: Services,
    report: Mutex<Report>,
    limits: Arc<Limits>,
    /// The connections to the targets, also those that are being dialled.
    connections: ConnectionCount,
    dials: Outcomes<DialOutcome>,
    closes: Outcomes<CloseOutcome>,
    /// Cancelled when the drain begins.
    leaving: CancellationToken,
    /// Cancelled when the [`Agent`] is dropped.
    stop: CancellationToken,
}

impl Shared {
    fn new(
        capacity: &Capacity,
        settings: AgentSettings,
        services: &[ServiceTarget],
        version: &str,
        files: Files,
    ) -> Result<Self, BadFile> {
        let services = Services::new(&settings.targets, services);
        let report = Report {
            version: clean_version(version),
            kubernetes: None,
            services: services.names(),
        };
        let stop = CancellationToken::new();
        Ok(Self {
            hub_dialer: Dialer::new(settings.hub.as_str()),
            services,
            report: Mutex::new(report),
            limits: Limits::new(capacity),
            settings,
            tls: watch::Sender::new(ClientTls::read(files)?),
            hubs: watch::Sender::new(Hubs::new()),
            connections: ConnectionCount::default(),
            dials: Outcomes::default(),
            closes: Outcomes::default(),
            leaving: stop.child_token(),
            stop,
        })
    }

    async fn keep_dialling(self: Arc<Self>) {
        let dial = || session::open(Arc::clone(&self));
        redial::run(&self.settings.hub, self.hubs.subscribe(), &self.dials, dial).await;
    }

    fn write_metrics(&self, out: &mut Writer<'_>) -> fmt::Result {
        out.gauge(
            "seedgate_agent_certificate_expiry_timestamp_seconds",
            "When the agent's certificate expires.",
            self.tls.borrow().credentials.expires,
        )?;
        out.gauge("seedgate_agent_hubs", "Hubs with a tunnel.", self.hubs.borrow().len())?;
        out.counters("seedgate_agent_dials", "Attempts to reach a hub.", self.dials.samples())?;
        out.gauge(
            "seedgate_agent_open_connections",
            "Open connections to the targets.",
            self.connections.get(),
        )?;
        out.counters(
            "seedgate_agent_connections",
            "Streams that hubs have asked for, other than to listed services.",
            self.services.apiserver.streams.samples(),
        )?;
        out.counters(
            "seedgate_agent_service_connections",
            "Streams that hubs have asked for, to listed services.",
            self.services.samples(),
        )?;
        out.counters(
            "seedgate_agent_closed_connections",
            "How opened connections have ended.",
            self.closes.samples(),
        )
    }
}

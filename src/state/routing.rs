//! Where a source of routes changes the running proxy, and says how it is doing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use seedgate_core::Publisher;
use seedgate_core::config::{Config, Problem, RouteConfig};
use tokio::sync::watch;
use tokio::time::Instant;

/// Takes a source's configs to the data plane, and its status to the HTTP ports.
pub(crate) struct Routing {
    publisher: Mutex<Publisher>,
    status: Mutex<Status>,
    /// The source's latest config.
    configs: watch::Sender<Option<Config>>,
    /// Whether this replica is the one that writes to the API.
    pub(crate) is_leader: AtomicBool,
    /// Updates of the LoadBalancer Service that succeeded.
    pub(crate) lb_updates: AtomicU64,
    /// Attempts to update the LoadBalancer Service that failed.
    pub(crate) lb_update_failures: AtomicU64,
}

/// A part of the proxy that has a list of problems of its own. They are shown in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reporter {
    /// Why the routes file as it stands is refused.
    RefusedFile,
    /// Ports that can't be listened on.
    Listeners,
    /// The saved table.
    StateDir,
    /// The text of the last good routes file.
    File,
    /// The ports of the LoadBalancer Service.
    LoadBalancer,
    /// Backends in the routes file or in a flag that lead back to the proxy.
    BackendLoops,
    /// Backends in the routes file or in a flag whose names don't resolve.
    BackendNames,
    /// A default route that doesn't exist.
    DefaultRoute,
    /// The statuses of Gateways, routes and Ingresses.
    Statuses,
    /// The cluster's objects that ask for routes.
    Cluster,
}

/// A time during which the source of routes can't be read.
#[derive(Clone)]
pub(crate) struct Outage {
    pub(crate) since: Instant,
    /// It names no tenant, because the public health port shows it.
    pub(crate) reason: String,
}

#[derive(Default)]
struct Status {
    is_synced: bool,
    /// Set while a saved table is served.
    restored: Option<Restored>,
    outage: Option<Outage>,
    /// Each list is sorted.
    problems: BTreeMap<Reporter, Vec<Problem>>,
}

struct Restored {
    since: Instant,
    saved: Timestamp,
    routes: Vec<Arc<RouteConfig>>,
}

impl Routing {
    pub(crate) fn new(publisher: Publisher) -> Self {
        Self {
            publisher: Mutex::new(publisher),
            status: Mutex::default(),
            configs: watch::Sender::default(),
            is_leader: AtomicBool::new(false),
            lb_updates: AtomicU64::new(0),
            lb_update_failures: AtomicU64::new(0),
        }
    }

    /// Serves exactly `config` from here on. The first call makes the proxy ready.
    pub(crate) fn apply(&self, config: Config) {
        if self.configs.receiver_count() > 0 {
            self.configs.send_replace(Some(config.clone()));
        }
        self.set_problems(Reporter::DefaultRoute, Vec::from_iter(config.missing_default_route()));
        self.publisher.lock().unwrap().apply(config);
        let mut status = self.status.lock().unwrap();
        status.is_synced = true;
        status.restored = None;
    }

    /// Serves the `config` of an earlier run until the first call of [`Self::apply`].
    pub(crate) fn restore(&self, mut config: Config, saved: Timestamp) {
        config.is_provisional = true;
        let restored = Restored { since: Instant::now(), saved, routes: config.routes.clone() };
        self.publisher.lock().unwrap().apply(config);
        self.status.lock().unwrap().restored = Some(restored);
    }

    /// The routes of the saved table, while that is served.
    pub(crate) fn restored_routes(&self) -> Vec<Arc<RouteConfig>> {
        let status = self.status.lock().unwrap();
        status.restored.as_ref().map(|restored| restored.routes.clone()).unwrap_or_default()
    }

    /// The configs that are applied from now on.
    pub(crate) fn configs(&self) -> watch::Receiver<Option<Config>> {
        self.configs.subscribe()
    }

    /// Replaces the problems of one reporter, and logs those that are new.
    pub(crate) fn set_problems(&self, reporter: Reporter, mut problems: Vec<Problem>) {
        problems.sort();
        let mut status = self.status.lock().unwrap();
        let known = status.problems.entry(reporter).or_default();
        for problem in problems.iter().filter(|problem| known.binary_search(problem).is_err()) {
            let Problem { subject, reason, message } = problem;
            tracing::warn!(subject, reason, "{}", message.replace(char::is_control, " "));
        }
        *known = problems;
    }

    /// Records why the source can't be read, or with `None` that it can. Routes stay either way.
    pub(crate) fn set_outage(&self, reason: Option<String>) {
        let outage = &mut self.status.lock().unwrap().outage;
        let since = outage.as_ref().map_or_else(Instant::now, |outage| outage.since);
        *outage = reason.map(|reason| Outage { since, reason });
    }

    /// The routes whose own port can't be bound, each with the route's name as its subject.
    pub(crate) fn bind_failures(&self) -> watch::Receiver<Vec<Problem>> {
        self.publisher.lock().unwrap().bind_failures()
    }

    /// Keeps the bind failures among the problems, for as long as the proxy lives.
    pub(crate) async fn follow_bind_failures(&self) {
        let mut failures = self.bind_failures();
        failures.mark_changed();
        while failures.changed().await.is_ok() {
            let latest = failures.borrow_and_update().clone();
            self.set_problems(Reporter::Listeners, latest);
        }
    }

    /// Whether a complete config has ever arrived.
    pub(crate) fn is_synced(&self) -> bool {
        self.status.lock().unwrap().is_synced
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.status.lock().unwrap().restored.is_some()
    }

    /// Why the routes may be out of date.
    pub(crate) fn outage(&self) -> Option<Outage> {
        let status = self.status.lock().unwrap();
        let Some(Restored { since, saved, .. }) = status.restored else {
            return status.outage.clone();
        };
        let cause = status.outage.as_ref().map_or("the first sync is under way", |it| &it.reason);
        Some(Outage { since, reason: format!("this is the table saved at {saved:.0}; {cause}") })
    }

    pub(crate) fn problems(&self) -> Vec<Problem> {
        self.status.lock().unwrap().problems.values().flatten().cloned().collect()
    }
}

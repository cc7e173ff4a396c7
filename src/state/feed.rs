//! The seam between a source of routes and the running proxy.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use seedgate_core::Publisher;
use seedgate_core::config::{Problem, RouteSpec};
use tokio::sync::watch;

/// Takes a source's routes to the data plane, and its state to the health, metrics and admin ports.
pub(crate) struct Feed {
    publisher: Mutex<Publisher>,
    status: Mutex<Status>,
    /// Whether this replica is the one that writes to the API.
    pub(crate) leader: AtomicBool,
    /// Updates of the LoadBalancer Service that succeeded.
    pub(crate) lb_updates: AtomicU64,
    /// Attempts to update the LoadBalancer Service that failed.
    pub(crate) lb_update_failures: AtomicU64,
}

/// What is known of the source of routes.
#[derive(Default)]
struct Status {
    synced: bool,
    /// Since when and why the source can't be read. The reason names no tenant.
    outage: Option<(Instant, String)>,
    /// The present problems of each reporter.
    problems: BTreeMap<&'static str, Vec<Problem>>,
}

impl Feed {
    pub(crate) fn new(publisher: Publisher) -> Self {
        Self {
            publisher: Mutex::new(publisher),
            status: Mutex::default(),
            leader: AtomicBool::new(false),
            lb_updates: AtomicU64::new(0),
            lb_update_failures: AtomicU64::new(0),
        }
    }

    /// Serves exactly these routes from now on. The first call makes the proxy ready.
    pub(crate) fn publish(&self, routes: Vec<Arc<RouteSpec>>) {
        self.publisher.lock().unwrap().publish(routes);
        self.status.lock().unwrap().synced = true;
    }

    /// Replaces the problems of one reporter, and logs those that are new.
    pub(crate) fn report(&self, reporter: &'static str, mut problems: Vec<Problem>) {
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
        let since = outage.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        *outage = reason.map(|reason| (since, reason));
    }

    /// The routes whose own port can't be bound, each with the route's name as its subject.
    pub(crate) fn bind_failures(&self) -> watch::Receiver<Vec<Problem>> {
        self.publisher.lock().unwrap().bind_failures()
    }

    /// Keeps the bind failures among the problems, for as long as the proxy lives.
    pub(crate) async fn report_bind_failures(&self) {
        let mut failures = self.bind_failures();
        loop {
            self.report("bind", failures.borrow_and_update().clone());
            if failures.changed().await.is_err() {
                return;
            }
        }
    }

    /// Whether a complete set of routes has ever arrived, and the present outage.
    pub(crate) fn sync(&self) -> (bool, Option<(Instant, String)>) {
        let status = self.status.lock().unwrap();
        (status.synced, status.outage.clone())
    }

    pub(crate) fn problems(&self) -> Vec<Problem> {
        self.status.lock().unwrap().problems.values().flatten().cloned().collect()
    }
}

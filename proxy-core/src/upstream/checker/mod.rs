//! Decides which active checks run when, and gives their verdicts to the backends.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::check::Check;
use super::connect::ConnectError;
use crate::config::Origin;
use crate::limits::Limits;
use crate::stats::ProxyStats;
use crate::table::{Backend, BackendError, Failure, Table};

/// From the end of one check to the start of the next, give or take a fifth.
const INTERVAL: Duration = Duration::from_secs(5);

/// The failed checks in a row that make a backend unhealthy. One that passes makes it healthy.
const FAILURES_TO_EJECT: u8 = 2;

/// Further checks wait for a later tick. This bounds the CPU and the sockets that checks take.
const MAX_STARTS_PER_TICK: usize = 32;

/// The source that checks count for among the pending connections.
const OWN_SOURCE: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

pub(crate) struct Checker {
    runtime: Handle,
    limits: Arc<Limits>,
    stats: Arc<ProxyStats>,
    last_table: Weak<Table>,
    schedule: HashMap<Check, Entry>,
    running: JoinSet<(Check, Result<(), ConnectError>)>,
}

struct Entry {
    /// The backend at this address in each route that has this check.
    backends: Vec<Arc<Backend>>,
    /// The first object that asks for the check.
    origin: Arc<Origin>,
    progress: Progress,
}

#[derive(Clone, Copy)]
struct Progress {
    /// `None` while the check runs.
    due: Option<Instant>,
    failures: u8,
    verdict: Option<Failure>,
}

impl Checker {
    pub(crate) fn new(runtime: Handle, limits: Arc<Limits>, stats: Arc<ProxyStats>) -> Self {
        Self {
            runtime,
            limits,
            stats,
            last_table: Weak::new(),
            schedule: HashMap::new(),
            running: JoinSet::new(),
        }
    }

    /// Takes the results that are in, and starts the checks that are due.
    pub(crate) fn tick(&mut self, table: &Arc<Table>) {
        if self.last_table.as_ptr() != Arc::as_ptr(table) {
            self.last_table = Arc::downgrade(table);
            self.follow(table);
        }
        while let Some(Ok((check, result))) = self.running.try_join_next() {
            self.record(&check, result);
        }
        let mut due = self.due_in_fair_order();
        self.stats.health_checks_delayed.add(due.len().saturating_sub(MAX_STARTS_PER_TICK) as u64);
        due.truncate(MAX_STARTS_PER_TICK);
        for check in due {
            self.start(check);
        }
    }

    fn follow(&mut self, table: &Table) {
        let earlier = std::mem::take(&mut self.schedule);
        for route in table.routes() {
            let config = route.config();
            let Some(kind) = &config.policy.health_check else { continue };
            for backend in route.shared_backends() {
                let check = Check {
                    address: backend.address(),
                    kind: kind.clone(),
                    proxy_protocol: config.policy.send_proxy_protocol,
                };
                let progress = earlier.get(&check).map_or_else(Progress::new, |old| old.progress);
                let origin = Arc::clone(&config.origin);
                let entry = Entry { backends: Vec::new(), origin, progress };
                self.schedule.entry(check).or_insert(entry).backends.push(Arc::clone(backend));
            }
        }
        for (check, old) in earlier.iter().filter(|(_, old)| old.progress.verdict.is_some()) {
            let kept = self.schedule.get(check).map_or(&[][..], |entry| &entry.backends);
            let is_kept = |backend| kept.iter().any(|other| Arc::ptr_eq(other, backend));
            for backend in old.backends.iter().filter(|&backend| !is_kept(backend)) {
                backend.record_check(None);
            }
        }
        self.schedule.values().for_each(Entry::publish);
    }

    fn record(&mut self, check: &Check, result: Result<(), ConnectError>) {
        let Some(entry) = self.schedule.get_mut(check) else { return };
        let progress = &mut entry.progress;
        progress.due = Some(Instant::now() + INTERVAL.mul_f32(0.8 + 0.4 * fastrand::f32()));
        match result {
            Ok(()) => {
                self.stats.health_checks_passed.add(1);
                progress.failures = 0;
                progress.verdict = None;
            }
            Err(ConnectError::Shortage | ConnectError::Backend(BackendError::NoSourcePort)) => {}
            Err(ConnectError::Backend(error)) => {
                self.stats.health_checks_failed.add(1);
                progress.failures = progress.failures.saturating_add(1);
                let is_unhealthy = progress.failures >= FAILURES_TO_EJECT;
                progress.verdict = is_unhealthy.then(|| Failure::now(error));
            }
        }
        entry.publish();
    }

    /// Each namespace's first check comes before any namespace's second, so that a tenant with many
    /// backends delays only its own checks.
    fn due_in_fair_order(&self) -> Vec<Check> {
        let now = Instant::now();
        let mut due: Vec<_> = self
            .schedule
            .iter()
            .filter(|(_, entry)| entry.progress.due.is_some_and(|due| due <= now))
            .collect();
        due.sort_by_key(|(_, entry)| entry.progress.due);

        let mut counts: HashMap<&str, usize> = HashMap::new();
        let mut ranked = Vec::with_capacity(due.len());
        for (check, entry) in due {
            let count = counts.entry(&entry.origin.namespace).or_default();
            *count += 1;
            ranked.push((*count, check));
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, check)| check.clone()).collect()
    }

    fn start(&mut self, check: Check) {
        if let Some(entry) = self.schedule.get_mut(&check) {
            entry.progress.due = None;
        }
        let permit = self.limits.enter_pending(OWN_SOURCE.into());
        let running = async move {
            let result = tokio::select! {
                result = check.run() => result,
                _ = permit.evicted() => Err(ConnectError::Shortage),
            };
            (check, result)
        };
        self.running.spawn_on(running, &self.runtime);
    }
}

impl Entry {
    fn publish(&self) {
        for backend in &self.backends {
            backend.record_check(self.progress.verdict);
        }
    }
}

impl Progress {
    fn new() -> Self {
        Self { due: Some(Instant::now()), failures: 0, verdict: None }
    }
}

#[cfg(test)]
mod tests;

//! This replica's view of the cluster: the watches write it, the publisher and the writers read it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{pending, select_all};
use kube::Client;
use seedgate_core::spec::Problem;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::events::Notice;
use super::watch::{Scope, Update, follow};
use super::{Report, Reporter};
use crate::balancer::Claim;
use crate::services::{Catalog, Exposure, Key, Rules, Service, Slice};

/// The least time between two tables. The first change after a quiet spell doesn't wait.
const COALESCE: Duration = Duration::from_millis(5);

pub(super) struct View<'a> {
    client: &'a Client,
    rules: &'a Rules,
    report: Reporter<'a>,
    parts: Vec<Part<'a>>,
    catalog: Mutex<Catalog>,
    dirty: Notify,
    /// The ports that the routes want published; `None` until the first full sync.
    pub(super) claims: watch::Sender<Option<Vec<Claim>>>,
    /// The Services' present problems.
    pub(super) notices: watch::Sender<Vec<Notice>>,
    /// Marked when the LoadBalancer Service may have changed.
    pub(super) balancer_changes: watch::Sender<()>,
}

/// One watched namespace, or all of them.
struct Part<'a> {
    namespace: Option<&'a str>,
    services: Progress,
    slices: Progress,
}

/// How far one watch has come.
#[derive(Default)]
struct Progress {
    /// `None` until the first list.
    version: watch::Sender<Option<u64>>,
    failure: Mutex<Option<String>>,
    relist: Notify,
}

impl<'a> View<'a> {
    pub(super) fn new(client: &'a Client, rules: &'a Rules, report: Reporter<'a>) -> Self {
        let part = |namespace| Part { namespace, services: <_>::default(), slices: <_>::default() };
        Self {
            client,
            rules,
            report,
            parts: super::namespaces(rules).into_iter().map(part).collect(),
            catalog: Mutex::default(),
            dirty: Notify::new(),
            claims: watch::Sender::default(),
            notices: watch::Sender::default(),
            balancer_changes: watch::Sender::default(),
        }
    }

    /// Watches the cluster and publishes its routes.
    pub(super) async fn run(&self) -> Infallible {
        let services = self.parts.iter().map(|part| Box::pin(self.watch_services(part)));
        let slices = self.parts.iter().map(|part| Box::pin(self.watch_slices(part)));
        tokio::select! {
            (never, ..) = select_all(services) => never,
            (never, ..) = select_all(slices) => never,
            never = self.watch_balancer() => never,
            never = self.publish() => never,
        }
    }

    /// Waits until every Service is known as of `version`, a version of one in `namespace`.
    pub(super) async fn catch_up(&self, namespace: &str, version: u64) {
        let reached = |seen: &Option<u64>| *seen >= Some(version);
        for part in &self.parts {
            // The watch of another namespace has no event coming that would move it on.
            let elsewhere = part.namespace.is_some_and(|watched| watched != namespace);
            if elsewhere && !reached(&part.services.version.borrow()) {
                part.services.relist.notify_one();
            }
        }
        for part in &self.parts {
            _ = part.services.version.subscribe().wait_for(reached).await;
        }
    }

    /// The claims as of now, which [`Self::claims`] may trail by a moment.
    pub(super) fn latest_claims(&self) -> Vec<Claim> {
        self.catalog.lock().unwrap().plan(self.rules).claims
    }

    /// Addresses the problems whose subject is an exposed Service or one of its routes.
    pub(super) fn address(&self, problems: &[Problem]) -> Vec<Notice> {
        let catalog = self.catalog.lock().unwrap();
        let notice = |problem: &Problem| {
            let uid = catalog.uid(&Key::of_subject(&problem.subject))?;
            Some(Notice { uid: uid.into(), problem: problem.clone() })
        };
        problems.iter().filter_map(notice).collect()
    }

    async fn watch_services(&self, part: &Part<'_>) -> Infallible {
        let Part { namespace, services: progress, .. } = part;
        let scope = Scope { namespace: *namespace, name: None };
        let trim = |service| Exposure::of(&service, self.rules);
        follow(self.client, scope, &progress.relist, trim, |update| {
            let replace = |catalog: &mut Catalog, list| catalog.replace_services(*namespace, list);
            self.apply(progress, update, replace, Catalog::set_service);
        })
        .await
    }

    async fn watch_slices(&self, part: &Part<'_>) -> Infallible {
        let Part { namespace, slices: progress, .. } = part;
        let scope = Scope { namespace: *namespace, name: None };
        let trim = |slice| Slice::of(&slice);
        follow(self.client, scope, &progress.relist, trim, |update| {
            let replace = |catalog: &mut Catalog, list| catalog.replace_slices(*namespace, list);
            self.apply(progress, update, replace, Catalog::set_slice);
        })
        .await
    }

    /// It may lie outside the watched namespaces. Routes and readiness don't depend on it.
    async fn watch_balancer(&self) -> Infallible {
        let Some(balancer) = &self.rules.balancer else { return pending().await };
        let scope = Scope { namespace: Some(&balancer.namespace), name: Some(&balancer.name) };
        let trim = |service: Service| Some(service.hides_sources());
        follow(self.client, scope, &Notify::new(), trim, |update| {
            let hidden = match update {
                Update::Listed(found, _) => found.contains(&true),
                Update::Changed(_, found, _) => found == Some(true),
                Update::Quiet(_) | Update::Failed(_) => return,
            };
            self.balancer_changes.send_replace(());
            let known = &mut self.catalog.lock().unwrap().hidden_sources;
            if std::mem::replace(known, hidden) != hidden {
                self.dirty.notify_one();
            }
        })
        .await
    }

    fn apply<T>(
        &self,
        progress: &Progress,
        update: Update<T>,
        replace: impl FnOnce(&mut Catalog, Vec<T>),
        set: impl FnOnce(&mut Catalog, &Key, Option<T>) -> bool,
    ) {
        let (changed, version) = match update {
            Update::Listed(list, version) => {
                replace(&mut self.catalog.lock().unwrap(), list);
                self.set_failure(progress, None);
                (true, version)
            }
            Update::Changed(key, item, version) => {
                (set(&mut self.catalog.lock().unwrap(), &key, item), version)
            }
            Update::Quiet(version) => (false, version),
            Update::Failed(reason) => return self.set_failure(progress, Some(reason)),
        };
        progress.version.send_replace(Some(version));
        if changed {
            self.dirty.notify_one();
        }
    }

    fn set_failure(&self, progress: &Progress, failure: Option<String>) {
        *progress.failure.lock().unwrap() = failure;
        let failures = self.watches().filter_map(|it| it.failure.lock().unwrap().clone());
        let reasons = Vec::from_iter(failures.collect::<BTreeSet<_>>());
        (self.report)(Report::Outage((!reasons.is_empty()).then(|| reasons.join("; "))));
    }

    async fn publish(&self) -> Infallible {
        let mut table = None;
        loop {
            self.dirty.notified().await;
            if self.watches().any(|progress| progress.version.borrow().is_none()) {
                continue;
            }
            let started = Instant::now();
            let plan = self.catalog.lock().unwrap().plan(self.rules);
            if table.as_ref() != Some(&plan.routes) {
                (self.report)(Report::Routes(plan.routes.clone()));
            }
            if table.replace(plan.routes).is_none() {
                tracing::info!("in sync with the cluster");
            }
            update(&self.claims, Some(plan.claims));
            if update(&self.notices, self.address(&plan.problems)) {
                (self.report)(Report::Problems("services", plan.problems));
            }
            // Under constant change, building tables takes at most a third of the thread.
            sleep(COALESCE.max(started.elapsed() * 2)).await;
        }
    }

    fn watches(&self) -> impl Iterator<Item = &Progress> {
        self.parts.iter().flat_map(|part| [&part.services, &part.slices])
    }
}

/// Stores `value`, and wakes the receivers only if it differs.
pub(super) fn update<T: PartialEq>(sender: &watch::Sender<T>, value: T) -> bool {
    sender.send_if_modified(|stored| std::mem::replace(stored, value) != *stored)
}

//! This replica's view of the cluster: the watches write it, the publisher and the writers read it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::{pending, select_all};
use kube::Client;
use seedgate_core::spec::Problem;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::events::Notice;
use super::resolver::Resolver;
use super::{Report, Reporter};
use crate::kube::watch::{Scope, Update, follow};
use crate::routes::load_balancer::{Claim, Frontend};
use crate::routes::services::{
    Catalog, Exposure, Key, NamespaceHosts, Restrictions, Rules, Service, Slice,
};

/// The least time between two tables. The first change after a quiet spell doesn't wait.
const COALESCE: Duration = Duration::from_millis(5);

/// How often the host's addresses are read, and the LoadBalancer's host names resolved.
const REFRESH: Duration = Duration::from_secs(10);

pub(super) struct View<'a> {
    client: &'a Client,
    rules: &'a Rules,
    namespace_hosts: &'a NamespaceHosts,
    report: Reporter<'a>,
    parts: Vec<Part<'a>>,
    catalog: Mutex<Catalog>,
    dirty: Notify,
    /// The LoadBalancer Service; `None` until the first attempt to read it has ended.
    frontend: watch::Sender<Option<Frontend>>,
    /// The first table waits for this, so that it has no backend that leads back to the proxy.
    knows_own_addresses: AtomicBool,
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
    pub(super) fn new(
        client: &'a Client,
        rules: &'a Rules,
        restrictions: &'a Restrictions,
        report: Reporter<'a>,
    ) -> Self {
        let part = |namespace| Part { namespace, services: <_>::default(), slices: <_>::default() };
        Self {
            client,
            rules,
            namespace_hosts: &restrictions.namespace_hosts,
            report,
            parts: super::namespaces(rules).into_iter().map(part).collect(),
            catalog: Mutex::new(Catalog::new(rules, restrictions.host.clone())),
            dirty: Notify::new(),
            frontend: watch::Sender::new(rules.balancer.is_none().then(Frontend::default)),
            knows_own_addresses: AtomicBool::new(false),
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
            never = self.follow_own_addresses() => never,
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
        let trim = |service| Exposure::of(&service, self.rules, self.namespace_hosts);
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

    /// It may lie outside the watched namespaces. Routes and readiness don't need it to be readable.
    async fn watch_balancer(&self) -> Infallible {
        let Some(balancer) = &self.rules.balancer else { return pending().await };
        let scope = Scope { namespace: Some(&balancer.namespace), name: Some(&balancer.name) };
        let trim = |service: Service| Some(Frontend::of(&service));
        follow(self.client, scope, &Notify::new(), trim, |news| {
            let found = match news {
                Update::Listed(mut found, _) => found.pop(),
                Update::Changed(_, found, _) => found,
                Update::Quiet(_) => return,
                Update::Failed(_) => {
                    let last = self.frontend.borrow().clone();
                    update(&self.frontend, Some(last.unwrap_or_default()));
                    return;
                }
            };
            self.balancer_changes.send_replace(());
            update(&self.frontend, Some(found.unwrap_or_default()));
        })
        .await
    }

    /// Keeps the catalog told of the addresses of this host and of the LoadBalancer.
    async fn follow_own_addresses(&self) -> Infallible {
        let mut frontends = self.frontend.subscribe();
        let mut resolver = Resolver::default();
        loop {
            let frontend = frontends.borrow_and_update().clone();
            if let Some(frontend) = frontend {
                // What is known without a look-up counts at once.
                self.set_own_addresses(&frontend, &resolver);
                resolver.resolve(&frontend.host_names).await;
                self.set_own_addresses(&frontend, &resolver);
                if !self.knows_own_addresses.swap(true, Relaxed) {
                    self.dirty.notify_one();
                }
            }
            _ = timeout(REFRESH, frontends.changed()).await;
        }
    }

    fn set_own_addresses(&self, frontend: &Frontend, resolver: &Resolver) {
        let sockets = frontend.sockets(&resolver.addresses());
        let mut catalog = self.catalog.lock().unwrap();
        let host_changed = catalog.host.read_interfaces();
        if host_changed
            || catalog.balancer_addresses != sockets
            || catalog.hidden_sources != frontend.hides_sources
        {
            catalog.balancer_addresses = sockets;
            catalog.hidden_sources = frontend.hides_sources;
            self.dirty.notify_one();
        }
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
            Update::Failed(error) => return self.set_failure(progress, Some(error.public())),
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
            let is_listed = self.watches().all(|progress| progress.version.borrow().is_some());
            if !is_listed || !self.knows_own_addresses.load(Relaxed) {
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

//! How far each watch has come, on which readiness and the safety of writes depend.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tokio::sync::{Notify, watch};

use crate::routes::settings::Settings;

/// The progress of all watches that routes come from.
pub(super) struct Progress<'a> {
    pub(super) namespaces: Vec<NamespaceProgress<'a>>,
}

/// The watches of one namespace, or of all.
pub(super) struct NamespaceProgress<'a> {
    pub(super) namespace: Option<&'a str>,
    pub(super) services: WatchProgress,
    pub(super) slices: WatchProgress,
}

#[derive(Default)]
pub(super) struct WatchProgress {
    /// The `resourceVersion` up to which all changes are known; `None` until the first list.
    pub(super) version: watch::Sender<Option<u64>>,
    /// Why the watch is down, in words that name no tenant.
    pub(super) failure: Mutex<Option<String>>,
    /// Makes the watch start over with a list.
    pub(super) relist: Notify,
}

impl<'a> Progress<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        let start = |namespace| NamespaceProgress {
            namespace,
            services: WatchProgress::default(),
            slices: WatchProgress::default(),
        };
        Self { namespaces: settings.watched_namespaces().into_iter().map(start).collect() }
    }

    /// Whether every watch has had its first list.
    pub(super) fn is_listed(&self) -> bool {
        self.all().all(|progress| progress.version.borrow().is_some())
    }

    /// The distinct failures of all watches in one line, or `None` if all of them work.
    pub(super) fn outage(&self) -> Option<String> {
        let failures = self.all().filter_map(|progress| progress.failure.lock().unwrap().clone());
        let distinct: BTreeSet<String> = failures.collect();
        if distinct.is_empty() {
            return None;
        }
        Some(Vec::from_iter(distinct).join("; "))
    }

    /// Waits until every Service is known as of `version`, a version of one in `namespace`.
    pub(super) async fn catch_up(&self, namespace: &str, version: u64) {
        let has_reached = |seen: &Option<u64>| *seen >= Some(version);
        for watches in &self.namespaces {
            // The watch of another namespace has no event coming that would move it on.
            let is_elsewhere = watches.namespace.is_some_and(|watched| watched != namespace);
            if is_elsewhere && !has_reached(&watches.services.version.borrow()) {
                watches.services.relist.notify_one();
            }
        }
        for watches in &self.namespaces {
            _ = watches.services.version.subscribe().wait_for(has_reached).await;
        }
    }

    fn all(&self) -> impl Iterator<Item = &WatchProgress> {
        // The pattern names every field, so that a new watch can't be left out of readiness.
        self.namespaces
            .iter()
            .flat_map(|NamespaceProgress { namespace: _, services, slices }| [services, slices])
    }
}

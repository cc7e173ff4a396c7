//! Background tasks that each keep one value up to date, such as the health of a remote cluster.
//!
//! A pass only reads the latest values, so no slow cluster can hold it up.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::kube::object::Key;

/// For each resource, one task for each key that its last pass has asked about.
pub(super) struct Monitors<K, V> {
    changes: Arc<Changes>,
    running: Mutex<HashMap<Key, HashMap<K, Monitor<V>>>>,
}

/// Where a task puts its value.
pub(super) struct Sender<V> {
    owner: Key,
    latest: Arc<Mutex<Option<V>>>,
    changes: Arc<Changes>,
}

/// The resources for which something has changed that no watch shows.
pub(super) struct Changes {
    keys: Mutex<BTreeSet<Key>>,
    changed: Arc<Notify>,
}

struct Monitor<V> {
    latest: Arc<Mutex<Option<V>>>,
    is_used: bool,
    _task: JoinSet<()>,
}

impl<K: Eq + Hash, V: Clone> Monitors<K, V> {
    /// `changed` is notified whenever a task sends a value that differs from its last.
    pub(super) fn new(changed: &Arc<Notify>) -> Self {
        Self { changes: Arc::new(Changes::new(changed)), running: Mutex::default() }
    }

    /// The latest value for `key`. The first call spawns the future from `start`, and gets `None`.
    pub(super) fn latest<F>(
        &self,
        owner: &Key,
        key: K,
        start: impl FnOnce(Sender<V>) -> F,
    ) -> Option<V>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut running = self.running.lock().unwrap();
        let monitor = running.entry(owner.clone()).or_default().entry(key).or_insert_with(|| {
            let latest = Arc::default();
            let sender = Sender {
                owner: owner.clone(),
                latest: Arc::clone(&latest),
                changes: Arc::clone(&self.changes),
            };
            let mut task = JoinSet::new();
            task.spawn(start(sender));
            Monitor { latest, is_used: true, _task: task }
        });
        monitor.is_used = true;
        monitor.latest.lock().unwrap().clone()
    }

    /// Like [`Self::latest`], for the pass of another resource. It neither starts nor keeps a task.
    pub(super) fn peek(&self, owner: &Key, key: &K) -> Option<V> {
        self.running.lock().unwrap().get(owner)?.get(key)?.latest.lock().unwrap().clone()
    }

    /// Stops the tasks whose value `owner` has not asked for since the last call.
    pub(super) fn stop_unused(&self, owner: &Key) {
        let mut running = self.running.lock().unwrap();
        let Some(monitors) = running.get_mut(owner) else { return };
        monitors.retain(|_, monitor| std::mem::take(&mut monitor.is_used));
        if monitors.is_empty() {
            running.remove(owner);
        }
    }

    /// The resources that have got a new value since the last call.
    pub(super) fn take_changes(&self) -> BTreeSet<Key> {
        self.changes.take()
    }
}

impl<V: PartialEq> Sender<V> {
    pub(super) fn send(&self, value: V) {
        let mut latest = self.latest.lock().unwrap();
        if latest.as_ref() != Some(&value) {
            *latest = Some(value);
            self.changes.add(self.owner.clone());
        }
    }
}

impl Changes {
    pub(super) fn new(changed: &Arc<Notify>) -> Self {
        Self { keys: Mutex::default(), changed: Arc::clone(changed) }
    }

    pub(super) fn add(&self, key: Key) {
        self.keys.lock().unwrap().insert(key);
        self.changed.notify_one();
    }

    pub(super) fn take(&self) -> BTreeSet<Key> {
        std::mem::take(&mut self.keys.lock().unwrap())
    }
}

#[cfg(test)]
mod tests {
    use futures::future::pending;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_runs_for_as_long_as_each_pass_of_its_owner_asks_for_its_value() {
        let changed = Arc::default();
        let monitors = Monitors::new(&changed);
        let owner = Key::new("ns", "a");
        let (alive, ended) = oneshot::channel::<()>();
        let first = monitors.latest(&owner, "key", |sender| async move {
            let _alive = alive;
            sender.send(7);
            pending().await
        });
        assert_eq!(first, None);
        monitors.stop_unused(&owner);
        monitors.stop_unused(&Key::new("ns", "other"));

        changed.notified().await;
        assert_eq!(monitors.take_changes(), [owner.clone()].into());
        assert_eq!(monitors.latest(&owner, "key", |_| pending()), Some(7));
        monitors.stop_unused(&owner);
        assert_eq!(monitors.peek(&owner, &"key"), Some(7));
        monitors.stop_unused(&owner);
        assert!(ended.await.is_err());
    }
}

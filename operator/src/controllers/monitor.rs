//! Background tasks that each keep one value up to date, such as the health of a remote cluster.
//!
//! A pass only reads the latest values, so no slow cluster can hold it up.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::task::JoinSet;

/// One task for each key that the last pass has asked about.
pub(super) struct Monitors<K, V> {
    changed: Arc<Notify>,
    running: Mutex<HashMap<K, Monitor<V>>>,
}

/// Where a task puts its value.
pub(super) struct Sender<V> {
    latest: Arc<Mutex<Option<V>>>,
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
        Self { changed: Arc::clone(changed), running: Mutex::default() }
    }

    /// The latest value for `key`. The first call spawns the future from `start`, and gets `None`.
    pub(super) fn latest<F>(&self, key: K, start: impl FnOnce(Sender<V>) -> F) -> Option<V>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut running = self.running.lock().unwrap();
        let monitor = running.entry(key).or_insert_with(|| {
            let latest = Arc::default();
            let sender = Sender { latest: Arc::clone(&latest), changed: Arc::clone(&self.changed) };
            let mut task = JoinSet::new();
            task.spawn(start(sender));
            Monitor { latest, is_used: true, _task: task }
        });
        monitor.is_used = true;
        monitor.latest.lock().unwrap().clone()
    }

    /// Stops the tasks whose value nobody has asked for since the last call.
    pub(super) fn stop_unused(&self) {
        let mut running = self.running.lock().unwrap();
        running.retain(|_, monitor| monitor.is_used);
        for monitor in running.values_mut() {
            monitor.is_used = false;
        }
    }
}

impl<V: PartialEq> Sender<V> {
    pub(super) fn send(&self, value: V) {
        let mut latest = self.latest.lock().unwrap();
        if latest.as_ref() != Some(&value) {
            *latest = Some(value);
            self.changed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::pending;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_runs_for_as_long_as_each_pass_asks_for_its_value() {
        let changed = Arc::default();
        let monitors = Monitors::new(&changed);
        let (alive, ended) = oneshot::channel::<()>();
        let first = monitors.latest("key", |sender| async move {
            let _alive = alive;
            sender.send(7);
            pending().await
        });
        assert_eq!(first, None);
        monitors.stop_unused();

        changed.notified().await;
        assert_eq!(monitors.latest("key", |_| pending()), Some(7));
        monitors.stop_unused();
        monitors.stop_unused();
        assert!(ended.await.is_err());
    }
}

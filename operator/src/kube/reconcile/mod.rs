//! The loop that runs every controller: it decides when each key is reconciled.
//!
//! Changes that come close together share one pass, a key never has two passes at once, and a
//! failed pass is repeated after a back-off. kube's `Controller` does the same, but only on top of
//! kube's own watcher.

pub(crate) mod passes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::pending;
use futures::stream::{FuturesUnordered, StreamExt};
use seedgate_core::backoff::Backoff;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use passes::Outcome;

/// The keys that are to be reconciled. A controller that does all in one pass has the key `()`.
pub(crate) struct Queue<K> {
    config: Config,
    pushed: Mutex<BTreeSet<K>>,
    has_pushed: Notify,
}

#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// The name under which the metrics count the passes.
    pub(crate) controller: &'static str,
    /// How long after a change its pass starts. For a change that comes during a pass, the time
    /// counts from the end of that pass.
    pub(crate) debounce: Duration,
    /// The bounds of the back-off after failed passes.
    pub(crate) first_retry: Duration,
    pub(crate) longest_retry: Duration,
    /// The most passes that are under way at once.
    pub(crate) concurrency: usize,
}

/// When a key is to be reconciled again if it isn't pushed before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Requeue {
    Never,
    After(Duration),
    /// The pass has failed.
    WithBackoff,
    /// The pass has only met a cache that was behind. It backs off too, but counts as no failure.
    Stale,
}

impl<K: Clone + Ord> Queue<K> {
    pub(crate) fn new(config: Config) -> Self {
        Self { config, pushed: Mutex::default(), has_pushed: Notify::new() }
    }

    /// Says that something has changed which the pass for `key` depends on.
    pub(crate) fn push(&self, key: K) {
        self.pushed.lock().unwrap().insert(key);
        self.has_pushed.notify_one();
    }

    /// Calls `reconcile` for each key that is due, until it is dropped.
    pub(crate) async fn run<F: Future<Output = Requeue>>(
        &self,
        reconcile: impl Fn(K) -> F,
    ) -> Infallible {
        let mut schedule = Schedule { config: self.config, entries: BTreeMap::new() };
        passes::declare(self.config.controller);
        let mut running = FuturesUnordered::new();
        loop {
            let pushed = std::mem::take(&mut *self.pushed.lock().unwrap());
            for key in pushed {
                schedule.note_change(key);
            }
            let has_room = running.len() < self.config.concurrency;
            tokio::select! {
                // A change that came during a pass must be noted before that pass ends.
                biased;
                () = self.has_pushed.notified() => {}
                Some((key, requeue)) = running.next() => {
                    passes::count(self.config.controller, Requeue::outcome(requeue));
                    schedule.finish(key, requeue);
                }
                key = schedule.start_next(), if has_room => {
                    let pass = reconcile(key.clone());
                    running.push(async move { (key, pass.await) });
                }
            }
        }
    }
}

impl Requeue {
    fn outcome(self) -> Outcome {
        match self {
            Self::Never | Self::After(_) => Outcome::Ok,
            Self::WithBackoff => Outcome::Failed,
            Self::Stale => Outcome::Stale,
        }
    }
}

struct Schedule<K> {
    config: Config,
    entries: BTreeMap<K, Entry>,
}

struct Entry {
    state: State,
    backoff: Backoff,
}

enum State {
    Waiting { until: Instant },
    Running { has_changed: bool },
}

impl<K: Clone + Ord> Schedule<K> {
    fn note_change(&mut self, key: K) {
        let due = Instant::now() + self.config.debounce;
        let entry = self.entries.entry(key).or_insert_with(|| Entry {
            state: State::Waiting { until: due },
            backoff: Backoff::new(self.config.first_retry, self.config.longest_retry),
        });
        match &mut entry.state {
            // Later changes don't put the pass off, or constant change would prevent it.
            State::Waiting { until } => *until = due.min(*until),
            State::Running { has_changed } => *has_changed = true,
        }
    }

    /// Waits until the next key is due, and marks it as running. It is safe to cancel.
    async fn start_next(&mut self) -> K {
        let waiting = self.entries.iter_mut().filter_map(|(key, entry)| match entry.state {
            State::Waiting { until } => Some((until, key, entry)),
            State::Running { .. } => None,
        });
        let Some((due, key, entry)) = waiting.min_by_key(|(due, ..)| *due) else {
            return pending().await;
        };
        sleep_until(due).await;
        entry.state = State::Running { has_changed: false };
        key.clone()
    }

    fn finish(&mut self, key: K, requeue: Requeue) {
        let Some(mut entry) = self.entries.remove(&key) else { return };
        let has_changed = matches!(entry.state, State::Running { has_changed: true });
        let delay = match requeue {
            Requeue::Never => None,
            Requeue::After(delay) => {
                entry.backoff.reset();
                Some(delay)
            }
            Requeue::WithBackoff | Requeue::Stale => Some(entry.backoff.next_delay()),
        };
        if let Some(delay) = delay {
            entry.state = State::Waiting { until: Instant::now() + delay };
            self.entries.insert(key.clone(), entry);
        }
        if has_changed {
            self.note_change(key);
        }
    }
}

//! Runs the passes of one kind of resource, so that slow ones hold up no others.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::api::Reason;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::reconcile::{self, Queue, Requeue};

/// The most passes that are under way at once, not counting slow ones.
const CONCURRENCY: usize = 16;

/// A pass that has taken this long makes room for another, and goes on beside it.
const SLOW_AFTER: Duration = Duration::from_millis(500);

/// No watch shows that a name has become free, so the pass is repeated this often.
const NAME_RETRY: Duration = Duration::from_secs(10);

const DEBOUNCE: Duration = Duration::from_millis(50);

/// The bounds of the back-off after failed passes. A thousand resources may be failing at once.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// How a pass has ended. A successful one may ask to be repeated after some time.
pub(super) type Outcome = Result<Option<Duration>, Cause>;

pub(super) struct Controller {
    queue: Queue<Key>,
    permits: Semaphore,
    /// The message of each resource whose last pass has failed.
    logged: Mutex<HashMap<Key, String>>,
}

impl Controller {
    /// The metrics count its passes under the name `controller`.
    pub(super) fn new(controller: &'static str) -> Self {
        Self::retrying_within(controller, LONGEST_RETRY)
    }

    pub(super) fn retrying_within(controller: &'static str, longest_retry: Duration) -> Self {
        let config = reconcile::Config {
            controller,
            debounce: DEBOUNCE,
            first_retry: FIRST_RETRY,
            longest_retry,
            // A resource has one pass at a time, which waits for a permit.
            concurrency: usize::MAX,
        };
        Self {
            queue: Queue::new(config),
            permits: Semaphore::new(CONCURRENCY),
            logged: Mutex::default(),
        }
    }

    pub(super) fn push(&self, key: Key) {
        self.queue.push(key);
    }

    pub(super) async fn run<F: Future<Output = Outcome>>(
        &self,
        pass: impl Fn(Key) -> F,
    ) -> Infallible {
        let pass = &pass;
        let reconcile = |key: Key| async move {
            let outcome = self.in_turn(|| pass(key.clone())).await;
            self.requeue(key, outcome)
        };
        self.queue.run(reconcile).await
    }

    async fn in_turn<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let permit = self.permits.acquire().await;
        // The pass is boxed, so that a resource that waits for its turn doesn't carry its memory.
        let mut pass = Box::pin(start());
        if let Ok(outcome) = timeout(SLOW_AFTER, &mut pass).await {
            return outcome;
        }
        drop(permit);
        pass.await
    }

    /// Also logs a failure, once for as long as it lasts.
    fn requeue(&self, key: Key, outcome: Outcome) -> Requeue {
        let mut logged = self.logged.lock().unwrap();
        match outcome {
            Ok(again) => {
                logged.remove(&key);
                again.map_or(Requeue::Never, Requeue::After)
            }
            Err(Cause { reason: Reason::Stale, .. }) => Requeue::Stale,
            // This shows in the resource's status.
            Err(Cause { reason: Reason::NameTaken, .. }) => Requeue::After(NAME_RETRY),
            Err(Cause { message, .. }) => {
                if logged.get(&key) != Some(&message) {
                    tracing::warn!(subject = key.as_str(), "{message}");
                    logged.insert(key, message);
                }
                Requeue::WithBackoff
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::pending;
    use tokio::sync::Notify;
    use tokio::time::Instant;

    use super::*;

    /// The time until a pass runs that is due after `hanging` others, which never end.
    async fn wait_behind(hanging: usize) -> Duration {
        let controller = Controller::new("test");
        for number in 0..hanging {
            controller.push(Key::new("hanging", &number.to_string()));
        }
        controller.push(Key::new("quick", "a"));
        let started = Instant::now();
        let has_run = &Notify::new();
        let pass = |key: Key| async move {
            if key.is_in(Some("quick")) {
                has_run.notify_one();
            }
            pending().await
        };
        tokio::select! {
            never = controller.run(pass) => match never {},
            () = has_run.notified() => started.elapsed() - DEBOUNCE,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_sixteen_hanging_passes_cost_the_others_half_a_second() {
        assert_eq!(wait_behind(15).await, Duration::ZERO);
        assert_eq!(wait_behind(16).await, Duration::from_millis(500));
        assert_eq!(wait_behind(100).await, Duration::from_secs(3));
    }
}

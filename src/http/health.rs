//! Answers the readiness and liveness probes of every long-running command.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
use tokio::time::timeout;

use super::reply::{self, Reply};

/// A busy worker runs a task within milliseconds. Only a stuck one takes this long.
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(5);

/// What the probes ask of a command.
pub(crate) trait Health: Sync {
    /// The error is the body of the reply. A LoadBalancer may publish it, so it must name no tenant.
    fn readiness(&self) -> Result<(), impl Display>;

    /// Whether the threads that carry traffic run their tasks.
    ///
    /// The default suits a command whose probes are answered by the threads that do its work.
    fn is_live(&self) -> impl Future<Output = bool> + Send {
        async { true }
    }
}

/// The reply to a probe, or `None` if `path` is that of no probe.
pub(crate) async fn answer(health: &impl Health, path: &str) -> Option<Reply> {
    match path {
        "/healthz" | "/readyz" => Some(readiness(health)),
        "/livez" => Some(liveness(health).await),
        _ => None,
    }
}

fn readiness(health: &impl Health) -> Reply {
    match health.readiness() {
        Ok(()) => reply::ok(),
        Err(reason) => reply::text(StatusCode::SERVICE_UNAVAILABLE, reason),
    }
}

async fn liveness(health: &impl Health) -> Reply {
    match timeout(LIVENESS_TIMEOUT, health.is_live()).await {
        Ok(true) => reply::ok(),
        _ => reply::text(StatusCode::SERVICE_UNAVAILABLE, "the data plane does not answer"),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    /// A draining command whose workers take this long to run a task.
    struct Draining(Duration);

    impl Health for Draining {
        fn readiness(&self) -> Result<(), impl Display> {
            Err("draining")
        }

        async fn is_live(&self) -> bool {
            sleep(self.0).await;
            true
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_command_that_is_not_ready_is_live() {
        let slow = Draining(Duration::from_secs(4));
        for path in ["/healthz", "/readyz"] {
            let reply = answer(&slow, path).await.unwrap();
            assert_eq!(reply.status(), StatusCode::SERVICE_UNAVAILABLE);
            assert_eq!(reply.body(), "draining\n");
        }
        assert_eq!(answer(&slow, "/livez").await.unwrap().status(), StatusCode::OK);
        assert!(answer(&slow, "/metrics").await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn stuck_workers_fail_the_liveness_probe_after_five_seconds() {
        let start = Instant::now();
        let reply = answer(&Draining(Duration::from_secs(3600)), "/livez").await.unwrap();
        assert_eq!(reply.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(start.elapsed(), Duration::from_secs(5));
    }
}

//! The steps from a stop signal to the exit, which the proxy, the hub and the agent share.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::signals::StopSignal;

const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long to go on serving after `signal`.
///
/// Load balancers need `term_delay` to notice the shutdown. A person at a terminal has none in
/// front, and is not kept waiting.
pub(crate) fn delay_after(signal: StopSignal, term_delay: Duration) -> Duration {
    match signal {
        StopSignal::Terminate => term_delay,
        StopSignal::Interrupt => Duration::ZERO,
    }
}

/// Waits for `delay`, and then runs `drain`. A second signal ends either at once.
pub(crate) async fn graceful(
    delay: Duration,
    drain: impl Future<Output = ()>,
    second_signal: impl Future<Output = StopSignal>,
) {
    let steps = async {
        sleep(delay).await;
        drain.await;
    };
    tokio::select! {
        () = steps => {}
        _ = second_signal => {}
    }
}

/// Waits until `is_idle` says yes, but no longer than `drain_timeout`.
pub(crate) async fn until_idle(drain_timeout: Duration, is_idle: impl Fn() -> bool) {
    let idle = async {
        while !is_idle() {
            sleep(IDLE_POLL_INTERVAL).await;
        }
    };
    if timeout(drain_timeout, idle).await.is_err() {
        tracing::info!("the drain's time is up");
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    const TERM_DELAY: Duration = Duration::from_secs(10);
    const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
    const NEVER: u64 = 3600;

    /// The seconds from `signal` to the exit, given those to the last close and to a second signal.
    async fn exit_after(signal: StopSignal, last_close: u64, second_signal: u64) -> u64 {
        let start = Instant::now();
        let drain = until_idle(DRAIN_TIMEOUT, || start.elapsed().as_secs() >= last_close);
        let second_signal = async {
            sleep(Duration::from_secs(second_signal)).await;
            StopSignal::Terminate
        };
        graceful(delay_after(signal, TERM_DELAY), drain, second_signal).await;
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_process_waits_for_the_delay_only_after_sigterm() {
        assert_eq!(exit_after(StopSignal::Terminate, 0, NEVER).await, 10);
        assert_eq!(exit_after(StopSignal::Interrupt, 0, NEVER).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn the_drain_ends_with_the_last_connection() {
        assert_eq!(exit_after(StopSignal::Terminate, 25, NEVER).await, 25);
    }

    #[tokio::test(start_paused = true)]
    async fn the_drain_timeout_counts_from_the_end_of_the_delay() {
        assert_eq!(exit_after(StopSignal::Terminate, NEVER, NEVER).await, 70);
        assert_eq!(exit_after(StopSignal::Interrupt, NEVER, NEVER).await, 60);
    }

    #[tokio::test(start_paused = true)]
    async fn a_second_signal_ends_the_delay_and_the_drain() {
        assert_eq!(exit_after(StopSignal::Terminate, NEVER, 3).await, 3);
        assert_eq!(exit_after(StopSignal::Terminate, NEVER, 30).await, 30);
    }
}

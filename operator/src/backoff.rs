//! Pauses between attempts that keep failing.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// Routes go stale while the proxy waits, so the pause stays short.
const LONGEST: Duration = Duration::from_secs(5);

/// Doubles with each failure. The default is at its shortest.
#[derive(Default)]
pub(crate) struct Backoff {
    ceiling: Duration,
}

impl Backoff {
    /// The next pause. Jitter keeps replicas from returning to the API server in step.
    pub(crate) fn next(&mut self) -> Duration {
        self.ceiling = (self.ceiling * 2).clamp(FIRST, LONGEST);
        self.ceiling.mul_f64(1.0 - fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_up_to_five_seconds_and_differ() {
        let mut backoff = Backoff::default();
        let pauses: Vec<Duration> = (0..100).map(|_| backoff.next()).collect();
        assert!(pauses[0] <= FIRST && pauses[..6].is_sorted());
        assert!(pauses[6..].iter().all(|pause| (LONGEST / 2..=LONGEST).contains(pause)));
        assert!(pauses[7..].iter().any(|pause| *pause != pauses[6]));
    }
}

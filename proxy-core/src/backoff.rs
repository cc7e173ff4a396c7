//! Delays between attempts that keep failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// A delay that doubles with each failure.
///
/// Each delay is shortened by up to half at random, so that processes which failed together don't
/// try again together.
#[derive(Debug)]
pub struct Backoff {
    policy: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    /// The first delay is at most `first`, and none is longer than `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // The jitter of `backon` lengthens a delay by up to its whole length.
        let policy = ExponentialBuilder::new()
            .with_min_delay(first / 2)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        Self { policy, delays: policy.build() }
    }

    /// How long to wait after one more failure.
    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the number of attempts has no limit")
    }

    /// Starts again from the first delay.
    pub fn reset(&mut self) {
        self.delays = self.policy.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(5);

    #[test]
    fn delays_grow_up_to_the_longest_and_differ() {
        let mut backoff = Backoff::new(FIRST, LONGEST);
        let delays: Vec<Duration> = (0..100).map(|_| backoff.next_delay()).collect();
        assert!((FIRST / 2..=FIRST).contains(&delays[0]));
        assert!(delays[..6].is_sorted());
        assert!(delays[6..].iter().all(|delay| (LONGEST / 2..=LONGEST).contains(delay)));
        assert!(delays[7..].iter().any(|delay| *delay != delays[6]));
    }

    #[test]
    fn a_reset_returns_to_the_first_delay() {
        let mut backoff = Backoff::new(FIRST, LONGEST);
        for _ in 0..10 {
            backoff.next_delay();
        }
        backoff.reset();
        assert!(backoff.next_delay() <= FIRST);
    }
}

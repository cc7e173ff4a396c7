//! Lets each kind of log line through up to an allowance, and sums up the rest.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

/// The allowances are for this long.
const WINDOW: Duration = Duration::from_secs(10);

/// Once all kinds together have used this many allowances, each gets only a fiftieth of one.
const SHARED_ALLOWANCES: u32 = 10;

/// The allowances of a log whose lines are `T`s.
#[derive(Debug)]
pub struct LogQuota<T> {
    allowance: u32,
    hasher: RandomState,
    state: Mutex<State<T>>,
}

/// Lines of one kind that were held back.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary<T> {
    /// The first of them.
    pub first: T,
    /// How many they are.
    pub count: u64,
}

/// Kinds are kept by their hash, so that a line costs no allocation.
#[derive(Debug)]
struct State<T> {
    window_began: Instant,
    written: HashMap<u64, u32>,
    written_in_all: u32,
    held_back: HashMap<u64, Summary<T>>,
}

impl<T> LogQuota<T> {
    /// Allows this many lines of each kind in ten seconds.
    pub fn new(allowance: u32) -> Self {
        let state = State {
            window_began: Instant::now(),
            written: HashMap::new(),
            written_in_all: 0,
            held_back: HashMap::new(),
        };
        Self { allowance, hasher: RandomState::new(), state: Mutex::new(state) }
    }

    /// Whether a line of this `kind` may be written. If not, it is counted in a [`Summary`].
    ///
    /// A peer must not be able to make up kinds.
    pub fn admits(&self, kind: impl Hash, line: impl FnOnce() -> T) -> bool {
        let kind = self.hasher.hash_one(kind);
        let state = &mut *self.state.lock().unwrap();
        if state.window_began.elapsed() >= WINDOW {
            state.window_began = Instant::now();
            state.written.clear();
            state.written_in_all = 0;
        }
        let is_flooded = state.written_in_all >= SHARED_ALLOWANCES * self.allowance;
        let allowance = if is_flooded { self.allowance.div_ceil(50) } else { self.allowance };
        let written = state.written.entry(kind).or_default();
        if *written < allowance {
            *written += 1;
            state.written_in_all += 1;
            return true;
        }
        let summary = state.held_back.entry(kind);
        summary.or_insert_with(|| Summary { first: line(), count: 0 }).count += 1;
        false
    }

    /// What was held back since the last call.
    pub fn take_summaries(&self) -> impl Iterator<Item = Summary<T>> + use<T> {
        std::mem::take(&mut self.state.lock().unwrap().held_back).into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(quota: &LogQuota<u32>, kind: u32, lines: u32) -> usize {
        (0..lines).filter(|&line| quota.admits(kind, || line)).count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_summed_up_and_costs_another_kind_nothing() {
        let quota = LogQuota::new(100);
        assert_eq!(admitted(&quota, 1, 50_000), 100);
        assert_eq!(admitted(&quota, 2, 100), 100);
        let summaries: Vec<_> = quota.take_summaries().collect();
        assert_eq!(summaries, [Summary { first: 100, count: 49_900 }]);
        assert_eq!(quota.take_summaries().count(), 0);

        tokio::time::advance(WINDOW).await;
        assert_eq!(admitted(&quota, 1, 500), 100);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_many_kinds_leaves_each_its_first_lines() {
        let quota = LogQuota::new(100);
        let written: Vec<_> = (0..12).map(|kind| admitted(&quota, kind, 1000)).collect();
        assert_eq!(written[8..], [100, 100, 2, 2]);
    }
}

//! Chooses the streams to reset when the memory budget is overdrawn. Nothing here has state.
//!
//! Each stream gets a level: what its account or its source would still hold when that stream's
//! turn came, whichever is more. Resetting from the highest level down takes from the heaviest
//! holder until it is as light as the next, and then from both.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use super::Source;

/// A stream is stalled if it has not passed on what it held this long ago.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// An account with no more streams than this that hold anything has a few paused readers, which
/// may hold megabytes each. An HTTP/2 connection counts as one more stream for each MiB.
const FEW_STREAMS: usize = 32;
/// A level up to this fraction of the budget is light.
const LIGHT: usize = 8;

/// What a charge is for. Of two that are equally stalled, the greater goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// An HTTP/2 connection, whose reset takes all of its tunnels along.
    Connection,
    Stream,
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) key: usize,
    pub(super) account: usize,
    pub(super) source: Source,
    pub(super) kind: Kind,
    pub(super) bytes: usize,
    /// For how long it has held some of those bytes.
    pub(super) waited: Duration,
    /// Whether its account has had a stream reset lately. The few streams that are left of a flood
    /// are not spared.
    pub(super) had_recent_reset: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub(super) held: usize,
    pub(super) limit: usize,
    /// With more than this held, there is no time to see which streams stay stalled.
    pub(super) ceiling: usize,
}

/// The keys of the candidates to reset.
///
/// Light streams and a few paused readers go only if the ceiling can't be held otherwise.
pub(super) fn choose(mut candidates: Vec<Candidate>, demand: Demand) -> Vec<usize> {
    let Demand { mut held, limit, ceiling } = demand;
    let urgent = held > ceiling;
    let mut streams = HashMap::<usize, usize>::new();
    for candidate in &candidates {
        *streams.entry(candidate.account).or_default() += candidate.streams();
    }
    candidates.sort_by_key(|candidate| (candidate.is_stalled(), candidate.kind, candidate.waited));
    let mut levels = levels(&candidates);
    levels.sort_by_key(|&(level, _)| Reverse(level));

    let mut excess = held.saturating_sub(limit - limit / 8);
    let mut chosen = Vec::new();
    let mut protected = Vec::new();
    for (level, candidate) in levels {
        let is_one_of_few =
            streams[&candidate.account] <= FEW_STREAMS && !candidate.had_recent_reset;
        if is_one_of_few || level <= limit / LIGHT {
            protected.push(candidate);
        } else if excess > 0 {
            // One that still moves counts too, so that no lighter holder pays for it.
            excess = excess.saturating_sub(candidate.bytes);
            if urgent || candidate.is_stalled() {
                held = held.saturating_sub(candidate.bytes);
                chosen.push(candidate.key);
            }
        }
    }
    if held <= ceiling {
        return chosen;
    }
    for candidate in protected {
        if held <= limit {
            break;
        }
        held = held.saturating_sub(candidate.bytes);
        chosen.push(candidate.key);
    }
    chosen
}

impl Candidate {
    fn is_stalled(&self) -> bool {
        self.waited >= STALLED_AFTER
    }

    /// How many streams it counts as.
    fn streams(&self) -> usize {
        if self.kind == Kind::Connection { 1 + (self.bytes >> 20) } else { 1 }
    }
}

/// The candidates with their levels. They come with the last to go first.
fn levels(candidates: &[Candidate]) -> Vec<(usize, &Candidate)> {
    // This puts an account's heaviest source last within it, and a source's heaviest account.
    let mut of_pair = running_sum();
    let mut levels: Vec<_> = candidates
        .iter()
        .map(|candidate| {
            (of_pair((candidate.account, candidate.source), candidate.bytes), candidate)
        })
        .collect();
    levels.sort_by_key(|&(level, _)| level);

    let mut of_account = running_sum();
    let mut of_source = running_sum();
    for (level, candidate) in &mut levels {
        let account_level = of_account(candidate.account, candidate.bytes);
        let source_level = of_source(candidate.source, candidate.bytes);
        *level = account_level.max(source_level);
    }
    levels
}

/// Adds bytes up for each key, and returns that key's sum so far.
fn running_sum<K: Hash + Eq>() -> impl FnMut(K, usize) -> usize {
    let mut sums = HashMap::<K, usize>::new();
    move |key, bytes| {
        let sum = sums.entry(key).or_default();
        *sum += bytes;
        *sum
    }
}

#[cfg(test)]
mod tests {
    use super::super::source;
    use super::*;

    const LIMIT: usize = 8000;
    const CEILING: usize = 9000;

    /// `count` streams of `bytes` each, with the account and the source of each number.
    struct Group {
        count: u32,
        bytes: usize,
        holder: fn(u32) -> (usize, u32),
        seconds: u64,
        kind: Kind,
        had_recent_reset: bool,
    }

    fn stalled(count: u32, bytes: usize, holder: fn(u32) -> (usize, u32)) -> Group {
        Group { count, bytes, holder, seconds: 5, kind: Kind::Stream, had_recent_reset: false }
    }

    fn moving(count: u32, bytes: usize, holder: fn(u32) -> (usize, u32)) -> Group {
        Group { seconds: 0, ..stalled(count, bytes, holder) }
    }

    /// How many streams each group loses.
    fn losses<const N: usize>(groups: [Group; N]) -> [usize; N] {
        let mut candidates = Vec::new();
        for (key, group) in groups.iter().enumerate() {
            for (account, number) in (0..group.count).map(group.holder) {
                let Group { bytes, kind, had_recent_reset, .. } = *group;
                let source = source(number);
                let waited = Duration::from_secs(group.seconds);
                candidates.push(Candidate {
                    key,
                    account,
                    source,
                    kind,
                    bytes,
                    waited,
                    had_recent_reset,
                });
            }
        }
        let held = candidates.iter().map(|candidate| candidate.bytes).sum();
        let chosen = choose(candidates, Demand { held, limit: LIMIT, ceiling: CEILING });
        std::array::from_fn(|key| chosen.iter().filter(|&&chosen| chosen == key).count())
    }

    #[test]
    fn behind_one_source_the_heavy_account_loses_although_the_light_one_stalled_first() {
        assert_eq!(losses([stalled(50, 10, |_| (1, 1)), moving(900, 10, |_| (2, 1))]), [0, 250]);
    }

    #[test]
    fn a_source_that_spreads_over_many_accounts_is_the_heaviest_holder() {
        let spread = |number: u32| (2 + number as usize % 20, 2);
        assert_eq!(losses([stalled(150, 10, |_| (1, 1)), stalled(700, 10, spread)]), [0, 150]);
    }

    #[test]
    fn an_account_that_spreads_over_many_sources_is_the_heaviest_holder() {
        let spread = |number: u32| (2, 2 + number);
        assert_eq!(losses([stalled(150, 10, |_| (1, 1)), stalled(700, 10, spread)]), [0, 150]);
    }

    #[test]
    fn within_an_account_the_heavy_source_loses() {
        assert_eq!(losses([stalled(5, 100, |_| (1, 1)), stalled(800, 10, |_| (1, 2))]), [0, 150]);
    }

    #[test]
    fn two_heavy_accounts_lose_until_they_are_even() {
        let [first, second] = losses([stalled(500, 10, |_| (1, 1)), stalled(400, 10, |_| (2, 2))]);
        assert_eq!((500 - first, 400 - second), (350, 350));
    }

    #[test]
    fn no_lighter_holder_pays_for_a_heavy_one_that_still_moves() {
        assert_eq!(losses([stalled(100, 10, |_| (1, 1)), moving(750, 10, |_| (2, 2))]), [0, 0]);
    }

    #[test]
    fn a_few_paused_readers_stay_even_if_they_hold_the_most() {
        let [paused, flood] = losses([stalled(20, 350, |_| (1, 1)), moving(300, 10, |_| (2, 1))]);
        assert_eq!(paused, 0);
        assert!(flood > 200, "{flood}");
        assert_eq!(losses([stalled(20, 450, |_| (1, 1))]), [0]);
    }

    #[test]
    fn a_few_streams_that_overdraw_the_budget_by_themselves_cost_a_busy_tenant_nothing() {
        assert_eq!(losses([moving(80, 10, |_| (1, 1)), stalled(30, 400, |_| (2, 2))]), [0, 12]);
    }

    #[test]
    fn several_heavy_holders_of_few_streams_cost_a_busy_tenant_nothing() {
        let heavy = |number: u32| (2 + number as usize % 2, 2 + number % 2);
        assert_eq!(losses([moving(80, 10, |_| (1, 1)), stalled(60, 150, heavy)]), [0, 12]);
    }

    #[test]
    fn what_is_left_of_a_flood_goes_before_heavier_paused_readers() {
        let left = Group { had_recent_reset: true, ..stalled(20, 200, |_| (2, 1)) };
        assert_eq!(losses([stalled(20, 300, |_| (1, 1)), left]), [0, 15]);
    }

    #[test]
    fn the_ceiling_holds_even_if_every_account_has_few_streams() {
        let spread = |number: u32| (2 + number as usize, 2);
        assert_eq!(losses([stalled(3, 100, |_| (1, 1)), stalled(97, 100, spread)]), [0, 20]);
    }

    #[test]
    fn a_stalled_stream_goes_before_the_connection_that_carries_it() {
        let connection =
            Group { kind: Kind::Connection, seconds: 99, ..stalled(1, 500, |_| (1, 1)) };
        assert_eq!(losses([connection, stalled(800, 10, |_| (1, 1))]), [0, 150]);
    }
}

//! Connections that have not yet shown what they want, or that carry nothing at the moment.
//!
//! When there are too many, the source that has the most loses its oldest. An honest client is
//! pending for a round trip, so the newest is the last to go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::{Budget, Source};
use crate::cancellation::Cancellation;
use crate::end::End;

/// The most that the buffers of all pending connections may hold, unless the budget is small.
const MAX_BYTES: usize = 32 << 20;
/// A buffer up to this size is not counted. A post-quantum hello fits.
const SMALL: usize = 2 << 10;

/// A source keeps this many connections without priority, so that those with it can't shut out its
/// new ones.
const SPARED_NEWCOMERS: usize = 64;

/// This many evicted connections may still hold their buffers while others take theirs.
const MAX_CLOSING: usize = 128;

/// A bounded set of pending connections.
#[derive(Debug, Default)]
pub struct PendingSet {
    /// Where buffers are counted, if their owners report them.
    budget: Option<Arc<Budget>>,
    state: Mutex<State>,
}

/// A connection's place in a [`PendingSet`]. Dropping it leaves the set.
#[derive(Debug)]
pub struct PendingPermit {
    set: Arc<PendingSet>,
    /// It changes only under the set's lock.
    source: Mutex<Source>,
    rank: Rank,
    eviction: Arc<Cancellation>,
}

/// The connection of lower rank is evicted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_priority: bool,
    arrival: u64,
}

#[derive(Debug, Default)]
struct State {
    by_source: BTreeMap<Source, BTreeMap<Rank, Arc<Cancellation>>>,
    /// Each source with its count and its first in rank. The greatest is the next to be evicted.
    sources: BTreeSet<(usize, Reverse<Rank>, Source)>,
    /// Those whose buffers are counted, with their size.
    large: BTreeMap<Rank, (Source, usize)>,
    count: usize,
    bytes: usize,
    arrivals: u64,
    /// Those that were evicted and have yet to close.
    closing: usize,
}

impl PendingSet {
    pub(super) fn within(budget: &Arc<Budget>) -> Self {
        Self { budget: Some(Arc::clone(budget)), state: Mutex::default() }
    }

    /// Takes in a connection, and evicts others until the set has at most `capacity`.
    pub fn enter(self: &Arc<Self>, source: Source, capacity: usize) -> PendingPermit {
        let eviction = Arc::<Cancellation>::default();
        let rank = self.update(|state| {
            while state.count >= capacity
                && let Some(&(.., heaviest)) = state.sources.last()
            {
                let rank = state.next_to_go(heaviest, SPARED_NEWCOMERS.min(capacity / 8));
                state.evict(heaviest, rank);
            }
            state.arrivals += 1;
            let rank = Rank { has_priority: false, arrival: state.arrivals };
            state.insert(source, rank, Arc::clone(&eviction));
            rank
        });
        PendingPermit { set: Arc::clone(self), source: source.into(), rank, eviction }
    }

    /// The connections in the set, with those that were evicted and have yet to close.
    pub fn count(&self) -> usize {
        let state = self.state.lock().unwrap();
        state.count + state.closing
    }

    /// Lets evicted connections run, so that they close before the caller accepts another.
    pub async fn let_evicted_close(&self) {
        let evicting = self.state.lock().unwrap().closing > 0;
        if evicting {
            tokio::task::yield_now().await;
        }
    }

    /// Returns once few evicted connections have yet to close. Call it before taking a large buffer.
    ///
    /// Thousands can be ready to run at once, and those that they evict run only after all of them.
    pub(crate) async fn wait_for_room(&self) {
        while self.state.lock().unwrap().closing > MAX_CLOSING {
            tokio::task::yield_now().await;
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap();
        let before = state.bytes;
        let result = change(&mut state);
        if let Some(budget) = &self.budget {
            budget.adjust(before, state.bytes);
        }
        result
    }

    fn max_bytes(&self) -> usize {
        self.budget.as_ref().map_or(MAX_BYTES, |budget| MAX_BYTES.min(budget.limit() / 8))
    }
}

impl PendingPermit {
    /// Returns when the connection has to close to make room.
    pub async fn evicted(&self) -> End {
        self.eviction.fired().await
    }

    #[cfg(test)]
    pub(super) fn is_evicted(&self) -> bool {
        self.eviction.has_fired()
    }

    /// Has it evicted only after its source's other connections. Call it for one that has made a
    /// valid request.
    pub fn prioritize(&mut self) {
        let prioritized = Rank { has_priority: true, ..self.rank };
        self.set.update(|state| {
            if let Some(eviction) = state.remove(self.source(), self.rank) {
                state.insert(self.source(), prioritized, eviction);
            }
        });
        self.rank = prioritized;
    }

    /// Counts it for `source` from now on, which a balancer has named.
    pub(crate) fn move_to(&self, source: Source) {
        self.set.update(|state| {
            let former = std::mem::replace(&mut *self.source.lock().unwrap(), source);
            if let Some(eviction) = state.remove(former, self.rank) {
                state.insert(source, self.rank, eviction);
            }
        });
    }

    fn source(&self) -> Source {
        *self.source.lock().unwrap()
    }

    /// Records that the connection holds a buffer of `bytes`. Evicting for bytes spares small ones.
    pub fn charge(&self, bytes: usize) {
        if bytes <= SMALL {
            return;
        }
        self.set.update(|state| {
            if self.eviction.has_fired() {
                return;
            }
            let earlier = state.large.insert(self.rank, (self.source(), bytes));
            state.bytes -= earlier.map_or(0, |(_, bytes)| bytes);
            state.bytes += bytes;
            while state.bytes > self.set.max_bytes()
                && let Some((&oldest, &(source, _))) = state.large.first_key_value()
            {
                state.evict(source, oldest);
            }
        });
    }
}

impl Drop for PendingPermit {
    fn drop(&mut self) {
        self.set.update(|state| {
            let was_evicted = state.remove(self.source(), self.rank).is_none();
            if was_evicted {
                state.closing -= 1;
            }
        });
    }
}

impl State {
    fn insert(&mut self, source: Source, rank: Rank, eviction: Arc<Cancellation>) {
        self.change_source(source, |members| members.insert(rank, eviction));
        self.count += 1;
    }

    fn remove(&mut self, source: Source, rank: Rank) -> Option<Arc<Cancellation>> {
        let eviction = self.change_source(source, |members| members.remove(&rank))?;
        self.count -= 1;
        self.bytes -= self.large.remove(&rank).map_or(0, |(_, bytes)| bytes);
        Some(eviction)
    }

    /// The source's first in rank, or its first prioritized one if it has only `spared` others.
    fn next_to_go(&self, source: Source, spared: usize) -> Rank {
        let ranks = || self.by_source[&source].keys().copied();
        let prioritized = ranks().take(spared + 1).find(|rank| rank.has_priority);
        prioritized.or(ranks().next()).expect("a listed source has connections")
    }

    fn evict(&mut self, source: Source, rank: Rank) {
        if let Some(eviction) = self.remove(source, rank) {
            self.closing += 1;
            eviction.fire(End::Evicted);
        }
    }

    /// Changes one source's connections, and keeps the order of the sources.
    fn change_source<T>(
        &mut self,
        source: Source,
        change: impl FnOnce(&mut BTreeMap<Rank, Arc<Cancellation>>) -> T,
    ) -> T {
        let sort_key = |members: &BTreeMap<Rank, Arc<Cancellation>>| {
            members.keys().next().map(|&first| (members.len(), Reverse(first), source))
        };
        let members = self.by_source.entry(source).or_default();
        if let Some(before) = sort_key(members) {
            self.sources.remove(&before);
        }
        let result = change(members);
        if let Some(after) = sort_key(members) {
            self.sources.insert(after);
        } else {
            self.by_source.remove(&source);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::super::{DEFAULT_MEMORY, source};
    use super::*;

    fn evicted<const N: usize>(permits: &[PendingPermit; N]) -> [bool; N] {
        permits.each_ref().map(PendingPermit::is_evicted)
    }

    #[test]
    fn the_source_with_the_most_loses_its_oldest() {
        let set = Arc::<PendingSet>::default();
        let permits = [1, 2, 2, 2, 2].map(|number| set.enter(source(number), 3));
        assert_eq!(evicted(&permits), [false, true, true, false, false]);
        assert_eq!(set.count(), 5);
        drop(permits);
        assert_eq!(set.count(), 0);
        assert!(set.state.lock().unwrap().by_source.is_empty());
    }

    #[test]
    fn among_equal_sources_the_oldest_goes_and_a_prioritized_one_last() {
        for sources in [[1, 2, 3, 4], [1, 1, 1, 1]] {
            let set = Arc::<PendingSet>::default();
            let mut first = set.enter(source(sources[0]), 3);
            first.prioritize();
            let [second, third, fourth] = [1, 2, 3].map(|at| set.enter(source(sources[at]), 3));
            assert_eq!(evicted(&[first, second, third, fourth]), [false, true, false, false]);
        }
    }

    #[test]
    fn a_set_full_of_prioritized_ones_has_room_for_their_sources_newcomers() {
        let set = Arc::<PendingSet>::default();
        let mut prioritized = [(); 16].map(|()| set.enter(source(1), 16));
        prioritized.iter_mut().for_each(PendingPermit::prioritize);
        let newcomers = [(); 4].map(|()| set.enter(source(1), 16));
        assert_eq!(evicted(&newcomers), [true, false, false, false]);
        assert_eq!(evicted(&prioritized)[..4], [true, true, true, false]);
    }

    #[test]
    fn over_the_byte_limit_the_oldest_large_buffer_goes_and_no_small_one() {
        let budget = Arc::new(Budget::new(DEFAULT_MEMORY));
        let set = Arc::new(PendingSet::within(&budget));
        let permits = [SMALL, MAX_BYTES / 2, MAX_BYTES / 2, SMALL + 1].map(|bytes| {
            let permit = set.enter(source(1), 10);
            permit.charge(bytes);
            permit
        });
        assert_eq!(evicted(&permits), [false, true, false, false]);
        assert_eq!(budget.usage().used, MAX_BYTES / 2 + SMALL + 1);
        drop(permits);
        assert_eq!((set.count(), budget.usage().used), (0, 0));
    }
}

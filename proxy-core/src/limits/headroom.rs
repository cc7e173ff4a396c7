//! Fits the limits into a cgroup, of which idle connections and the route table take a part too.
//!
//! The budget gets what they leave. While that is less than the configured budget, slots go only to
//! those who hold few, and the pending set stops growing.

use super::Limits;
use super::budget::overdraft;

/// The most that one more connection costs outside the budget: `h2`'s buffers, and two sockets.
const MAX_CONNECTION_COST: usize = 48 << 10;
/// With fewer, a flood of silent connections would evict honest clients before their first bytes.
const MIN_PENDING: usize = 512;

/// The slots that a cgroup has memory for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Headroom {
    pub(super) slots: usize,
    /// The last of them, which are for those who hold few.
    pub(super) reserve: usize,
    /// The most pending connections.
    pub(super) pending: usize,
}

impl Headroom {
    pub(super) const UNLIMITED: Self = Self { slots: usize::MAX, reserve: 0, pending: usize::MAX };
}

impl Limits {
    /// Fits the limits into a cgroup that holds `held` bytes of its `limit`. True if memory is short.
    #[doc(hidden)]
    pub fn fit_into_cgroup(&self, limit: usize, held: usize) -> bool {
        // An eighth stays free for the code's pages, and for what comes until the next call.
        let eighth = limit / 8;
        let beside_budget = held.saturating_sub(self.memory().used);
        let room = (limit - eighth).saturating_sub(beside_budget + overdraft(limit / 2));
        self.budget.shrink_to(room.max(eighth));

        // The reserve starts where the budget starts to shrink, and ends where it stops.
        let slots_in = |bytes: usize| bytes.saturating_sub(eighth) / MAX_CONNECTION_COST;
        let wanted = self.budget.configured().clamp(limit / 4, limit / 2);
        let free = slots_in(room);
        let reserve = slots_in(wanted);
        let pending = (self.pending.count() + free).saturating_sub(reserve).max(MIN_PENDING);
        self.headroom.store(Headroom { slots: self.slots() + free, reserve, pending }.into());
        free <= reserve
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::{Capacity, Slot, source};
    use super::*;

    const MIB: usize = 1 << 20;

    /// Limits in a cgroup of 256 MiB, of which `held` MiB are in use.
    fn fitted(budget: usize, held: usize) -> (Arc<Limits>, bool) {
        let capacity = Capacity { memory: budget * MIB, pending: 16_384, ..Capacity::default() };
        let limits = Limits::new(&capacity);
        let is_short = limits.fit_into_cgroup(256 * MIB, held * MIB);
        (limits, is_short)
    }

    fn admitted_to_one_route(limits: &Arc<Limits>) -> Vec<Slot> {
        let account = Arc::default();
        std::iter::from_fn(|| limits.holder(&account, source(1)).admit(None).ok()).collect()
    }

    #[test]
    fn the_budget_gets_what_is_left_down_to_an_eighth_and_grows_back() {
        for (budget, held, left) in [(128, 80, 128), (128, 150, 58), (128, 300, 32), (8, 300, 8)] {
            let (limits, _) = fitted(budget, held);
            assert_eq!(limits.memory().limit, left * MIB);
            limits.fit_into_cgroup(256 * MIB, 0);
            assert_eq!(limits.memory().limit, budget * MIB);
        }
    }

    #[test]
    fn what_the_budget_counts_does_not_shrink_it() {
        let (limits, _) = fitted(128, 0);
        limits.budget.adjust(0, 120 * MIB);
        assert!(!limits.fit_into_cgroup(256 * MIB, 190 * MIB));
        assert_eq!(limits.memory().limit, 128 * MIB);
    }

    #[test]
    fn one_route_gets_the_slots_that_leave_the_budget_whole() {
        let (limits, is_short) = fitted(128, 32);
        assert!(!is_short);
        assert_eq!(admitted_to_one_route(&limits).len(), (80 - 32) * MIB / MAX_CONNECTION_COST);
    }

    #[test]
    fn when_memory_is_short_only_routes_that_hold_few_are_admitted() {
        for (held, few) in [(82, 222), (164, 28), (250, 8)] {
            let (limits, is_short) = fitted(128, held);
            assert_eq!((is_short, admitted_to_one_route(&limits).len()), (true, few), "{held}");
        }
    }

    #[test]
    fn when_memory_is_short_the_pending_set_stops_growing() {
        for (held, kept) in [(32, 1000), (130, MIN_PENDING)] {
            let (limits, _) = fitted(128, held);
            let permits: Vec<_> = (0..1000).map(|_| limits.enter_pending(source(1))).collect();
            assert_eq!(permits.iter().filter(|permit| !permit.is_evicted()).count(), kept);
        }
    }
}

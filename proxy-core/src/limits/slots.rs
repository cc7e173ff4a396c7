//! Slots for connections that have a route. Nothing takes a slot away once it is given.
//!
//! The last tenth of the slots is a reserve for routes and sources that hold few. The less of it
//! is left, the less counts as few.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Capacity, Headroom, Holder, Limits, Source};
use crate::end::End;

/// This many are few even when the reserve is nearly gone.
const ALWAYS_FEW: usize = 8;

#[derive(Debug)]
pub(super) struct Slots {
    descriptors: usize,
    descriptors_per_slot: usize,
    max: usize,
    max_per_source: usize,
    listeners: AtomicUsize,
    /// It changes only under the lock of `by_source`, and so do the accounts' counts.
    used: AtomicUsize,
    by_source: Mutex<HashMap<Source, usize>>,
}

/// One connection's slot. Dropping it gives the slot back.
#[derive(Debug)]
pub struct Slot(Holder);

impl Limits {
    /// The slots in use.
    pub fn slots(&self) -> usize {
        self.slots.used.load(Relaxed)
    }

    /// The most slots that may be in use.
    pub fn max_slots(&self) -> usize {
        self.slots.cap()
    }

    /// Sets descriptors aside for this many listeners.
    pub fn set_listeners(&self, listeners: usize) {
        self.slots.listeners.store(listeners, Relaxed);
    }

    pub(crate) fn has_room_for_listener(&self, listeners: usize) -> bool {
        listeners < self.slots.descriptors / 2
    }
}

impl Slots {
    pub(super) fn new(capacity: &Capacity) -> Self {
        Self {
            descriptors: capacity.descriptors,
            descriptors_per_slot: capacity.descriptors_per_slot,
            max: capacity.slots.unwrap_or(usize::MAX),
            max_per_source: capacity.slots_per_source.unwrap_or(usize::MAX),
            listeners: AtomicUsize::new(0),
            used: AtomicUsize::new(0),
            by_source: Mutex::default(),
        }
    }

    pub(super) fn free_descriptors(&self) -> usize {
        let in_slots = self.descriptors_per_slot * self.used.load(Relaxed);
        self.descriptors.saturating_sub(self.listeners.load(Relaxed) + in_slots)
    }

    /// Some descriptors are kept for pending connections, so a full process can say that it is full.
    fn cap(&self) -> usize {
        let kept = self.listeners.load(Relaxed) + (self.descriptors / 32).clamp(8, 1024);
        self.max.min(self.descriptors.saturating_sub(kept) / self.descriptors_per_slot)
    }

    fn check_room(
        &self,
        of_account: usize,
        account_cap: Option<usize>,
        of_source: usize,
        headroom: &Headroom,
    ) -> Result<(), End> {
        let cap = self.cap();
        let free = cap.saturating_sub(self.used.load(Relaxed));
        if free == 0 {
            return Err(End::ProxyFull);
        }
        if account_cap.is_some_and(|cap| of_account >= cap) {
            return Err(End::RouteFull);
        }
        if of_source >= self.max_per_source {
            return Err(End::SourceFull);
        }

        let reserve = cap / 10;
        // The process's own memory can be what is short, so that never shuts out a light route.
        let with_memory = headroom.slots.saturating_sub(self.used.load(Relaxed));
        let admitted = leaves_enough(free, reserve, of_account, of_source)
            && (of_account < ALWAYS_FEW
                || leaves_enough(with_memory, headroom.reserve, of_account, of_source));
        if admitted {
            Ok(())
        } else if account_cap.is_none() && of_account >= cap - reserve {
            Err(End::RouteFull)
        } else {
            Err(End::ProxyFull)
        }
    }
}

/// Whether one more slot for a holder of this many leaves enough of the `reserve` to lighter ones.
///
/// Sources are cheap to come by, and names of routes are not secret. So neither many sources on one
/// route nor one source on many routes can use up the reserve.
fn leaves_enough(free: usize, reserve: usize, of_account: usize, of_source: usize) -> bool {
    let few = ALWAYS_FEW.max(free / 8);
    match (of_account < few, of_source < few) {
        (true, true) => true,
        (true, false) => free > reserve / 8,
        (false, true) => free > reserve / 2,
        (false, false) => free > reserve,
    }
}

impl Holder {
    /// Takes a slot, unless the account has `account_cap` already or another limit is reached.
    pub fn admit(self, account_cap: Option<usize>) -> Result<Slot, End> {
        let slots = &self.limits.slots;
        let mut by_source = slots.by_source.lock().unwrap();
        let of_source = by_source.get(&self.source).copied().unwrap_or(0);
        slots.check_room(
            self.account.slots(),
            account_cap,
            of_source,
            &self.limits.headroom.load(),
        )?;
        by_source.insert(self.source, of_source + 1);
        slots.used.fetch_add(1, Relaxed);
        self.account.slots.fetch_add(1, Relaxed);
        drop(by_source);
        Ok(Slot(self))
    }
}

impl Slot {
    /// Who holds it.
    pub fn holder(&self) -> &Holder {
        &self.0
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Holder { limits, account, source } = &self.0;
        let mut by_source = limits.slots.by_source.lock().unwrap();
        if let Entry::Occupied(mut held) = by_source.entry(*source) {
            *held.get_mut() -= 1;
            if *held.get() == 0 {
                held.remove();
            }
        }
        limits.slots.used.fetch_sub(1, Relaxed);
        account.slots.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::{Account, source};
    use super::*;

    const NO_CAP: Option<usize> = Some(usize::MAX);

    fn limits(slots: usize, slots_per_source: Option<usize>) -> Arc<Limits> {
        Limits::new(&Capacity { slots: Some(slots), slots_per_source, ..Capacity::default() })
    }

    /// Takes slots until one is refused.
    fn take_all(mut holder: impl FnMut(u32) -> Holder, cap: Option<usize>) -> (Vec<Slot>, End) {
        let mut slots = Vec::new();
        loop {
            match holder(slots.len() as u32).admit(cap) {
                Ok(slot) => slots.push(slot),
                Err(end) => return (slots, end),
            }
        }
    }

    fn fresh() -> Arc<Account> {
        Arc::default()
    }

    #[test]
    fn whatever_its_cap_a_route_leaves_a_tenth_to_routes_that_hold_few() {
        for (cap, refusal) in [(None, End::RouteFull), (NO_CAP, End::ProxyFull)] {
            let (limits, heavy) = (limits(1000, None), fresh());
            let (held, end) = take_all(|_| limits.holder(&heavy, source(1)), cap);
            assert_eq!((held.len(), end), (900, refusal));

            let light = fresh();
            let (few, _) = take_all(|_| limits.holder(&light, source(1)), None);
            assert_eq!(few.len(), 11);
            assert!(limits.holder(&heavy, source(2)).admit(cap).is_ok(), "a light source");
        }
    }

    #[test]
    fn neither_many_routes_nor_many_sources_use_up_the_reserve() {
        let limits = limits(1000, None);
        let (held, _) = take_all(|_| limits.holder(&fresh(), source(0)), NO_CAP);
        assert_eq!(held.len(), 988);
        assert!(limits.holder(&fresh(), source(1)).admit(None).is_ok());
        drop(held);

        let route = fresh();
        let (held, _) = take_all(|number| limits.holder(&route, source(number)), NO_CAP);
        assert_eq!(held.len(), 950);
        assert!(limits.holder(&fresh(), source(0)).admit(None).is_ok());
    }

    #[test]
    fn each_cap_is_exact_and_has_its_own_reason() {
        let route = fresh();
        for (slots, per_source, per_route, reason) in [
            (4, None, None, End::ProxyFull),
            (100, Some(4), None, End::SourceFull),
            (100, None, Some(4), End::RouteFull),
        ] {
            let limits = limits(slots, per_source);
            let (held, end) = take_all(|_| limits.holder(&route, source(1)), per_route);
            assert_eq!((held.len(), end), (4, reason));
            drop(held);
            assert_eq!((limits.slots(), route.slots()), (0, 0));
            assert!(limits.slots.by_source.lock().unwrap().is_empty());
        }
    }
}

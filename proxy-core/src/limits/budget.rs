//! The memory budget: who holds how much of it, who is slowed, and when streams are reset.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use super::reclaim::{self, Candidate, Demand, Kind};
use super::{Account, Holder, Source};
use crate::End;
use crate::cancellation::Cancellation;

/// The ceiling lies an eighth over the budget, and at most this far.
const MAX_OVERDRAFT: usize = 16 << 20;
/// Below the ceiling, the time between two searches for stalled streams.
const RECLAIM_EVERY: Duration = Duration::from_millis(250);
/// Over the ceiling, an account that holds more than this is paused.
const PAUSED_FROM: usize = 256 << 10;
/// For this long after a reset, an account's streams don't pass for a few paused readers.
const LOSS_REMEMBERED: Duration = Duration::from_secs(60);

/// An entry's bytes once it has been told to reset.
const CONDEMNED: usize = usize::MAX;

#[derive(Debug)]
pub(super) struct Budget {
    configured: usize,
    /// The budget in force, which is less while the cgroup has no room for all of it.
    limit: AtomicUsize,
    used: AtomicUsize,
    /// The part of `used` whose streams have been told to reset.
    condemned: AtomicUsize,
    /// Times are kept as milliseconds since this one.
    epoch: Instant,
    next_reclaim: AtomicU64,
    entries: Mutex<Slab<Arc<Entry>>>,
    slowdowns: AtomicU64,
    resets: AtomicU64,
}

/// How it stands with the memory budget.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The bytes that are held.
    pub used: usize,
    /// The budget.
    pub limit: usize,
    /// The times that a stream was slowed.
    pub slowdowns: u64,
    /// The streams and HTTP/2 connections that were reset.
    pub resets: u64,
}

/// What the budget asks of an account's streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pressure {
    #[default]
    None,
    /// Keep short queues.
    Slow,
    /// Read nothing until the streams that were told to reset are gone.
    Pause,
}

#[derive(Debug)]
struct Entry {
    account: Arc<Account>,
    source: Source,
    kind: Kind,
    bytes: AtomicUsize,
    /// When the stream had last passed on all that it held before.
    turned_over: AtomicU64,
    reset: Cancellation,
}

/// One stream's part of the budget. Dropping it gives the bytes back.
#[derive(Debug)]
pub(super) struct Charge {
    holder: Holder,
    entry: Arc<Entry>,
    key: usize,
    bytes: usize,
    /// What is left to pass on of the bytes that it held when it last turned over.
    owed: usize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            configured: limit,
            limit: AtomicUsize::new(limit),
            used: AtomicUsize::new(0),
            condemned: AtomicUsize::new(0),
            epoch: Instant::now(),
            next_reclaim: AtomicU64::new(0),
            entries: Mutex::default(),
            slowdowns: AtomicU64::new(0),
            resets: AtomicU64::new(0),
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(super) fn configured(&self) -> usize {
        self.configured
    }

    pub(super) fn shrink_to(&self, room: usize) {
        self.limit.store(room.min(self.configured), Relaxed);
        self.reclaim();
    }

    pub(super) fn usage(&self) -> MemoryUsage {
        MemoryUsage {
            used: self.used.load(Relaxed),
            limit: self.limit(),
            slowdowns: self.slowdowns.load(Relaxed),
            resets: self.resets.load(Relaxed),
        }
    }

    pub(super) fn adjust(&self, before: usize, after: usize) {
        adjust(&self.used, before, after);
    }

    fn ceiling(&self) -> usize {
        let limit = self.limit();
        limit.saturating_add(overdraft(limit))
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_millis() as u64
    }

    /// What is held, if streams should be reset now.
    fn overdrawn(&self) -> Option<usize> {
        let held = self.used.load(Relaxed).saturating_sub(self.condemned.load(Relaxed));
        let due = || held > self.ceiling() || self.now() >= self.next_reclaim.load(Relaxed);
        (held > self.limit() && due()).then_some(held)
    }

    /// Resets streams if too much is held.
    ///
    /// This walks all streams that hold something. But it does so only four times a second, or else
    /// after the overdraft has been filled anew.
    fn reclaim(&self) {
        if self.overdrawn().is_none() {
            return;
        }
        let entries = self.entries.lock().unwrap();
        let Some(held) = self.overdrawn() else { return };
        let now = self.now();
        self.next_reclaim.store(now + RECLAIM_EVERY.as_millis() as u64, Relaxed);

        let candidates = entries.iter().filter_map(|(key, entry)| entry.candidate(key, now));
        let demand = Demand { held, limit: self.limit(), ceiling: self.ceiling() };
        for key in reclaim::choose(candidates.collect(), demand) {
            let entry = &entries[key];
            self.condemned.fetch_add(entry.bytes.swap(CONDEMNED, Relaxed), Relaxed);
            self.resets.fetch_add(1, Relaxed);
            entry.account.has_lost_until.store(now + LOSS_REMEMBERED.as_millis() as u64, Relaxed);
            entry.reset.fire(End::Stalled);
        }
    }
}

impl Entry {
    fn candidate(&self, key: usize, now: u64) -> Option<Candidate> {
        let Self { source, kind, .. } = *self;
        let account = self.account.id();
        let has_lost = now < self.account.has_lost_until.load(Relaxed);
        let bytes = self.bytes.load(Relaxed);
        let waited = Duration::from_millis(now.saturating_sub(self.turned_over.load(Relaxed)));
        let holds = bytes != 0 && bytes != CONDEMNED;
        holds.then_some(Candidate { key, account, source, kind, bytes, waited, has_lost })
    }
}

impl Holder {
    /// The size at which a receive buffer stops growing, so that a few paused streams fit.
    pub(crate) fn largest_receive_buffer(&self) -> usize {
        self.limits.budget.configured / 32
    }

    /// What the budget asks of a stream of which it asked `before` last time.
    ///
    /// An account is slowed while it holds more than half of what is free. So the emptier the
    /// budget is, the more one account may take, and the heaviest is slowed first.
    pub(super) fn pressure(&self, before: Pressure) -> Pressure {
        let budget = &self.limits.budget;
        let (used, held) = (budget.used.load(Relaxed), self.account.bytes());
        let free = budget.limit().saturating_sub(used).max(budget.limit() / 32);
        // The lower threshold keeps a stream from being slowed and released all the time.
        let allowance = if before == Pressure::None { free / 2 } else { free / 4 };
        let pressure = if used > budget.ceiling() && held > PAUSED_FROM {
            Pressure::Pause
        } else if held > allowance {
            Pressure::Slow
        } else {
            return Pressure::None;
        };
        if before == Pressure::None {
            budget.slowdowns.fetch_add(1, Relaxed);
        }
        pressure
    }
}

impl Charge {
    pub(super) fn open(holder: &Holder, kind: Kind) -> Self {
        let budget = &holder.limits.budget;
        let entry = Arc::new(Entry {
            account: Arc::clone(&holder.account),
            source: holder.source,
            kind,
            bytes: AtomicUsize::new(0),
            turned_over: AtomicU64::new(0),
            reset: Cancellation::default(),
        });
        let key = budget.entries.lock().unwrap().insert(Arc::clone(&entry));
        Self { holder: holder.clone(), entry, key, bytes: 0, owed: 0 }
    }

    /// Records that the stream holds `bytes`, and has passed on `moved` since the last call.
    pub(super) fn set(&mut self, bytes: usize, moved: usize) {
        let budget = &self.holder.limits.budget;
        let progress = moved.max(self.bytes.saturating_sub(bytes));
        self.owed = self.owed.saturating_sub(progress);
        if self.owed == 0 {
            self.owed = bytes;
            self.entry.turned_over.store(budget.now(), Relaxed);
        }
        // The exchange fails for a condemned stream, whose charge stays as it is until it is gone.
        if self.entry.bytes.compare_exchange(self.bytes, bytes, Relaxed, Relaxed).is_ok() {
            adjust(&budget.used, self.bytes, bytes);
            adjust(&self.holder.account.bytes, self.bytes, bytes);
            self.bytes = bytes;
        }
        budget.reclaim();
    }

    /// Ready when the stream has to be reset.
    pub(super) fn poll_reset(&self, cx: &mut Context<'_>) -> Poll<End> {
        self.entry.reset.poll(cx)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let budget = &self.holder.limits.budget;
        // Under this lock nothing is being condemned.
        let mut entries = budget.entries.lock().unwrap();
        entries.remove(self.key);
        adjust(&budget.used, self.bytes, 0);
        adjust(&self.holder.account.bytes, self.bytes, 0);
        if self.entry.bytes.load(Relaxed) == CONDEMNED {
            adjust(&budget.condemned, self.bytes, 0);
        }
    }
}

/// How far the ceiling lies over a budget of `limit`.
pub(super) fn overdraft(limit: usize) -> usize {
    MAX_OVERDRAFT.min(limit / 8)
}

/// Replaces one part of a sum.
fn adjust(sum: &AtomicUsize, before: usize, after: usize) {
    if before != after {
        sum.fetch_add(after.wrapping_sub(before), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Capacity, Limits, source};
    use super::*;

    const MIB: usize = 1 << 20;

    fn holders() -> (Arc<Limits>, [Holder; 2]) {
        let limits = Limits::new(&Capacity { memory: 96 * MIB, ..Capacity::default() });
        let holders = [(); 2].map(|()| limits.holder(&Arc::default(), source(1)));
        (limits, holders)
    }

    fn hold(holder: &Holder, streams: usize) -> Vec<Charge> {
        let one = |_| {
            let mut charge = Charge::open(holder, Kind::Stream);
            charge.set(MIB, 0);
            charge
        };
        (0..streams).map(one).collect()
    }

    fn reset(charges: &[Charge]) -> usize {
        charges.iter().filter(|charge| charge.entry.reset.has_fired()).count()
    }

    #[tokio::test(start_paused = true)]
    async fn the_heavy_account_is_slowed_from_a_third_of_the_budget_and_the_light_one_never() {
        let (_, [heavy, light]) = holders();
        let _light = hold(&light, 1);
        let mut held = hold(&heavy, 31);
        assert_eq!(heavy.pressure(Pressure::None), Pressure::None);
        held.extend(hold(&heavy, 1));
        assert_eq!(heavy.pressure(Pressure::None), Pressure::Slow);
        held.extend(hold(&heavy, 70));
        assert_eq!(light.pressure(Pressure::None), Pressure::None);

        held.truncate(20);
        assert_eq!(heavy.pressure(Pressure::Slow), Pressure::Slow);
        held.truncate(19);
        assert_eq!(heavy.pressure(Pressure::Slow), Pressure::None);
    }

    #[tokio::test(start_paused = true)]
    async fn just_past_the_budget_only_streams_that_stay_stalled_for_a_second_are_reset() {
        let (limits, [heavy, _]) = holders();
        let (mut moving, mut stalled) = (hold(&heavy, 50), hold(&heavy, 50));
        for (step, expected) in [(999, 0), (250, 16)] {
            tokio::time::advance(Duration::from_millis(step)).await;
            moving.iter_mut().for_each(|charge| charge.set(MIB, MIB));
            stalled.iter_mut().for_each(|charge| charge.set(MIB, 1000));
            assert_eq!((reset(&moving), reset(&stalled)), (0, expected));
        }
        drop((moving, stalled));
        assert_eq!((limits.memory().used, limits.memory().resets), (0, 16));
        assert_eq!((limits.budget.condemned.load(Relaxed), heavy.account.bytes()), (0, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn past_the_ceiling_streams_are_reset_at_once_and_their_account_pauses_meanwhile() {
        let (_, [heavy, idle]) = holders();
        let mut held = hold(&heavy, 109);
        assert_eq!(reset(&held), 109 - 84);
        assert_eq!(heavy.pressure(Pressure::Slow), Pressure::Pause);
        assert_eq!(idle.pressure(Pressure::None), Pressure::None);
        held.retain(|charge| !charge.entry.reset.has_fired());
        assert_eq!(heavy.pressure(Pressure::Pause), Pressure::Slow);
    }
}

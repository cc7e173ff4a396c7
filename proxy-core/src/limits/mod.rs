//! Shares out all that peers can make the process spend: slots, memory, CPU time and log lines.
//!
//! Each resource is counted for an [`Account`], which is a route of the proxy or a cluster of the
//! hub, and for a [`Source`]. When one runs short, whoever holds the most of it gives way.

mod budget;
mod headroom;
mod log;
mod meter;
mod pending;
mod reclaim;
mod slots;

use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use budget::Budget;
pub use budget::MemoryUsage;
pub(crate) use budget::Pressure;
use headroom::Headroom;
pub use log::{LogQuota, Summary};
pub(crate) use meter::{Load, Meter};
pub use pending::{PendingPermit, PendingSet};
pub(crate) use reclaim::Kind;
pub use slots::Slot;
use slots::Slots;

/// The memory budget where nothing names one.
pub const DEFAULT_MEMORY: usize = 512 << 20;

/// The least time between two turns at work that carries no data. See [`Holder::turn`].
const TURN: Duration = Duration::from_millis(1);

/// What there is to share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capacity {
    /// The descriptors for listeners and connections.
    pub descriptors: usize,
    /// The descriptors that one slot stands for.
    pub descriptors_per_slot: usize,
    /// The most slots, if that is less than the descriptors allow.
    pub slots: Option<usize>,
    /// The most slots of one source.
    pub slots_per_source: Option<usize>,
    /// The most pending connections.
    pub pending: usize,
    /// The memory budget in bytes.
    pub memory: usize,
}

/// The limits of one process.
#[derive(Debug)]
pub struct Limits {
    slots: Slots,
    pending: Arc<PendingSet>,
    max_pending: usize,
    budget: Arc<Budget>,
    headroom: ArcSwap<Headroom>,
    /// Stands for all connections that have had no route yet.
    unrouted: Arc<Account>,
    turn: tokio::sync::Mutex<()>,
    turns: AtomicU64,
}

/// What one route or one cluster holds.
#[derive(Debug, Default)]
pub struct Account {
    slots: AtomicUsize,
    bytes: AtomicUsize,
    /// Until when it counts as having had a stream reset lately, by the budget's clock.
    recent_reset_until: AtomicU64,
    turn: tokio::sync::Mutex<()>,
}

/// A client's IPv4 address, or the /64 of its IPv6 address, all of which one host can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source(Ipv6Addr);

/// Whom a connection's use of resources is counted for.
#[derive(Clone, Debug)]
pub struct Holder {
    limits: Arc<Limits>,
    account: Arc<Account>,
    source: Source,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            descriptors: usize::MAX,
            descriptors_per_slot: 1,
            slots: None,
            slots_per_source: None,
            pending: 1024,
            memory: DEFAULT_MEMORY,
        }
    }
}

impl Limits {
    /// Limits of which nothing is in use.
    pub fn new(capacity: &Capacity) -> Arc<Self> {
        let budget = Arc::new(Budget::new(capacity.memory));
        Arc::new(Self {
            slots: Slots::new(capacity),
            pending: Arc::new(PendingSet::within(&budget)),
            max_pending: capacity.pending,
            budget,
            headroom: ArcSwap::from_pointee(Headroom::UNLIMITED),
            unrouted: Arc::default(),
            turn: tokio::sync::Mutex::default(),
            turns: AtomicU64::new(0),
        })
    }

    /// The default limits, which are shared by all in the process that are given no others.
    pub fn fallback() -> &'static Arc<Self> {
        static FALLBACK: LazyLock<Arc<Limits>> =
            LazyLock::new(|| Limits::new(&Capacity::default()));
        &FALLBACK
    }

    /// Takes in a connection that has no route, and evicts another if there is no room.
    pub fn enter_pending(&self, source: Source) -> PendingPermit {
        let room = self.slots.free_descriptors().min(self.headroom.load().pending);
        self.pending.enter(source, self.max_pending.min(room))
    }

    /// The connections that have no route.
    pub fn pending(&self) -> &PendingSet {
        &self.pending
    }

    /// The holder for a connection from `source` that belongs to `account`.
    pub fn holder(self: &Arc<Self>, account: &Arc<Account>, source: Source) -> Holder {
        Holder { limits: Arc::clone(self), account: Arc::clone(account), source }
    }

    pub(crate) fn unrouted(self: &Arc<Self>, source: Source) -> Holder {
        self.holder(&self.unrouted, source)
    }

    /// The state of the memory budget.
    pub fn memory(&self) -> MemoryUsage {
        self.budget.usage()
    }

    /// The turns that connections have had to wait for.
    pub fn turns(&self) -> u64 {
        self.turns.load(Relaxed)
    }
}

impl Account {
    /// The slots that it holds.
    pub fn slots(&self) -> usize {
        self.slots.load(Relaxed)
    }

    /// The bytes that it holds of the memory budget.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn id(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}

impl From<IpAddr> for Source {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)),
        })
    }
}

impl Holder {
    /// Tells its account from all others that exist now.
    pub(crate) fn account_id(&self) -> usize {
        self.account.id()
    }

    /// Waits for a turn at work that carries no data, such as refusing requests.
    ///
    /// The process has one turn at a time, and accounts take them in rotation. So that work takes a
    /// bounded share of the CPU, however many connections ask for it. The future holds up all
    /// others until it is done, so it must be polled whenever it is woken.
    pub(crate) async fn turn(self) {
        let _first_of_its_account = self.account.turn.lock().await;
        let _turn = self.limits.turn.lock().await;
        self.limits.turns.fetch_add(1, Relaxed);
        tokio::time::sleep(TURN).await;
    }
}

#[cfg(test)]
pub(crate) fn source(number: u32) -> Source {
    IpAddr::from(std::net::Ipv4Addr::from_bits(number)).into()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[test]
    fn an_ipv6_source_is_its_network_and_a_mapped_one_is_ipv4() {
        let source = |text: &str| Source::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(source("2001:db8:0:1::1"), source("2001:db8:0:1:ffff::2"));
        assert_ne!(source("2001:db8:0:1::1"), source("2001:db8:0:2::1"));
        assert_eq!(source("::ffff:192.0.2.1"), source("192.0.2.1"));
        assert_ne!(source("::ffff:192.0.2.1"), source("::ffff:192.0.2.2"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_account_gets_the_next_turn_however_many_of_another_wait() {
        let limits = Limits::new(&Capacity::default());
        let started = Instant::now();
        let flood: Vec<_> =
            (0..100).map(|number| tokio::spawn(limits.unrouted(source(number)).turn())).collect();
        tokio::task::yield_now().await;

        limits.holder(&Arc::default(), source(0)).turn().await;
        assert_eq!(started.elapsed(), 2 * TURN);
        for turn in flood {
            turn.await.unwrap();
        }
        assert_eq!(started.elapsed(), 101 * TURN);
    }
}

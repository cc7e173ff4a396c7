//! A route in force: its config, and the state that follows it from table to table.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::backend::Backend;
use crate::config::{AllowList, RouteConfig, RouteSpec};
use crate::limits::Account;
use crate::stats::{Count, RouteStats};

/// The most dials and failovers of one connection, together.
pub(crate) const MAX_ATTEMPTS: usize = 3;

/// One version of a route.
#[derive(Debug)]
pub struct Route {
    config: Arc<RouteConfig>,
    /// One for each of the config's addresses, in the same order.
    backends: Box<[Arc<Backend>]>,
    pub(crate) state: Arc<RouteState>,
    /// Whether a connection has failed all its attempts, and no backend has accepted one since.
    is_exhausted: AtomicBool,
    /// The config in its released form, made when a program first asks for it.
    pub(crate) spec: OnceLock<Box<RouteSpec>>,
}

/// What all versions of a route share.
#[derive(Debug, Default)]
pub(crate) struct RouteState {
    stats: RouteStats,
    /// The slots and the memory that the route holds.
    pub(crate) account: Arc<Account>,
    /// The bytes of large ClientHellos that wait for a dial.
    pub(crate) large_hello_bytes: Count,
    /// A permit for each dial that may be in flight.
    pub(crate) dial_permits: OnceLock<Arc<Semaphore>>,
    /// A permit for each failover that may be under way.
    pub(crate) retry_permits: OnceLock<Arc<Semaphore>>,
    /// Whether its latest connection began with a ClientHello.
    carries_tls: AtomicBool,
}

/// Backends that stand in for each other.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group<'a> {
    pub(crate) weight: u32,
    pub(crate) backends: &'a [Arc<Backend>],
    /// See [`BackendGroup::preferred`](crate::config::BackendGroup::preferred).
    pub(crate) preferred: &'a [SocketAddr],
}

impl Route {
    /// The route's name.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// What was asked for.
    pub fn config(&self) -> &Arc<RouteConfig> {
        &self.config
    }

    /// The route's counters.
    pub fn stats(&self) -> &RouteStats {
        &self.state.stats
    }

    /// The bytes that the route's connections hold of the memory budget.
    pub fn buffer_memory(&self) -> usize {
        self.state.account.bytes()
    }

    /// The backends of all groups, in the order of the config.
    pub fn backends(&self) -> impl ExactSizeIterator<Item = &Backend> {
        self.backends.iter().map(Arc::as_ref)
    }

    /// Whether none of the groups that get connections has a backend that is thought to work.
    ///
    /// A connection tries only three backends. If they all fail, their group counts as down until a
    /// backend accepts a connection or joins the route, though the untried ones are healthy.
    pub fn is_down(&self) -> bool {
        let is_exhausted = self.is_exhausted.load(Relaxed);
        let mut in_use = self.groups().filter(|group| group.weight > 0);
        in_use.all(|group| group.is_unhealthy() || (is_exhausted && group.has_failed_attempts()))
    }

    pub(crate) fn set_exhausted(&self, is_exhausted: bool) {
        // Workers share the flag, so a needless store would move a cache line between cores.
        if self.is_exhausted.load(Relaxed) != is_exhausted {
            self.is_exhausted.store(is_exhausted, Relaxed);
        }
    }

    pub(crate) fn shared_backends(&self) -> &[Arc<Backend>] {
        &self.backends
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        let mut rest = &self.backends[..];
        self.config.backends.iter().map(move |group| {
            let (backends, others) = rest.split_at(group.addresses.len());
            rest = others;
            Group { weight: group.weight, backends, preferred: &group.preferred }
        })
    }

    /// Whether its backends are another proxy, which is asked for a tunnel.
    pub fn is_forwarded(&self) -> bool {
        self.config.connect_target.is_some()
    }

    pub(crate) fn carries_tls(&self) -> bool {
        self.state.carries_tls.load(Relaxed)
    }

    pub(crate) fn set_carries_tls(&self, carries_tls: bool) {
        // Workers share the flag, so a needless store would move a cache line between cores.
        if self.carries_tls() != carries_tls {
            self.state.carries_tls.store(carries_tls, Relaxed);
        }
    }

    /// Whether `source` is on the route's allow-list, or among those that are `always_allowed`.
    #[doc(hidden)]
    pub fn admits(&self, source: IpAddr, always_allowed: &AllowList) -> bool {
        let allow_from = self.config.policy.allow_from.as_ref();
        allow_from.is_none_or(|list| list.contains(source)) || always_allowed.contains(source)
    }

    pub(super) fn new(config: Arc<RouteConfig>, previous: Option<&Self>) -> Self {
        let previous_backends = previous.map_or(&[][..], |route| &route.backends);
        let known: HashMap<SocketAddr, &Arc<Backend>> =
            previous_backends.iter().map(|backend| (backend.address(), backend)).collect();
        // A new backend starts slowly only where others can carry the load meanwhile.
        let slow_start = (!known.is_empty()).then(Instant::now);
        let backends = config.addresses().map(|address| match known.get(&address) {
            Some(&backend) => Arc::clone(backend),
            None => Arc::new(Backend::new(address, slow_start)),
        });
        let is_exhausted = previous.is_some_and(|route| route.is_exhausted.load(Relaxed))
            && config.addresses().all(|address| known.contains_key(&address));
        Self {
            backends: backends.collect(),
            is_exhausted: AtomicBool::new(is_exhausted),
            state: previous.map(|route| Arc::clone(&route.state)).unwrap_or_default(),
            config,
            spec: OnceLock::new(),
        }
    }

    pub(super) fn has_connections(&self) -> bool {
        self.state.account.slots() > 0
    }
}

impl Group<'_> {
    fn is_unhealthy(&self) -> bool {
        !self.backends.iter().any(|backend| backend.is_healthy())
    }

    /// Whether as many backends have failed as one connection can try.
    fn has_failed_attempts(&self) -> bool {
        let failed = self.backends.iter().filter(|backend| backend.last_failure().is_some());
        failed.count() >= self.backends.len().min(MAX_ATTEMPTS)
    }
}

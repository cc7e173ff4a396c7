//! A route in force: its spec, and the state that follows it from table to table.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::sync::Semaphore;

use super::Backend;
use crate::limits::Account;
use crate::spec::{AllowList, RouteSpec};
use crate::stats::{Count, RouteStats};

/// One version of a route.
#[derive(Debug)]
pub struct Route {
    pub(crate) spec: Arc<RouteSpec>,
    pub(crate) backends: Box<[Arc<Backend>]>,
    pub(crate) state: Arc<State>,
}

/// What all versions of a route share.
#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) stats: RouteStats,
    /// The slots and the memory that the route holds.
    pub(crate) account: Arc<Account>,
    /// The bytes of large hellos that wait for a dial.
    pub(crate) waiting: Count,
    /// The turns to dial.
    pub(crate) dials: OnceLock<Semaphore>,
}

impl Route {
    pub(super) fn new(spec: Arc<RouteSpec>, previous: Option<&Self>) -> Self {
        let known = previous.iter().flat_map(|route| &route.backends);
        let known: HashMap<_, _> = known.map(|backend| (backend.address(), backend)).collect();
        // A newcomer is eased in only where there are others to carry the load.
        let joined = (!known.is_empty()).then(Instant::now);
        let backend = |address: &SocketAddr| match known.get(address) {
            Some(&backend) => Arc::clone(backend),
            None => Arc::new(Backend::new(*address, joined)),
        };
        Self {
            backends: spec.backends.iter().map(backend).collect(),
            state: previous.map(|route| Arc::clone(&route.state)).unwrap_or_default(),
            spec,
        }
    }

    /// The route's name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What was asked for.
    pub fn spec(&self) -> &RouteSpec {
        &self.spec
    }

    /// The route's counters.
    pub fn stats(&self) -> &RouteStats {
        &self.state.stats
    }

    /// The bytes that the route's connections hold of the memory budget.
    pub fn buffer_memory(&self) -> usize {
        self.state.account.bytes()
    }

    /// The backends, in the order of the spec.
    pub fn backends(&self) -> impl ExactSizeIterator<Item = &Backend> {
        self.backends.iter().map(Arc::as_ref)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.state.account.slots() > 0
    }

    pub(crate) fn admits(&self, source: IpAddr, always: &AllowList) -> bool {
        self.spec.allow_from.as_ref().is_none_or(|list| list.contains(source))
            || always.contains(source)
    }
}

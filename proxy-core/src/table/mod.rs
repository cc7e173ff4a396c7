//! The config in force, indexed by each way in.
//!
//! A table never changes; the next one replaces it in one swap. A connection holds its route and
//! its backend, never the table, so no swap can touch it.

mod backend;
mod health;
mod index;
mod route;
#[cfg(test)]
mod tests;
mod ways_in;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::Instant;

pub use backend::Backend;
pub(crate) use backend::{BackendGuard, Standing};
pub use health::BackendError;
pub(crate) use health::Failure;
use index::{Key, pattern, patterns_for};
pub use route::Route;
pub(crate) use route::{Group, MAX_ATTEMPTS};
use ways_in::{Changes, WaysIn};

use crate::config::{
    Config, HostName, ListenerConfig, Protocol, RouteConfig, StrictListener, Target,
};
use crate::end::End;

/// Where the table in force is kept.
pub(crate) type CurrentTable = Arc<ArcSwap<Table>>;

/// A set of listeners and routes.
#[derive(Debug)]
pub struct Table {
    /// Sorted.
    listeners: Vec<ListenerConfig>,
    /// Sorted.
    strict_listeners: Vec<StrictListener>,
    default_route: Option<String>,
    /// The patterns of the strict listeners' scopes, by port.
    scopes: HashMap<u16, HashSet<Box<str>>>,
    /// Sorted by name.
    routes: Vec<Arc<Route>>,
    ways_in: WaysIn,
    /// Routes that are gone but still have connections, which count again if the route returns.
    retired: HashMap<String, Arc<Route>>,
    built: Instant,
    is_provisional: bool,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            listeners: Vec::new(),
            strict_listeners: Vec::new(),
            default_route: None,
            scopes: HashMap::new(),
            routes: Vec::new(),
            ways_in: WaysIn::of(&[]),
            retired: HashMap::new(),
            built: Instant::now(),
            is_provisional: false,
        }
    }
}

impl Table {
    /// The table of `config`, in which routes of this one keep their counters and backends' health.
    ///
    /// `None` if it would be the same. Conflicts are for the sources of routes to settle. If one is
    /// left, the route that is first by name wins.
    ///
    /// Only routes that differ are indexed anew. The others cost a comparison and a pointer each.
    pub fn next(&self, config: Config) -> Option<Self> {
        let Config {
            mut listeners,
            mut strict_listeners,
            default_route,
            mut routes,
            is_provisional,
        } = config;
        strict_listeners.sort();
        listeners.sort();
        listeners.dedup();
        routes.sort_by(|left, right| left.name.cmp(&right.name));
        routes.dedup_by(|left, right| left.name == right.name);

        let (routes, changes) = self.next_routes(routes);
        let is_same = listeners == self.listeners
            && strict_listeners == self.strict_listeners
            && default_route == self.default_route
            && is_provisional == self.is_provisional
            && changes.removed.is_empty()
            && changes.added.is_empty();
        if is_same {
            return None;
        }
        let mut table = Self {
            listeners,
            scopes: scopes_of(&strict_listeners),
            strict_listeners,
            default_route,
            ways_in: self.ways_in.next(&changes, &routes),
            routes,
            retired: HashMap::new(),
            built: Instant::now(),
            is_provisional,
        };
        for route in changes.removed.into_iter().chain(self.retired.values()) {
            if route.has_connections() && table.by_name(route.name()).is_none() {
                table.retired.insert(route.name().into(), Arc::clone(route));
            }
        }
        Some(table)
    }

    /// All routes, sorted by name.
    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    /// The time since the config last changed.
    pub fn age(&self) -> Duration {
        self.built.elapsed()
    }

    /// See [`Config::is_provisional`].
    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    /// The route for a server name, among the names that hold on every TLS listener.
    ///
    /// An exact match wins, or else the longest wildcard.
    pub fn by_host(&self, host: &HostName) -> Option<&Arc<Route>> {
        patterns_for(host).find_map(|pattern| self.ways_in.index.get(Key::Name(None, pattern)))
    }

    /// The route for a CONNECT target.
    pub fn by_target(&self, target: &Target) -> Option<&Arc<Route>> {
        self.ways_in.index.get(Key::Target(target.as_str()))
    }

    /// The route that listens on `port`.
    pub fn by_port(&self, port: u16) -> Option<&Arc<Route>> {
        self.route_of(&ListenerConfig::new(Protocol::Tcp, port))
    }

    /// The route for a server name on the TLS listener at `port`.
    ///
    /// The most specific match wins. Of two that are alike, the one that carries the port does.
    pub fn by_host_on(&self, port: u16, host: &HostName) -> Option<&Arc<Route>> {
        let is_shared = self.is_shared(port);
        let scopes = self.scopes.get(&port);
        let mut is_past_scope = false;
        patterns_for(host).find_map(|pattern| {
            let find = |port| self.ways_in.index.get(Key::Name(port, pattern));
            let own = if is_past_scope { None } else { find(Some(port)) };
            // A scope keeps the names within it from the listener's wider wildcards.
            is_past_scope |= scopes.is_some_and(|scopes| scopes.contains(pattern));
            own.or_else(|| if is_shared { find(None) } else { None })
        })
    }

    /// The route for the unknown names on the TLS listener at `port`.
    pub fn default_on(&self, port: u16) -> Option<&Arc<Route>> {
        self.default_route().filter(|_| self.is_shared(port))
    }

    /// See [`Config::default_route`].
    pub fn default_route(&self) -> Option<&Arc<Route>> {
        self.by_name(self.default_route.as_deref()?)
    }

    /// The port of each TLS listener, once.
    pub fn tls_ports(&self) -> BTreeSet<u16> {
        let tls = self.listeners().filter(|listener| listener.protocol == Protocol::Tls);
        tls.map(|listener| listener.port).collect()
    }

    /// Whether `listener` is a [`StrictListener`].
    pub(crate) fn is_strict(&self, listener: &ListenerConfig) -> bool {
        self.strict_listeners.binary_search_by_key(listener, |strict| strict.listener).is_ok()
    }

    /// The route that `lookup` finds, or why there is none.
    pub(crate) fn find(
        &self,
        lookup: impl FnOnce(&Self) -> Option<&Arc<Route>>,
    ) -> Result<Arc<Route>, End> {
        let missing = if self.is_provisional { End::NotSynced } else { End::UnknownName };
        lookup(self).cloned().ok_or(missing)
    }

    pub(crate) fn by_name(&self, name: &str) -> Option<&Arc<Route>> {
        let position = self.routes.binary_search_by(|route| route.name().cmp(name)).ok()?;
        Some(&self.routes[position])
    }

    pub(crate) fn configured_listeners(&self) -> &[ListenerConfig] {
        &self.listeners
    }

    /// The config's listeners, and then one for each route's own port.
    pub(crate) fn listeners(&self) -> impl Iterator<Item = ListenerConfig> {
        let strict = self.strict_listeners.iter().map(|strict| strict.listener);
        self.listeners.iter().copied().chain(strict).chain(self.ways_in.ports.keys().copied())
    }

    pub(crate) fn has_listener(&self, listener: &ListenerConfig) -> bool {
        self.route_of(listener).is_some()
            || self.listeners.binary_search(listener).is_ok()
            || self.is_strict(listener)
    }

    /// The route that gets all connections of `listener`, if there is such a route.
    pub(crate) fn route_of(&self, listener: &ListenerConfig) -> Option<&Arc<Route>> {
        self.ways_in.ports.get(listener)
    }

    /// Whether the names without a port hold on the TLS listener at `port`.
    fn is_shared(&self, port: u16) -> bool {
        let listener = ListenerConfig::new(Protocol::Tls, port);
        !self.is_strict(&listener) || self.listeners.binary_search(&listener).is_ok()
    }

    /// The routes for `configs`, which are sorted by name. Unchanged routes are taken over.
    fn next_routes(&self, configs: Vec<Arc<RouteConfig>>) -> (Vec<Arc<Route>>, Changes<'_>) {
        let mut present = self.routes.iter().peekable();
        let mut routes = Vec::with_capacity(configs.len());
        let mut changes = Changes::default();
        for config in configs {
            let is_gone = |route: &&Arc<Route>| {
                !Arc::ptr_eq(route.config(), &config) && route.name() < &*config.name
            };
            changes.removed.extend(std::iter::from_fn(|| present.next_if(is_gone)));
            if let Some(unchanged) = present.next_if(|route| *route.config() == config) {
                routes.push(Arc::clone(unchanged));
                continue;
            }
            let previous = present.next_if(|route| route.name() == config.name);
            changes.removed.extend(previous);
            let previous = previous.or_else(|| self.retired.get(&config.name));
            let route = Arc::new(Route::new(config, previous.map(Arc::as_ref)));
            changes.added.push(Arc::clone(&route));
            routes.push(route);
        }
        changes.removed.extend(present);
        (routes, changes)
    }
}

fn scopes_of(listeners: &[StrictListener]) -> HashMap<u16, HashSet<Box<str>>> {
    let mut by_port = HashMap::<u16, HashSet<Box<str>>>::new();
    for StrictListener { listener, scopes } in listeners {
        let patterns = scopes.iter().map(|scope| pattern(scope).into());
        by_port.entry(listener.port).or_default().extend(patterns);
    }
    by_port
}

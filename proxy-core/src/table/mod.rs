//! The routes in force, indexed by each way in.
//!
//! A table never changes; the next one replaces it in one swap. A connection holds its route and
//! its backend, never the table, so no swap can touch it.

mod balance;
mod route;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use balance::Backend;
pub(crate) use balance::{Lease, choose};
pub use route::Route;

use crate::spec::{HostName, RouteSpec, Target};

/// A set of routes.
#[derive(Debug)]
pub struct Table {
    /// Sorted by name.
    routes: Vec<Arc<Route>>,
    /// The values index `routes`.
    by_host: HashMap<HostName, u32>,
    by_suffix: HashMap<Box<str>, u32>,
    by_target: HashMap<Target, u32>,
    by_port: HashMap<u16, u32>,
    /// Routes that are gone but still have connections, which count again if the route returns.
    retired: HashMap<String, Arc<Route>>,
    built: Instant,
}

impl Default for Table {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl Table {
    /// The table of `specs`, in which routes of this one keep their counters and backends' health.
    ///
    /// `None` if it would be the same. Sources settle conflicts; here the first by name would win.
    pub fn followed_by(&self, mut specs: Vec<Arc<RouteSpec>>) -> Option<Self> {
        specs.sort_by(|left, right| left.name.cmp(&right.name));
        specs.dedup_by(|left, right| left.name == right.name);
        if specs.iter().eq(self.routes.iter().map(|route| &route.spec)) {
            return None;
        }
        let mut old = self.routes.iter().peekable();
        let routes = specs.into_iter().map(|spec| {
            while old.next_if(|route| route.spec.name < spec.name).is_some() {}
            match old.next_if(|route| route.spec.name == spec.name) {
                Some(route) if route.spec == spec => Arc::clone(route),
                previous => {
                    let previous = previous.or_else(|| self.retired.get(&spec.name));
                    Arc::new(Route::new(spec, previous.map(Arc::as_ref)))
                }
            }
        });
        let mut table = Self::of(routes.collect());
        let known = self.routes.iter().chain(self.retired.values());
        let retired =
            known.filter(|route| route.is_in_use() && table.by_name(route.name()).is_none());
        table.retired = retired.map(|route| (route.name().into(), Arc::clone(route))).collect();
        Some(table)
    }

    /// All routes, sorted by name.
    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    /// The time since the routes last changed.
    pub fn age(&self) -> Duration {
        self.built.elapsed()
    }

    /// The route for a server name: an exact match, or else the longest wildcard.
    pub fn by_host(&self, host: &HostName) -> Option<&Arc<Route>> {
        let name = host.as_str();
        let mut suffixes = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
        let wildcard = || suffixes.find_map(|suffix| self.by_suffix.get(suffix));
        self.at(self.by_host.get(host).or_else(wildcard))
    }

    /// The route for a CONNECT target.
    pub fn by_target(&self, target: &Target) -> Option<&Arc<Route>> {
        self.at(self.by_target.get(target))
    }

    /// The route that listens on `port`.
    pub fn by_port(&self, port: u16) -> Option<&Arc<Route>> {
        self.at(self.by_port.get(&port))
    }

    pub(crate) fn by_name(&self, name: &str) -> Option<&Arc<Route>> {
        let found = self.routes.binary_search_by(|route| route.spec.name.as_str().cmp(name));
        found.ok().map(|index| &self.routes[index])
    }

    pub(crate) fn ports(&self) -> impl Iterator<Item = (u16, &Route)> {
        self.by_port.iter().map(|(&port, &index)| (port, &*self.routes[index as usize]))
    }

    fn at(&self, index: Option<&u32>) -> Option<&Arc<Route>> {
        index.map(|&index| &self.routes[index as usize])
    }

    fn of(routes: Vec<Arc<Route>>) -> Self {
        let count = |keys: fn(&RouteSpec) -> usize| -> usize {
            routes.iter().map(|route| keys(&route.spec)).sum()
        };
        let mut by_host = HashMap::with_capacity(count(|spec| spec.sni.len()));
        let mut by_target = HashMap::with_capacity(count(|spec| spec.tunnel.len()));
        let (mut by_suffix, mut by_port) = (HashMap::new(), HashMap::new());
        for (index, route) in (0..).zip(&routes) {
            for host in &route.spec.sni {
                match host.wildcard_suffix() {
                    Some(suffix) => by_suffix.entry(suffix.into()).or_insert(index),
                    None => by_host.entry(host.clone()).or_insert(index),
                };
            }
            for target in &route.spec.tunnel {
                by_target.entry(target.clone()).or_insert(index);
            }
            if let Some(port) = route.spec.port {
                by_port.entry(port).or_insert(index);
            }
        }
        Self {
            routes,
            by_host,
            by_suffix,
            by_target,
            by_port,
            retired: HashMap::new(),
            built: Instant::now(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(host: &str, backends: &[&str]) -> Arc<RouteSpec> {
        let backends = backends.iter().map(|address| address.parse().unwrap()).collect();
        let sni = vec![host.parse().unwrap()];
        Arc::new(RouteSpec { name: host.into(), sni, backends, ..RouteSpec::default() })
    }

    #[test]
    fn an_exact_name_wins_and_then_the_longest_suffix() {
        let specs = ["*.c", "*.b.c", "a.b.c"].map(|host| spec(host, &[]));
        let table = Table::default().followed_by(specs.into()).unwrap();
        let found = |host: &str| table.by_host(&host.parse().unwrap()).map(|route| route.name());
        assert_eq!(found("a.b.c"), Some("a.b.c"));
        assert_eq!(found("x.a.b.c"), Some("*.b.c"));
        assert_eq!(found("b.c"), Some("*.c"));
        assert_eq!(found("c"), None);
        assert_eq!(found("bc"), None);
    }

    #[test]
    fn the_same_routes_in_another_order_make_no_new_table() {
        let table = Table::default().followed_by(vec![spec("a", &[]), spec("b", &[])]).unwrap();
        assert!(table.followed_by(vec![spec("b", &[]), spec("a", &[])]).is_none());
    }

    #[test]
    fn counters_and_health_survive_a_change() {
        let old = Table::default().followed_by(vec![spec("b", &["[::1]:1"])]).unwrap();
        old.routes[0].stats().dial_failures.add(7);
        old.routes[0].backends[0].failed(Instant::now());

        let new =
            old.followed_by(vec![spec("a", &[]), spec("b", &["[::1]:2", "[::1]:1"])]).unwrap();
        let route = new.by_name("b").unwrap();
        assert_eq!(route.stats().dial_failures.get(), 7);
        assert_eq!(route.backends().map(Backend::is_healthy).collect::<Vec<_>>(), [true, false]);
    }
}

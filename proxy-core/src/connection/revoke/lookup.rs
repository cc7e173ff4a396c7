//! Finds what stands for an older connection's route and backend in the table in force.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use super::super::registry::Connection;
use crate::config::Origin;
use crate::table::{Route, Table};

/// Its indexes are built when they are first needed.
pub(super) struct Lookup<'a> {
    table: &'a Table,
    by_origin: Option<HashMap<&'a Origin, Vec<&'a Route>>>,
    /// By the route's name.
    addresses: HashMap<&'a str, HashSet<SocketAddr>>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(table: &'a Table) -> Self {
        Self { table, by_origin: None, addresses: HashMap::new() }
    }

    /// The route of the same name, or else the one that it was renamed to.
    ///
    /// A Service's route is named after its port's number. When that changes, the port keeps its
    /// own name, which is in the Envoy name, or its backends.
    pub(super) fn route_of(&mut self, connection: &Connection) -> Option<&'a Route> {
        if let Some(route) = self.table.by_name(connection.route.name()) {
            return Some(route);
        }
        let old = connection.route.config();
        let siblings = self.routes_of(&old.origin);
        let has_same_port_name = |route: &&Route| {
            old.envoy_name.is_some() && route.config().envoy_name == old.envoy_name
        };
        siblings.iter().copied().find(has_same_port_name).or_else(|| {
            let backend = connection.attempts.backend()?;
            siblings.iter().copied().find(|route| self.has_backend(route, backend))
        })
    }

    pub(super) fn has_backend(&mut self, route: &'a Route, backend: SocketAddr) -> bool {
        let addresses = self.addresses.entry(route.name());
        addresses.or_insert_with(|| route.config().addresses().collect()).contains(&backend)
    }

    fn routes_of(&mut self, origin: &Origin) -> Vec<&'a Route> {
        let by_origin = self.by_origin.get_or_insert_with(|| {
            let mut by_origin: HashMap<_, Vec<&Route>> = HashMap::new();
            for route in self.table.routes() {
                by_origin.entry(route.config().origin.as_ref()).or_default().push(route);
            }
            by_origin
        });
        by_origin.get(origin).cloned().unwrap_or_default()
    }
}

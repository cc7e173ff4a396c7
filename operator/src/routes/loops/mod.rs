//! Keeps the proxy from dialling itself.
//!
//! A backend that leads back to the proxy turns one client into connections without end, and the
//! second hop would come from the proxy's own address, which an allow-list may trust.

mod host;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use seedgate_core::spec::{Problem, RouteSpec};

pub use host::Host;

use crate::routes::services::FixedPorts;

/// Every address and port that is known to lead to the proxy.
#[derive(Default, PartialEq)]
pub(crate) struct OwnAddresses {
    pub(crate) fixed_ports: FixedPorts,
    pub(crate) route_ports: BTreeSet<u16>,
    pub(crate) host: Host,
    pub(crate) balancer: HashSet<SocketAddr>,
    /// All replicas, which have the same ports as this one.
    pub(crate) replicas: BTreeSet<IpAddr>,
}

/// Removes the backends that are one of the proxy's own ports, among them those of `routes`.
///
/// Returns one problem for each route that had such a backend.
pub fn drop_from(
    routes: &mut [Arc<RouteSpec>],
    fixed_ports: FixedPorts,
    host: &Host,
) -> Vec<Problem> {
    let own = OwnAddresses {
        fixed_ports,
        route_ports: routes.iter().filter_map(|route| route.port).collect(),
        host: host.clone(),
        ..OwnAddresses::default()
    };
    let problem = |route: &mut Arc<RouteSpec>| {
        let (reason, message) = own.drop_loops(route)?;
        Some(Problem { subject: route.name.clone(), reason, message })
    };
    routes.iter_mut().filter_map(problem).collect()
}

impl OwnAddresses {
    /// Removes the backends that lead to the proxy, and returns the problem's reason and message.
    pub(crate) fn drop_loops(&self, route: &mut Arc<RouteSpec>) -> Option<(&'static str, String)> {
        let (first, what) = route.backends.iter().find_map(|&it| Some((it, self.describe(it)?)))?;
        let backends = &mut Arc::make_mut(route).backends;
        let before = backends.len();
        backends.retain(|&backend| self.describe(backend).is_none());
        let others = match before - backends.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        let message = format!(
            "the backend {first}{others} is never dialled, because it is {what}: give the address \
             of the server behind the proxy"
        );
        Some(("BackendLoop", message))
    }

    /// What `backend` is, if it leads to the proxy.
    ///
    /// This replica and the others are called the same, so that all report one problem.
    fn describe(&self, backend: SocketAddr) -> Option<String> {
        let address = destination(backend.ip());
        let port = backend.port();
        if self.balancer.contains(&SocketAddr::new(address, port)) {
            return Some("the proxy's LoadBalancer".into());
        }
        let is_proxy = || self.host.listens_on(address) || self.replicas.contains(&address);
        // The admin port ignores the address of the others.
        if self.fixed_ports.admin == Some(port) && address == Ipv4Addr::LOCALHOST {
            return Some("the proxy's own admin port".into());
        }
        if let Some(listener) = (FixedPorts { admin: None, ..self.fixed_ports }).user_of(port) {
            return is_proxy().then(|| format!("the proxy's own {listener} port"));
        }
        (self.route_ports.contains(&port) && is_proxy())
            .then(|| "a route's port on the proxy".into())
    }
}

/// Where a dial to `address` arrives. Linux takes an unspecified address for loopback.
fn destination(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    }
}

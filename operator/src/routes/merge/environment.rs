//! What the merge has to know about the proxy itself.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, SocketAddr};

use crate::routes::settings::{FixedPorts, Host};

/// Where the proxy can be reached, and what it sees of its clients.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Environment {
    pub(in crate::routes) ports: FixedPorts,
    /// The addresses on which this replica listens.
    pub host: Host,
    /// Each address of the LoadBalancer, with each of its ports.
    pub(in crate::routes) load_balancer: HashSet<SocketAddr>,
    /// The addresses of all replicas, which have the same ports as this one.
    pub(in crate::routes) replicas: BTreeSet<IpAddr>,
    /// Whether the proxy is known to see nodes' addresses in place of clients'.
    pub(in crate::routes) hides_client_addresses: bool,
}

impl Environment {
    /// A proxy with these `ports` on `host`, with no load balancer and no other replica.
    pub fn new(ports: FixedPorts, host: Host) -> Self {
        Self { ports, host, ..Self::default() }
    }
}

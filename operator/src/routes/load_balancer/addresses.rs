//! Where the LoadBalancer Service can be reached.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use crate::routes::services::{Port, Service};

/// What routing needs to know of the LoadBalancer Service. The default stands for a missing one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Frontend {
    /// Whether the pods behind it see a node's address in place of the client's.
    pub(crate) hides_sources: bool,
    /// Some clouds give a balancer a name, and no address.
    pub(crate) host_names: Vec<String>,
    addresses: Vec<IpAddr>,
    ports: Vec<u16>,
}

impl Frontend {
    pub(crate) fn of(service: &Service) -> Self {
        let spec = &service.spec;
        let ingress = &service.status.load_balancer.ingress;
        let addresses = (ingress.iter().filter_map(|ingress| ingress.ip.as_ref()))
            .chain(&spec.cluster_ip)
            .chain(&spec.cluster_ips)
            .chain(&spec.external_ips);
        Self {
            hides_sources: spec.external_traffic_policy != "Local",
            host_names: ingress.iter().filter_map(|ingress| ingress.hostname.clone()).collect(),
            addresses: addresses.filter_map(|address| address.parse().ok()).collect(),
            ports: spec.ports.iter().filter_map(Port::tcp_number).collect(),
        }
    }

    /// Each address with each port. `resolved` are the addresses of its host names.
    pub(crate) fn sockets(&self, resolved: &[IpAddr]) -> HashSet<SocketAddr> {
        let mut sockets = HashSet::new();
        for address in self.addresses.iter().chain(resolved).map(IpAddr::to_canonical) {
            sockets.extend(self.ports.iter().map(|&port| SocketAddr::new(address, port)));
        }
        sockets
    }
}

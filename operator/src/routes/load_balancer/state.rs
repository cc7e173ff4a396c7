//! Where the LoadBalancer Service can be reached, and what it does to clients' addresses.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use crate::routes::objects::{Port, Service};

/// What routing needs to know of the LoadBalancer Service. The default stands for a missing one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::routes) struct LoadBalancerState {
    /// Whether the pods behind it see a node's address in place of the client's.
    pub(in crate::routes) hides_client_addresses: bool,
    /// Some clouds give a load balancer a name, and no address.
    pub(in crate::routes) host_names: Vec<String>,
    addresses: Vec<IpAddr>,
    ports: Vec<u16>,
}

impl LoadBalancerState {
    pub(in crate::routes) fn of(service: &Service) -> Self {
        let spec = &service.spec;
        let ingress = &service.status.load_balancer.ingress;
        let ingress_ips = ingress.iter().filter_map(|ingress| ingress.ip.as_ref());
        let addresses =
            ingress_ips.chain(&spec.cluster_ip).chain(&spec.cluster_ips).chain(&spec.external_ips);
        Self {
            hides_client_addresses: spec.external_traffic_policy != "Local",
            host_names: ingress.iter().filter_map(|ingress| ingress.hostname.clone()).collect(),
            addresses: addresses.filter_map(|address| address.parse().ok()).collect(),
            ports: spec.ports.iter().filter_map(Port::tcp_number).collect(),
        }
    }

    /// Each address with each port. `resolved` are the addresses of its host names.
    pub(in crate::routes) fn socket_addresses(&self, resolved: &[IpAddr]) -> HashSet<SocketAddr> {
        let mut all = HashSet::new();
        for address in self.addresses.iter().chain(resolved).map(IpAddr::to_canonical) {
            all.extend(self.ports.iter().map(|&port| SocketAddr::new(address, port)));
        }
        all
    }
}

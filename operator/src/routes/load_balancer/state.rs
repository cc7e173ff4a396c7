//! Where the LoadBalancer Service can be reached, and what it does to clients' addresses.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use crate::routes::objects::{Port, Service};

/// What routing needs to know of the LoadBalancer Service. The default stands for a missing one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::routes) struct LoadBalancerState {
    /// Whether every attempt to read it has failed, so that nothing is known of it.
    pub(in crate::routes) is_unread: bool,
    /// Whether the pods behind it see a node's address in place of the client's.
    pub(in crate::routes) hides_client_addresses: bool,
    /// Some clouds give a load balancer a name, and no address.
    pub(in crate::routes) host_names: Vec<String>,
    /// The addresses and host names at which clients reach it.
    pub(in crate::routes) public_addresses: Vec<String>,
    addresses: Vec<IpAddr>,
    pub(in crate::routes) ports: Vec<u16>,
}

impl LoadBalancerState {
    pub(in crate::routes) fn of(service: &Service) -> Self {
        let spec = &service.spec;
        let ingress = &service.status.load_balancer.ingress;
        let ingress_ips = ingress.iter().filter_map(|ingress| ingress.ip.as_ref());
        let addresses =
            ingress_ips.chain(&spec.cluster_ip).chain(&spec.cluster_ips).chain(&spec.external_ips);
        // In front of pods on the host's network, for one, no client comes through the Service.
        let is_internal = spec.r#type == "ClusterIP" && spec.external_ips.is_empty();
        Self {
            is_unread: false,
            hides_client_addresses: !is_internal && spec.external_traffic_policy != "Local",
            host_names: ingress.iter().filter_map(|ingress| ingress.hostname.clone()).collect(),
            public_addresses: public_addresses(service),
            addresses: addresses.filter_map(|address| address.parse().ok()).collect(),
            ports: spec.ports.iter().filter_map(Port::tcp_number).collect(),
        }
    }

    pub(in crate::routes) fn unread() -> Self {
        Self { is_unread: true, ..Self::default() }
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

/// A Service of another type than LoadBalancer is reached at its cluster IPs, if at no others.
fn public_addresses(service: &Service) -> Vec<String> {
    let spec = &service.spec;
    let ingress = service.status.load_balancer.ingress.iter();
    let provided = ingress.filter_map(|ingress| ingress.ip.as_ref().or(ingress.hostname.as_ref()));
    let mut addresses: Vec<String> = provided.chain(&spec.external_ips).cloned().collect();
    if addresses.is_empty() && spec.r#type != "LoadBalancer" {
        addresses.extend(spec.cluster_ips.iter().filter(|address| *address != "None").cloned());
    }
    let mut seen = HashSet::new();
    addresses.retain(|address| seen.insert(address.clone()));
    addresses
}

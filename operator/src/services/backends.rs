//! From EndpointSlices to the addresses of one port.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;

use super::objects::{self, EndpointSlice, Key};

/// All that is kept of an EndpointSlice.
///
/// Those of unexposed Services are kept too: an annotation may come at any time, and the slices
/// are not sent again then.
#[derive(Debug, PartialEq)]
pub(crate) struct Slice {
    pub(super) key: Key,
    pub(super) service: Key,
    ports: Box<[(Box<str>, u16)]>,
    endpoints: Box<[Endpoint]>,
}

#[derive(Debug, PartialEq)]
struct Endpoint {
    address: IpAddr,
    /// Else it is terminating, but still serves.
    ready: bool,
    /// A hash that tells the pod from the Service's others.
    pod: Option<NonZeroU64>,
}

impl Slice {
    /// `None` if it belongs to no Service, or has nothing that could be dialled.
    pub(crate) fn of(slice: &EndpointSlice) -> Option<Self> {
        let metadata = &slice.metadata;
        let service = metadata.labels.service_name.as_ref()?;
        let named = |port: &objects::Port| Some((port.name.as_str().into(), port.tcp_number()?));
        let ports: Box<[_]> = slice.ports.iter().filter_map(named).collect();
        let endpoints: Box<[_]> = slice.endpoints.iter().filter_map(Endpoint::of).collect();
        (!ports.is_empty() && !endpoints.is_empty()).then(|| Self {
            key: metadata.key(),
            service: Key::new(&metadata.namespace, service),
            ports,
            endpoints,
        })
    }
}

impl Endpoint {
    fn of(endpoint: &objects::Endpoint) -> Option<Self> {
        let objects::Conditions { ready, serving, terminating } = endpoint.conditions;
        // With publishNotReadyAddresses, a pod is ready while it isn't serving.
        let ready = ready != Some(false);
        let lingers = terminating == Some(true) && serving != Some(false);
        // The API gives no meaning to further addresses. A DNS name is never resolved.
        let address = endpoint.addresses.first().filter(|_| ready || lingers)?.parse().ok()?;
        Some(Self { address, ready, pod: endpoint.target_ref.as_ref().and_then(pod) })
    }
}

fn pod(target: &objects::Reference) -> Option<NonZeroU64> {
    let id = [&target.uid, &target.name].into_iter().find(|id| !id.is_empty())?;
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    NonZeroU64::new(hasher.finish()).filter(|_| target.kind == "Pod")
}

/// One address for each pod behind the port called `port_name`, sorted.
pub(super) fn select(slices: &[Slice], port_name: &str, prefers_ipv6: bool) -> Vec<SocketAddr> {
    let mut candidates: Vec<(SocketAddr, &Endpoint)> = Vec::new();
    for slice in slices {
        if let Some(&(_, port)) = slice.ports.iter().find(|(name, _)| **name == *port_name) {
            candidates.extend(slice.endpoints.iter().map(|it| ((it.address, port).into(), it)));
        }
    }
    if candidates.iter().any(|(_, endpoint)| endpoint.ready) {
        candidates.retain(|(_, endpoint)| endpoint.ready);
    }
    candidates.sort_by_key(|&(address, _)| (address.is_ipv6() != prefers_ipv6, address));
    let mut pods = HashSet::new();
    candidates.retain(|(_, endpoint)| endpoint.pod.is_none_or(|pod| pods.insert(pod)));
    let mut backends: Vec<SocketAddr> = candidates.iter().map(|&(address, _)| address).collect();
    backends.dedup();
    backends
}

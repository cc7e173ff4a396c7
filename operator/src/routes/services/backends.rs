//! From EndpointSlices to the addresses of one port.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;

use super::objects::{self, EndpointSlice};
use crate::kube::object::Key;

/// All that is kept of an EndpointSlice.
///
/// Those of unexposed Services are kept too: an annotation may come at any time, and the slices
/// are not sent again then.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    pub(super) key: Key,
    pub(super) service: Key,
    /// Sorted by name.
    ports: Box<[(Box<str>, u16)]>,
    /// Sorted by state.
    endpoints: Box<[Endpoint]>,
}

/// The backends of one port.
pub(super) struct Selection {
    pub(super) backends: Vec<SocketAddr>,
    /// Whether the limit left endpoints or slices unread.
    pub(super) is_partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Endpoint {
    address: IpAddr,
    state: State,
    /// A hash that tells the pod from the Service's others.
    pod: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Ready,
    /// It is terminating, but still serves.
    Terminating,
    /// It is no backend. If it is a replica of the proxy, it may still accept connections.
    Unready,
}

impl Slice {
    /// `None` if it belongs to no Service, or has no address or no TCP port.
    pub(crate) fn of(slice: &EndpointSlice) -> Option<Self> {
        let metadata = &slice.metadata;
        let service = metadata.labels.service_name.as_ref()?;
        let named = |port: &objects::Port| Some((port.name.as_str().into(), port.tcp_number()?));
        let mut ports: Vec<(Box<str>, u16)> = slice.ports.iter().filter_map(named).collect();
        ports.sort_by(|left, right| left.0.cmp(&right.0));
        ports.dedup_by(|left, right| left.0 == right.0);
        let mut endpoints: Box<[_]> = slice.endpoints.iter().filter_map(Endpoint::of).collect();
        endpoints.sort_by_key(|endpoint| (endpoint.state, endpoint.address));
        (!ports.is_empty() && !endpoints.is_empty()).then(|| Self {
            key: metadata.key(),
            service: Key::new(&metadata.namespace, service),
            ports: ports.into(),
            endpoints,
        })
    }

    /// The addresses of all its endpoints, ready or not.
    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.address.to_canonical())
    }

    /// The number of its ports and endpoints.
    pub(super) fn entries(&self) -> usize {
        self.ports.len() + self.endpoints.len()
    }

    /// The endpoints in `state`, each with its address for the port called `port_name`.
    fn candidates(
        &self,
        port_name: &str,
        state: State,
    ) -> Option<impl Iterator<Item = (SocketAddr, &Endpoint)>> {
        let found = self.ports.binary_search_by(|(name, _)| (**name).cmp(port_name)).ok()?;
        let (_, port) = self.ports[found];
        let first = self.endpoints.partition_point(|endpoint| endpoint.state < state);
        let endpoints = self.endpoints[first..].iter().take_while(move |it| it.state == state);
        Some(endpoints.map(move |endpoint| ((endpoint.address, port).into(), endpoint)))
    }
}

impl Endpoint {
    fn of(endpoint: &objects::Endpoint) -> Option<Self> {
        let objects::Conditions { ready, serving, terminating } = endpoint.conditions;
        // With publishNotReadyAddresses, a pod is ready while it isn't serving.
        let state = if ready != Some(false) {
            State::Ready
        } else if terminating == Some(true) && serving != Some(false) {
            State::Terminating
        } else {
            State::Unready
        };
        // The API gives no meaning to further addresses. A DNS name is never resolved.
        let address = endpoint.addresses.first()?.parse().ok()?;
        Some(Self { address, state, pod: endpoint.target_ref.as_ref().and_then(pod) })
    }
}

fn pod(target: &objects::Reference) -> Option<NonZeroU64> {
    let id = [&target.uid, &target.name].into_iter().find(|id| !id.is_empty())?;
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    NonZeroU64::new(hasher.finish()).filter(|_| target.kind == "Pod")
}

/// One address for each pod behind the port called `port_name`, sorted.
///
/// It looks at no more than `limit` slices, and takes no more than `limit` endpoints from them.
pub(super) fn select(
    slices: &[Slice],
    port_name: &str,
    prefers_ipv6: bool,
    limit: usize,
) -> Selection {
    let gather = |state| -> Vec<(SocketAddr, &Endpoint)> {
        let slices = slices.iter().take(limit);
        slices.filter_map(|it| it.candidates(port_name, state)).flatten().take(limit + 1).collect()
    };
    let mut candidates = gather(State::Ready);
    if candidates.is_empty() {
        candidates = gather(State::Terminating);
    }
    let is_partial = slices.len() > limit || candidates.len() > limit;
    candidates.truncate(limit);
    candidates.sort_by_key(|&(address, _)| (address.is_ipv6() != prefers_ipv6, address));
    let mut pods = HashSet::new();
    candidates.retain(|(_, endpoint)| endpoint.pod.is_none_or(|pod| pods.insert(pod)));
    let mut backends: Vec<SocketAddr> = candidates.iter().map(|&(address, _)| address).collect();
    backends.dedup();
    Selection { backends, is_partial }
}

//! An EndpointSlice, cut down to what is needed to choose backends.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU64;

use crate::kube::object::Key;
use crate::routes::objects::{self, EndpointSlice};

/// All that is kept of an EndpointSlice.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::routes) struct Slice {
    pub(in crate::routes) key: Key,
    pub(super) service: Key,
    /// Sorted by name.
    ports: Box<[NamedPort]>,
    /// Sorted by state.
    endpoints: Box<[Endpoint]>,
}

/// An endpoint on one port, which may become a backend.
pub(super) struct Candidate {
    pub(super) address: SocketAddr,
    pub(super) pod: Option<PodId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Ready,
    /// It is terminating, but still serves.
    Terminating,
    /// It is no backend. If it is a replica of the proxy, it may still accept connections.
    Unready,
}

/// A hash that tells a pod from the others of its Service.
pub(super) type PodId = NonZeroU64;

#[derive(Clone, Debug, PartialEq)]
struct NamedPort {
    name: Box<str>,
    number: u16,
}

#[derive(Clone, Debug, PartialEq)]
struct Endpoint {
    address: IpAddr,
    state: State,
    pod: Option<PodId>,
}

impl Slice {
    /// `None` if it belongs to no Service, or has no address or no TCP port.
    pub(in crate::routes) fn of(slice: &EndpointSlice) -> Option<Self> {
        let metadata = &slice.metadata;
        let service = metadata.labels.service_name.as_ref()?;
        let mut ports: Vec<NamedPort> = slice.ports.iter().filter_map(NamedPort::of).collect();
        ports.sort_by(|left, right| left.name.cmp(&right.name));
        ports.dedup_by(|left, right| left.name == right.name);
        let mut endpoints: Box<[_]> = slice.endpoints.iter().filter_map(Endpoint::of).collect();
        endpoints.sort_by_key(|endpoint| (endpoint.state, endpoint.address));
        if ports.is_empty() || endpoints.is_empty() {
            return None;
        }
        Some(Self {
            key: metadata.key(),
            service: Key::new(&metadata.namespace, service),
            ports: ports.into(),
            endpoints,
        })
    }

    /// The number of its ports and endpoints.
    pub(in crate::routes) fn entries(&self) -> usize {
        self.ports.len() + self.endpoints.len()
    }

    /// The addresses of all its endpoints, ready or not.
    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.address.to_canonical())
    }

    /// The endpoints in `state`, or `None` if the slice has no port called `port_name`.
    pub(super) fn candidates(
        &self,
        port_name: &str,
        state: State,
    ) -> Option<impl Iterator<Item = Candidate>> {
        let found = self.ports.binary_search_by(|port| (*port.name).cmp(port_name)).ok()?;
        let port = self.ports[found].number;
        let start = self.endpoints.partition_point(|endpoint| endpoint.state < state);
        let end = self.endpoints.partition_point(|endpoint| endpoint.state <= state);
        Some(self.endpoints[start..end].iter().map(move |endpoint| Candidate {
            address: SocketAddr::new(endpoint.address, port),
            pod: endpoint.pod,
        }))
    }
}

impl NamedPort {
    fn of(port: &objects::Port) -> Option<Self> {
        Some(Self { name: port.name.as_str().into(), number: port.tcp_number()? })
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
        Some(Self { address, state, pod: endpoint.target_ref.as_ref().and_then(pod_id) })
    }
}

fn pod_id(target: &objects::Reference) -> Option<PodId> {
    let id = if target.uid.is_empty() { &target.name } else { &target.uid };
    if target.kind != "Pod" || id.is_empty() {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    NonZeroU64::new(hasher.finish())
}

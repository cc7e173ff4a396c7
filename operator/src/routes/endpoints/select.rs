//! Chooses the backends of one port among the endpoints of its Service.

use std::collections::HashSet;
use std::net::SocketAddr;

use seedgate_core::config::BackendGroup;

use super::slice::{Candidate, Hint, Slice, State, Zone};

/// The backends of one port.
pub(in crate::routes) struct Selection {
    /// Its addresses are sorted, with those of the preferred family first.
    pub(in crate::routes) group: BackendGroup,
    /// Whether the limit left endpoints or slices unread.
    pub(in crate::routes) is_partial: bool,
}

/// Takes the ready endpoints, or the terminating ones if none is ready.
pub(super) fn select(
    slices: &[Slice],
    port_name: &str,
    prefers_ipv6: bool,
    zone: Option<Zone>,
    limit: usize,
) -> Selection {
    // One more than the limit is gathered, to learn whether any is left out.
    let gather = |state| -> Vec<Candidate> {
        let slices = slices.iter().take(limit);
        let candidates = slices.filter_map(|slice| slice.candidates(port_name, state, zone));
        candidates.flatten().take(limit + 1).collect()
    };
    let mut candidates = gather(State::Ready);
    if candidates.is_empty() {
        candidates = gather(State::Terminating);
    }
    let is_partial = slices.len() > limit || candidates.len() > limit;
    candidates.truncate(limit);

    // A pod with two addresses counts once, by the one that is sorted first.
    candidates.sort_by_key(|it| (it.address.is_ipv6() != prefers_ipv6, it.address));
    let mut seen_pods = HashSet::new();
    candidates.retain(|candidate| candidate.pod.is_none_or(|pod| seen_pods.insert(pod)));
    candidates.dedup_by_key(|candidate| candidate.address);

    let mut group = BackendGroup::new(candidates.iter().map(|it| it.address).collect());
    group.preferred = preferred(&candidates);
    Selection { group, is_partial }
}

/// As kube-proxy does, this ignores the hints unless every endpoint has some.
fn preferred(candidates: &[Candidate]) -> Box<[SocketAddr]> {
    let any_has = |hint| candidates.iter().any(|candidate| candidate.hint == hint);
    if any_has(Hint::None) || !any_has(Hint::OtherZones) {
        return Box::default();
    }
    let own_zone = candidates.iter().filter(|candidate| candidate.hint == Hint::ThisZone);
    let mut addresses: Box<[_]> = own_zone.map(|candidate| candidate.address).collect();
    addresses.sort();
    addresses
}

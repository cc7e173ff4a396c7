//! Chooses the backends of one port among the endpoints of its Service.

use std::collections::HashSet;
use std::net::SocketAddr;

use super::slice::{Candidate, Slice, State};

/// The backends of one port.
pub(in crate::routes) struct Selection {
    /// Sorted, with those of the preferred family first.
    pub(in crate::routes) addresses: Vec<SocketAddr>,
    /// Whether the limit left endpoints or slices unread.
    pub(in crate::routes) is_partial: bool,
}

/// Takes the ready endpoints, or the terminating ones if none is ready.
pub(super) fn select(
    slices: &[Slice],
    port_name: &str,
    prefers_ipv6: bool,
    limit: usize,
) -> Selection {
    // One more than the limit is gathered, to learn whether any is left out.
    let gather = |state| -> Vec<Candidate> {
        let slices = slices.iter().take(limit);
        let candidates = slices.filter_map(|slice| slice.candidates(port_name, state));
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
    let mut addresses = Vec::with_capacity(candidates.len());
    for Candidate { address, pod } in candidates {
        let is_new_pod = pod.is_none_or(|pod| seen_pods.insert(pod));
        if is_new_pod {
            addresses.push(address);
        }
    }
    addresses.dedup();
    addresses.shrink_to_fit();
    Selection { addresses, is_partial }
}

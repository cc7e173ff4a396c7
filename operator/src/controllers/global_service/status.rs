//! Decides what a `GlobalService` publishes for each member, and whether it is ready.
//!
//! The status is the record of what is published, so that this outlasts a restart of the operator.

use kube::ResourceExt;

use super::member::MemberState;
use crate::api::{GlobalService, MemberStatus, Reason, RemoteCluster, ServiceRef};
use crate::controllers::access::AddressFilter;
use crate::kube::conditions::{Cause, ConditionStatus};
use crate::kube::owned::uid;

/// The next status of one member. `state` is `None` while nothing is known of its Service.
pub(super) fn of_member(
    service: &GlobalService,
    cluster: &RemoteCluster,
    state: Option<MemberState>,
    filter: &AddressFilter,
) -> MemberStatus {
    let ServiceRef { namespace, name } = &service.spec.service;
    let empty = MemberStatus {
        name: cluster.name_any(),
        reason: Reason::Pending.to_string(),
        source: format!("{}/{namespace}/{name}", uid(cluster)),
        ..MemberStatus::default()
    };
    let is_published = |number: &u16| service.spec.ports.iter().any(|port| port.port == *number);

    let mut stored = service.status.iter().flat_map(|status| &status.members);
    let mut last = stored.find(|member| member.source == empty.source).unwrap_or(&empty).clone();
    last.addresses.retain(|address| address.parse().is_ok_and(|ip| filter.allows(ip)));
    last.ports.retain(is_published);

    match state {
        None => last,
        Some(MemberState::Unknown(cause)) => not_ready(last, cause),
        Some(MemberState::NotServing(cause)) => not_ready(empty, cause),
        Some(MemberState::Serving { addresses, mut ports }) => {
            ports.retain(is_published);
            ports.sort_unstable();
            ports.dedup();
            if ports.is_empty() {
                let message = "the Service has none of the ports, over TCP";
                return not_ready(empty, Cause::new(Reason::NoPort, message));
            }
            MemberStatus {
                ready: true,
                reason: Reason::Serving.to_string(),
                addresses: addresses.iter().map(ToString::to_string).collect(),
                ports,
                ..empty
            }
        }
    }
}

pub(super) fn readiness(members: &[MemberStatus]) -> ConditionStatus {
    if members.is_empty() {
        return ConditionStatus::no(Reason::NoMembers, "no RemoteCluster matches");
    }
    let ready = members.iter().filter(|member| member.ready).count();
    let message = format!("{ready} of {} ready", members.len());
    if members.iter().all(|member| member.addresses.is_empty()) {
        ConditionStatus::no(Reason::NoEndpoints, message)
    } else if ready < members.len() {
        ConditionStatus::yes(Reason::Degraded, message)
    } else {
        ConditionStatus::yes(Reason::Serving, message)
    }
}

pub(super) fn not_ready(member: MemberStatus, Cause { reason, message }: Cause) -> MemberStatus {
    MemberStatus { ready: false, reason: reason.to_string(), message, ..member }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The status of the cluster with this UID, where the one with the UID 1 has been serving.
    fn member(uid: &str, state: Option<MemberState>) -> MemberStatus {
        let last = json!({
            "name": "east",
            "ready": true,
            "reason": "Serving",
            "addresses": ["192.0.2.1", "198.51.100.1"],
            "ports": [80, 81],
            "source": "1/ns/shop",
        });
        let spec = json!({
            "clusterSelector": {},
            "service": { "namespace": "ns", "name": "shop" },
            "ports": [{ "port": 80 }, { "port": 443 }],
        });
        let service = json!({ "metadata": {}, "spec": spec, "status": { "members": [last] } });
        let service = serde_json::from_value(service).unwrap();
        let cluster = json!({ "metadata": { "name": "east", "uid": uid }, "spec": {} });
        let cluster = serde_json::from_value(cluster).unwrap();
        of_member(
            &service,
            &cluster,
            state,
            &AddressFilter::new("198.51.100.0/24".parse().unwrap()),
        )
    }

    fn serving(ports: &[u16]) -> Option<MemberState> {
        Some(MemberState::Serving { addresses: vec![[192, 0, 2, 2].into()], ports: ports.into() })
    }

    fn failed(reason: Reason) -> Option<MemberState> {
        Some(MemberState::failed(Cause::new(reason, "")))
    }

    #[test]
    fn a_member_that_cannot_be_read_keeps_what_is_still_allowed_and_published() {
        for (state, ready) in [(None, true), (failed(Reason::Unreachable), false)] {
            let member = member("1", state);
            assert_eq!(member.ready, ready);
            assert_eq!(member.addresses, ["192.0.2.1"]);
            assert_eq!(member.ports, [80]);
        }
    }

    #[test]
    fn nothing_stays_of_a_denied_member_or_of_an_earlier_cluster_of_the_same_name() {
        for (member, reason) in [
            (member("1", failed(Reason::AddressDenied)), "AddressDenied"),
            (member("1", serving(&[22])), "NoPort"),
            (member("2", None), "Pending"),
        ] {
            assert_eq!(member.reason, reason);
            assert_eq!(member.addresses, [""; 0]);
        }
    }

    #[test]
    fn the_service_is_ready_while_any_member_has_an_address() {
        let up = member("1", serving(&[443, 22, 80, 443]));
        assert_eq!(up.ports, [80, 443]);
        let unknown = member("1", failed(Reason::Unreachable));
        let down = member("1", failed(Reason::AddressDenied));

        assert_eq!(readiness(&[up]), ConditionStatus::yes(Reason::Serving, "1 of 1 ready"));
        let degraded = ConditionStatus::yes(Reason::Degraded, "0 of 2 ready");
        assert_eq!(readiness(&[unknown, down.clone()]), degraded);
        assert_eq!(readiness(&[down]), ConditionStatus::no(Reason::NoEndpoints, "0 of 1 ready"));
    }
}

//! Decides what a `GlobalService` publishes for a member behind a tunnel.
//!
//! Each port leads to one of the member's named services, on the hub's pods that hold its tunnel.

use kube::ResourceExt;

use super::status::not_ready;
use super::{Member, port_name};
use crate::api::{GlobalService, MemberStatus, Reason, RemoteCluster};
use crate::controllers::hub::Tunnel;
use crate::controllers::publish::EndpointGroup;
use crate::kube::conditions::Cause;
use crate::kube::owned::uid;

pub(super) fn member(
    service: &GlobalService,
    cluster: &RemoteCluster,
    tunnel: Result<Tunnel, Cause>,
) -> Member {
    let mut status = MemberStatus {
        name: cluster.name_any(),
        // This differs from any source of a kubeconfig, so a hub never passes for a load balancer.
        source: uid(cluster).into(),
        ..MemberStatus::default()
    };
    let mut group =
        EndpointGroup { name: cluster.name_any(), ports: Vec::new(), endpoints: Vec::new() };
    let found = named_services(service, cluster).and_then(|names| {
        let tunnel = tunnel?;
        Ok((listed_ports(&tunnel, names)?, tunnel))
    });
    let (ports, tunnel) = match found {
        Ok(found) => found,
        Err(cause) => return Member { status: not_ready(status, cause), group },
    };

    status.ready = true;
    status.reason = Reason::Serving.to_string();
    status.addresses = tunnel.endpoints().iter().flat_map(|it| it.addresses.clone()).collect();
    status.ports = ports.iter().map(|&(number, _)| number).collect();
    group.ports = ports.iter().map(|&(number, on_hub)| (port_name(number), on_hub)).collect();
    group.endpoints = tunnel.endpoints().into();
    Member { status, group }
}

/// Each of the ports for which the cluster has a named service, with its name.
fn named_services<'a>(
    service: &'a GlobalService,
    cluster: &RemoteCluster,
) -> Result<Vec<(u16, &'a str)>, Cause> {
    let default_name = &service.spec.service.name;
    let ports = service.spec.ports.iter();
    let mut wanted: Vec<_> = ports
        .map(|port| (port.port, port.tunnel_service.as_ref().unwrap_or(default_name).as_str()))
        .collect();
    let (first_port, first_name) = wanted.first().copied().unwrap_or_default();
    wanted.retain(|&(port, name)| {
        cluster.named_services().iter().any(|named| named.name == name && named.port == port)
    });
    if wanted.is_empty() {
        let message = format!(
            "it is behind a tunnel: add {{name: {first_name}, port: {first_port}}} to its \
             spec.tunnel.services"
        );
        return Err(Cause::new(Reason::NoKubeconfig, message));
    }
    Ok(wanted)
}

/// The ports whose service an agent lists, each with its port on the hub. It fails if there is none.
fn listed_ports(tunnel: &Tunnel, names: Vec<(u16, &str)>) -> Result<Vec<(u16, u16)>, Cause> {
    let mut ports = Vec::new();
    let mut failure = None;
    for (number, name) in names {
        match tunnel.listed_service(name) {
            Ok(on_hub) => ports.push((number, on_hub)),
            Err(cause) => failure = Some(cause),
        }
    }
    ports.sort_unstable();
    match failure {
        Some(cause) if ports.is_empty() => Err(cause),
        _ => Ok(ports),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::publish::ready_endpoint;

    /// A member with `shop` on port 80, which its agents list, and `other` on port 81.
    fn member_for(ports: Value, hubs: &[&str]) -> Member {
        let shop = json!({ "namespace": "ns", "name": "shop" });
        let spec = json!({ "clusterSelector": {}, "service": shop, "ports": ports });
        let service = serde_json::from_value(json!({ "metadata": {}, "spec": spec })).unwrap();
        let named = json!([{ "name": "shop", "port": 80 }, { "name": "other", "port": 81 }]);
        let cluster = json!({ "metadata": {}, "spec": { "tunnel": { "services": named } } });
        let endpoints = hubs.iter().map(|ip| ready_endpoint(ip.parse().unwrap())).collect();
        member(&service, &serde_json::from_value(cluster).unwrap(), Ok(Tunnel::held_by(endpoints)))
    }

    #[test]
    fn only_a_listed_service_of_the_right_name_and_port_is_published() {
        let ports =
            json!([{ "port": 443 }, { "port": 80 }, { "port": 81, "tunnelService": "other" }]);
        let Member { status, group } = member_for(ports, &["10.0.0.1"]);
        assert!(status.ready);
        assert_eq!(status.ports, [80]);
        assert_eq!(status.addresses, ["10.0.0.1"]);
        assert_eq!(group.ports, [("tcp-80".into(), 10_001)]);
    }

    #[test]
    fn a_member_without_a_way_to_the_service_says_why() {
        for (port, hubs, reason) in [
            (json!({ "port": 443 }), &["10.0.0.1"][..], "NoKubeconfig"),
            (json!({ "port": 81, "tunnelService": "other" }), &["10.0.0.1"], "NotListed"),
            (json!({ "port": 80 }), &[], "NoAgent"),
        ] {
            let Member { status, group } = member_for(json!([port]), hubs);
            assert_eq!(status.reason, reason);
            assert!(!status.ready && group.endpoints.is_empty());
        }
    }
}

use super::*;
use crate::api::TunnelStatus;

fn status_with(addresses: &[&str]) -> RemoteClusterStatus {
    RemoteClusterStatus {
        version: Some("v1".into()),
        addresses: addresses.iter().map(ToString::to_string).collect(),
        ..RemoteClusterStatus::default()
    }
}

fn tunnel_status() -> TunnelStatus {
    TunnelStatus {
        proxy: "seed/door".into(),
        hub: "hub.test:6443".into(),
        server_name: "hub.test".into(),
        image: "image".into(),
        port: 10_000,
        agents: 2,
        certificate_expires: None,
        agent_name: Some("agents".into()),
        agent_version: Some("1.0.0".into()),
        services: Vec::new(),
    }
}

fn after_failed_probe(reason: Reason, status: &mut RemoteClusterStatus) -> Backends {
    let filter = AddressFilter::new("198.51.100.0/24".parse().unwrap());
    Backends::from_probe(ProbeResult::failed(Cause::new(reason, "")), &filter, status)
}

#[test]
fn a_failed_probe_keeps_the_last_addresses_that_are_still_allowed() {
    let mut status = status_with(&["192.0.2.1:6443", "198.51.100.1:6443"]);
    let backends = after_failed_probe(Reason::SecretNotFound, &mut status);
    assert_eq!(backends.addresses(), ["192.0.2.1:6443"]);
    assert_eq!(backends.readiness, ConditionStatus::no(Reason::SecretNotFound, ""));
    assert_eq!(status.version.unwrap(), "v1");
}

#[test]
fn a_denied_address_withdraws_the_last_ones() {
    let mut status = status_with(&["192.0.2.1:6443"]);
    assert_eq!(after_failed_probe(Reason::AddressDenied, &mut status).addresses(), [""; 0]);
}

#[test]
fn a_cluster_that_leaves_its_tunnel_does_not_keep_the_hubs_addresses() {
    let mut status = status_with(&["192.0.2.1:10000"]);
    status.tunnel = Some(tunnel_status());
    assert_eq!(after_failed_probe(Reason::Unreachable, &mut status).addresses(), [""; 0]);
    assert_eq!(status.tunnel, None);
}

#[test]
fn a_tunnel_is_ready_while_a_hub_holds_it_and_keeps_its_port_without_a_hub() {
    let mut status = RemoteClusterStatus { tunnel: Some(tunnel_status()), ..status_with(&[]) };
    let tunnel = |endpoints| Ok(Tunnel::held_by(endpoints));
    let waiting = Backends::from_tunnel(&tunnel(Vec::new()), "", &mut status).readiness;
    assert!(matches!(waiting, ConditionStatus::False(Cause { reason: Reason::NoAgent, .. })));
    assert_eq!(status.version.as_deref(), Some("v1"));
    assert_eq!(status.tunnel.as_ref().unwrap().agent_version.as_deref(), Some("1.0.0"));

    let hub = ready_endpoint("2001:db8::1".parse().unwrap());
    let connected = Backends::from_tunnel(&tunnel(vec![hub]), "", &mut status);
    assert!(matches!(connected.readiness, ConditionStatus::True(_)));
    assert_eq!(connected.addresses(), ["[2001:db8::1]:10000"]);

    status.tunnel = Some(tunnel_status());
    let without_hub = Backends::from_tunnel(&Err(Cause::new(Reason::NoHub, "")), "", &mut status);
    assert_eq!(without_hub.addresses(), [""; 0]);
    assert_eq!(status.tunnel, Some(TunnelStatus { agents: 0, ..tunnel_status() }));
}

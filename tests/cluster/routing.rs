//! Which Services are reachable, and which of their endpoints answer.

use seedgate_harness::net;
use seedgate_harness::traffic::assert_resets;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::json;

use crate::support::*;
use crate::zones;

#[test]
fn routes_follow_services_and_their_endpoints() {
    net::isolated(async {
        let cluster = Cluster::start().await;
        let proxy = Replica::ready(&cluster.kubeconfig(), "").await;
        each_way_reaches_both_endpoints_only_while_annotated(&cluster, &proxy).await;
        readiness_decides_and_terminating_pods_are_the_last_resort(&cluster, &proxy).await;
        the_oldest_service_holds_a_name_until_it_goes(&cluster, &proxy).await;
        drop(proxy);
        only_the_named_namespaces_are_served_and_roles_are_enough(&cluster).await;
        a_port_that_is_renumbered_keeps_its_connections(&cluster).await;
        zones::a_replica_finds_its_zone_and_prefers_it_while_all_stay_reachable(&cluster).await;
    });
}

async fn each_way_reaches_both_endpoints_only_while_annotated(cluster: &Cluster, proxy: &Replica) {
    let backends =
        [echo_backend("one").await, echo_backend_at(net::LOCAL_V6.parse().unwrap(), "two").await];
    let ways = [Way::Port(30_001), Way::Sni("web.example.com"), Way::Tunnel("a/web")];
    let mapping = (MAPPING, r#"{"secure": "web.example.com"}"#);
    cluster.put(service("a/web", Some(30_001), &[mapping])).await;
    for backend in backends {
        cluster.put(slice("a/web", backend)).await;
    }
    // The watches keep their order, so the proxy knows of `web` once it serves this one.
    cluster.put(by_port("a/marker", 30_002)).await;
    cluster.put(slice("a/marker", backends[0])).await;
    proxy.reaches(Way::Port(30_002), "one").await;

    for (word, way) in ["NodePort", "SNI", "Tunneling"].into_iter().zip(ways) {
        for way in ways {
            assert_eq!(proxy.answer(way).await, None, "{way:?} without an annotation");
        }
        cluster.put(service("a/web", Some(30_001), &[mapping, (EXPOSE, word)])).await;
        proxy.reaches_all(way, &["one", "two"]).await;
        let mut open = 0;
        for way in ways {
            open += proxy.answer(way).await.iter().count();
        }
        assert_eq!(open, 1, "{word} opens no other way");
        cluster.put(service("a/web", Some(30_001), &[mapping])).await;
        proxy.loses(way).await;
    }
    cluster.delete("Service", "a/marker").await;
    proxy.loses(Way::Port(30_002)).await;
}

async fn readiness_decides_and_terminating_pods_are_the_last_resort(
    cluster: &Cluster,
    proxy: &Replica,
) {
    let way = Way::Port(30_003);
    let old = echo_backend("old").await;
    let new = echo_backend("new").await;
    let set = async |backend, ready: bool, serving: bool, terminating: bool| {
        let mut slice = slice("a/rollout", backend);
        slice["endpoints"][0]["conditions"] =
            json!({ "ready": ready, "serving": serving, "terminating": terminating });
        cluster.put(slice).await;
    };
    cluster.put(by_port("a/rollout", 30_003)).await;
    set(new, false, false, false).await;
    set(old, false, true, true).await;
    let mut connection = proxy.reaches(way, "old").await;

    // As under publishNotReadyAddresses, where the pod needs traffic to become ready.
    set(new, true, false, false).await;
    proxy.reaches(way, "new").await;
    for _ in 0..20 {
        assert_eq!(proxy.answer(way).await.as_deref(), Some("new"));
    }

    for backend in [old, new] {
        cluster.delete("EndpointSlice", &format!("a/rollout-{}", backend.port())).await;
    }
    proxy.loses(way).await;
    // The listener stays.
    assert_resets((proxy.address, 30_003)).await;
    connection.echoes().await;
}

async fn the_oldest_service_holds_a_name_until_it_goes(cluster: &Cluster, proxy: &Replica) {
    let way = Way::Sni("shared.example.com");
    cluster.put(by_name("z/older", "shared.example.com")).await;
    cluster.until_older("z/older").await;
    cluster.put(every_way("b/younger", "Shared.Example.com.", 30_004, &[])).await;
    cluster.put(slice("b/younger", echo_backend("younger").await)).await;
    proxy.reaches(Way::Port(30_004), "younger").await;
    assert_eq!(proxy.answer(way).await, None, "the older holds it without endpoints");
    assert!(cluster.warns("b/younger", "HostNameTaken").await.contains("z/older"));

    cluster.put(slice("z/older", echo_backend("older").await)).await;
    proxy.reaches(way, "older").await;
    cluster.delete("Service", "z/older").await;
    proxy.reaches(way, "younger").await;
}

async fn only_the_named_namespaces_are_served_and_roles_are_enough(cluster: &Cluster) {
    let read = [
        rule("", "services", "list watch"),
        rule("discovery.k8s.io", "endpointslices", "list watch"),
    ];
    for (namespace, port) in [("m", 30_005), ("n", 30_006)] {
        cluster.grant("reader", namespace, &read).await;
        cluster.put(by_port(&format!("{namespace}/web"), port)).await;
        cluster.put(slice(&format!("{namespace}/web"), echo_backend(namespace).await)).await;
    }
    let proxy = Replica::start(2, &login(cluster, "reader"), "--namespace m --namespace n");
    proxy.reaches(Way::Port(30_005), "m").await;
    proxy.reaches(Way::Port(30_006), "n").await;
    assert_eq!(proxy.answer(Way::Port(30_004)).await, None);
}

async fn a_port_that_is_renumbered_keeps_its_connections(cluster: &Cluster) {
    let proxy = Replica::ready(&cluster.kubeconfig(), "--revoke-after=0s").await;
    let mut connections = Vec::new();
    for (id, node_port) in [("r/renumbered", 30_010), ("r/deleted", 30_011)] {
        cluster.put(by_port(id, node_port)).await;
        cluster.put(slice(id, echo_backend(id).await)).await;
        connections.push(proxy.reaches(Way::Port(node_port), id).await);
    }
    let renumber = json!([{ "op": "replace", "path": "/spec/ports/0/port", "value": 8443 }]);
    cluster.patch("Service", "r/renumbered", renumber).await;
    cluster.delete("Service", "r/deleted").await;

    // The later change has cost a connection by then, so the earlier one would have too.
    proxy.process.until_output("revoked").await;
    connections[0].echoes().await;
}

//! Seedgate takes over from Kubermatic's nodeport-proxy, with its arguments and its RBAC.

use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};

use crate::support::*;

const ENVOY_MANAGER: &str = "-listen-address=:8001 -envoy-node-name=kube -envoy-admin-port=9001 \
    -envoy-stats-port=8002 -envoy-sni-port=6443 -envoy-tunneling-port=8088";
const LB_UPDATER: &str = "-lb-namespace=kubermatic -lb-name=nodeport-proxy \
    -envoy-sni-port=6443 -envoy-tunneling-port=8088";

const NAMESPACED_KEY: &str = "nodeport-proxy.k8s.io/expose-namespaced";

const LEFT_BY_STOCK: &[(&str, u16)] = &[
    ("a-newest-30001", 30_001),
    ("a-older-443-30002", 30_002),
    ("a-oldest", 30_003),
    ("tunneling-listener", 8088),
    ("healthz", 8002),
    ("sni-listener", 6443),
];

fn reading() -> Vec<Value> {
    let verbs = "get list watch";
    vec![rule("", "services", verbs), rule("discovery.k8s.io", "endpointslices", verbs)]
}

fn updating(name: &str) -> Value {
    let mut rule = rule("", "services", "update");
    rule["resourceNames"] = json!([name]);
    rule
}

#[test]
fn it_replaces_stock_in_a_seed_and_in_one_clusters_namespace() {
    net::isolated(async {
        let cluster = Cluster::start().await;
        stocks_arguments_and_rbac_are_enough_for_a_seed(&cluster).await;
        let no_finalizers = json!({ "metadata": { "finalizers": null } });
        cluster.patch("Service", LB, no_finalizers).await;
        cluster.clear().await;
        the_per_cluster_variant_runs_with_stocks_flags_and_one_role(&cluster).await;
    });
}

async fn stocks_arguments_and_rbac_are_enough_for_a_seed(cluster: &Cluster) {
    cluster.grant("stock", "", &reading()).await;
    cluster.grant("stock", "kubermatic", &[updating("nodeport-proxy")]).await;
    for (name, port) in [("newest", 30_001), ("older", 30_002), ("oldest", 30_003)] {
        cluster.put(by_port(&format!("a/{name}"), port)).await;
    }
    cluster.put(slice("a/oldest", echo_backend("oldest").await)).await;
    for id in ["a/typo", "b/typo"] {
        cluster.put(service(id, None, &[(EXPOSE, "Tunnelling")])).await;
    }
    let mut lb = balancer(LB, LEFT_BY_STOCK);
    lb["metadata"]["annotations"] = json!({ "cloud.example.com/type": "nlb" });
    lb["metadata"]["finalizers"] = json!(["cloud.example.com/cleanup"]);
    lb["spec"]["trafficDistribution"] = "PreferClose".into();
    lb["spec"]["loadBalancerSourceRanges"] = json!(["192.0.2.0/24"]);
    lb["spec"]["ports"][0]["appProtocol"] = "https".into();
    cluster.put(lb).await;
    let before = cluster.get("Service", LB).await;

    let manager = Replica::ready(&login(cluster, "stock"), ENVOY_MANAGER).await;
    manager.reaches(Way::Port(30_003), "oldest").await;
    let updater = Replica::start(2, &login(cluster, "stock"), LB_UPDATER);
    the_first_write_is_the_first_change(cluster, &updater).await;
    only_a_services_own_entry_changes(cluster).await;
    edits_by_hand_are_put_back(cluster).await;

    let lasting = |mut service: Value| {
        service["spec"]["ports"].as_array_mut().unwrap().retain(|it| it["port"] != 8088);
        for changing in ["resourceVersion", "managedFields"] {
            service["metadata"][changing].take();
        }
        service
    };
    assert_eq!(lasting(cluster.get("Service", LB).await), lasting(before));
    let log = updater.process.stderr();
    for once in ["Leases are forbidden", "Events are forbidden"] {
        assert_eq!(log.matches(once).count(), 1, "{once}");
    }
    assert!(writes(cluster, "stock", "services").iter().all(|write| write.verb == "update"));
}

async fn the_first_write_is_the_first_change(cluster: &Cluster, updater: &Replica) {
    // Its Events are tried side by side with its first look at the ports.
    let tried = async || writes(cluster, "stock", "events").len() == 4;
    wait::until("both processes have tried both Events", tried).await;
    updater.process.until_output("ports are in step").await;
    assert_eq!(writes(cluster, "stock", "services"), []);

    cluster.put(by_port("b/added", 30_004)).await;
    cluster.publishes(LB, &[6443, 8002, 8088, 30_001, 30_002, 30_003, 30_004]).await;
    assert_eq!(writes(cluster, "stock", "services").len(), 1);
}

async fn only_a_services_own_entry_changes(cluster: &Cluster) {
    let mut others = cluster.entries(LB).await;
    let added = others.remove(&30_004).unwrap();
    assert_eq!((&added["name"], &added["targetPort"]), (&json!("b-added-30004"), &json!(30_004)));
    let with = async |port: u64| {
        let ports: Vec<u64> = others.keys().copied().chain([port]).collect();
        let mut entries = cluster.publishes(LB, &ports).await;
        let own = entries.remove(&port).unwrap();
        assert_eq!(entries, others);
        own["name"].as_str().unwrap().to_owned()
    };

    cluster.put(by_port("b/added", 30_005)).await;
    assert_eq!(with(30_005).await, "b-added-30005");
    cluster.delete("Service", "b/added").await;
    let longest = format!("{0}/{0}", "x".repeat(63));
    cluster.put(by_port(&longest, 30_006)).await;
    assert!(with(30_006).await.ends_with("-30006"));
    cluster.put(service(&longest, Some(30_006), &[])).await;
    assert_eq!(cluster.publishes(LB, &Vec::from_iter(others.keys().copied())).await, others);
}

async fn edits_by_hand_are_put_back(cluster: &Cluster) {
    let mut before = cluster.entries(LB).await;
    let edits = json!([
        { "op": "replace", "path": "/spec/ports/0/targetPort", "value": 1 },
        { "op": "replace", "path": "/spec/ports/1/port", "value": 2 },
        { "op": "remove", "path": "/spec/ports/3" },
        { "op": "add", "path": "/spec/ports/-", "value": { "name": "stray", "port": 3 } },
    ]);
    cluster.patch("Service", LB, edits).await;
    let mut after = cluster.publishes(LB, &Vec::from_iter(before.keys().copied())).await;
    // The removed entry's nodePort went with it.
    for entries in [&mut before, &mut after] {
        entries.get_mut(&8088).unwrap()["nodePort"].take();
    }
    assert_eq!(after, before);
}

async fn the_per_cluster_variant_runs_with_stocks_flags_and_one_role(cluster: &Cluster) {
    let lb = "cluster-abc/front-loadbalancer";
    let rules = [reading(), vec![updating("front-loadbalancer")]].concat();
    cluster.grant("confined", "cluster-abc", &rules).await;
    cluster.put(balancer(lb, &[("secure", 443)])).await;
    let backend = echo_backend("apiserver").await;
    for (id, port, key) in [
        ("cluster-abc/apiserver-external", 30_001, NAMESPACED_KEY),
        ("cluster-abc/for-the-seed", 30_002, EXPOSE),
        ("cluster-xyz/apiserver-external", 30_003, NAMESPACED_KEY),
    ] {
        cluster.put(service(id, Some(port), &[(key, "true")])).await;
        cluster.put(slice(id, backend)).await;
    }

    let key = format!("-expose-annotation-key={NAMESPACED_KEY}");
    let manager = format!(
        "-listen-address=:8001 -envoy-node-name=pod -envoy-admin-port=9001 \
             -envoy-stats-port=8002 {key} -namespace=cluster-abc"
    );
    let updater =
        format!("-lb-namespace=cluster-abc -lb-name=front-loadbalancer {key} -namespaced=true");
    let kubeconfig = login(cluster, "confined");
    let proxies =
        [(1, manager), (2, updater)].map(|(n, flags)| Replica::start(n, &kubeconfig, &flags));
    for proxy in &proxies {
        proxy.reaches(Way::Port(30_001), "apiserver").await;
        for foreign in [30_002, 30_003] {
            assert_eq!(proxy.answer(Way::Port(foreign)).await, None);
        }
    }
    let entries = cluster.publishes(lb, &[8002, 30_001]).await;
    assert_eq!(entries[&30_001]["name"], "cluster-abc-apiserver-external-30001");
    drop(proxies);

    // With no namespace in its flags, it takes that of its own account.
    let namespace = "cluster-abc".into();
    let own = cluster
        .save(&seedgate_kube_harness::cluster::Access { namespace, ..cluster.user("confined") });
    let _proxy = Replica::start(3, &own, "--namespaced --lb-name front-loadbalancer");
    cluster.publishes(lb, &[8002, 30_002]).await;
}

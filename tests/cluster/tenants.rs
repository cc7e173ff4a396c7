//! What one tenant's Services can do to another's.

use std::net::SocketAddr;

use seedgate_harness::{net, process};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};

use crate::support::*;

const RULES: &str = "cluster-{id}={id}.seed.test, system=hub.seed.test";

#[test]
fn one_tenants_services_cannot_harm_another() {
    net::isolated(async {
        let cluster = Cluster::start().await;
        a_namespace_claims_only_the_names_that_a_rule_gives_it(&cluster).await;
        cluster.clear().await;
        a_backend_that_leads_back_to_the_proxy_is_never_dialled(&cluster).await;
        cluster.clear().await;
        a_service_with_22000_names_keeps_1024_and_large_services_are_listed_in_parts(&cluster)
            .await;
    });
}

async fn a_namespace_claims_only_the_names_that_a_rule_gives_it(cluster: &Cluster) {
    let older = "cluster-old/api";
    let newer = "cluster-new/api";
    cluster.put(by_name(older, "old.seed.test")).await;
    cluster.put(slice(older, echo_backend("old").await)).await;
    cluster.until_older(older).await;
    cluster.put(by_name(newer, "new.seed.test")).await;
    cluster.put(slice(newer, echo_backend("new").await)).await;

    let mut command = seedgate("serve --bind 10.250.0.101 --revoke-after 0s");
    command.env("KUBECONFIG", cluster.kubeconfig()).env("SEEDGATE_NAMESPACE_HOSTS", RULES);
    let process = process::Process::start(&mut command);
    let guarded = Replica { process, address: [10, 250, 0, 101].into() };
    let unguarded = Replica::start(2, &cluster.kubeconfig(), "");
    let mut connection = guarded.reaches(Way::Sni("new.seed.test"), "new").await;
    unguarded.reaches(Way::Sni("new.seed.test"), "new").await;

    let names = json!(["NEW.seed.test.", "*.seed.test", "*.old.seed.test"]);
    cluster.put(with_names(older, names)).await;
    unguarded.reaches(Way::Sni("new.seed.test"), "old").await;
    guarded.reaches(Way::Sni("a.old.seed.test"), "old").await;
    assert_eq!(guarded.answer(Way::Sni("new.seed.test")).await.unwrap(), "new");
    assert_eq!(guarded.answer(Way::Sni("free.seed.test")).await, None);
    connection.echoes().await;

    let message = cluster.warns(older, "HostNameNotAllowed").await;
    assert!(message.contains(r#"may not claim "new.seed.test", "*.seed.test""#), "{message}");
    let refused =
        r#"seedgate_route_problems{subject="cluster-old/api",reason="HostNameNotAllowed"}"#;
    guarded.until_metric(refused, 1..=1).await;
    assert_eq!(guarded.metric("seedgate_route_problems").await, 1);

    let mut preflight = seedgate("routes -o json --namespace-hosts");
    preflight.arg(RULES).env("KUBECONFIG", cluster.kubeconfig());
    let report = process::output(&mut preflight, b"").await.stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let problem = json!({ "subject": older, "reason": "HostNameNotAllowed", "message": message });
    assert_eq!(report["problems"], json!([problem]));
}

async fn a_service_with_22000_names_keeps_1024_and_large_services_are_listed_in_parts(
    cluster: &Cluster,
) {
    // Together they are longer than one page of a list may be.
    for service in 0..40 {
        let names = (0..22_000).map(|name| format!("{service:02}-{name:05}"));
        cluster.put(with_names(&format!("large/s{service}"), names.collect())).await;
    }
    cluster.put(slice("large/s7", echo_backend("large").await)).await;
    let replica = Replica::ready(&cluster.kubeconfig(), "").await;
    assert_eq!(replica.metric("seedgate_routes").await, 40);
    assert_eq!(replica.answer(Way::Sni("07-01023")).await.unwrap(), "large");
    assert_eq!(replica.answer(Way::Sni("07-01024")).await, None);
    let message = cluster.warns("large/s7", "TooManyHostNames").await;
    assert!(message.contains("1024 host names, so 07-01024 and"), "{message}");
    replica.until_metric(r#"seedgate_route_problems{reason="TooManyHostNames"}"#, 40..=40).await;

    cluster.put(by_name("neighbour/api", "07-01024")).await;
    cluster.put(slice("neighbour/api", echo_backend("neighbour").await)).await;
    replica.reaches(Way::Sni("07-01024"), "neighbour").await;
}

async fn a_backend_that_leads_back_to_the_proxy_is_never_dialled(cluster: &Cluster) {
    // The mount is seen only in the test's own namespaces.
    let hosts = cluster.file("hosts", "10.250.0.52 lb.test\n");
    let mut mount = seedgate_harness::tools::command("mount");
    process::run(mount.arg("--bind").arg(&hosts).arg("/etc/hosts")).await;

    let mut lb = balancer(LB, &[("sni-listener", 6443), ("healthz", 8002), ("tunnel", 8088)]);
    lb["spec"]["externalIPs"] = json!(["10.250.0.50"]);
    cluster.put(lb).await;
    let ingress = json!({ "ingress": [{ "ip": "10.250.0.51" }, { "hostname": "lb.test" }] });
    let patch = json!([{ "op": "add", "path": "/status/loadBalancer", "value": ingress }]);
    cluster.patch("Service", &format!("{LB}/status"), patch).await;
    let mut other_replica = slice(LB, "10.250.0.102:6443".parse().unwrap());
    other_replica["endpoints"][0]["conditions"] = json!({ "ready": false });
    cluster.put(other_replica).await;
    let cluster_ip = cluster.get("Service", LB).await["spec"]["clusterIP"].take();

    let loops = [
        ("10.250.0.101:6443".to_owned(), "own SNI port"),
        ("10.250.0.101:9002".into(), "own metrics port"),
        ("10.250.0.101:30001".into(), "a route's port"),
        ("10.250.0.102:8088".into(), "own tunneling port"),
        ("10.250.0.50:6443".into(), "LoadBalancer"),
        ("10.250.0.51:8088".into(), "LoadBalancer"),
        ("10.250.0.52:6443".into(), "LoadBalancer"),
        (format!("{}:6443", cluster_ip.as_str().unwrap()), "LoadBalancer"),
    ];
    // These share a port number or an address with the proxy, but not both.
    let same_port = echo_backend_on("10.250.0.7:6443".parse().unwrap(), "same port").await;
    let same_address = echo_backend_at([10, 250, 0, 51].into(), "same address").await;
    cluster.put(by_port("a/port", 30_001)).await;
    cluster.put(slice("a/port", same_port)).await;
    for (number, (backend, _)) in loops.iter().enumerate() {
        let id = format!("a/loop{number}");
        cluster.put(by_name(&id, &format!("loop{number}.test"))).await;
        cluster.put(slice(&id, backend.parse::<SocketAddr>().unwrap())).await;
        cluster.put(slice(&id, same_address)).await;
    }

    let replica = Replica::ready(&cluster.kubeconfig(), LB_FLAGS).await;
    // The very first table is already without them.
    assert_eq!(replica.metric("seedgate_backends").await, loops.len() as u64 + 1);
    assert_eq!(replica.answer(Way::Port(30_001)).await.unwrap(), "same port");
    for (number, (backend, what)) in loops.iter().enumerate() {
        let message = cluster.warns(&format!("a/loop{number}"), "BackendLoop").await;
        assert!(message.contains(backend) && message.contains(what), "{message}");
        let host = format!("loop{number}.test");
        assert_eq!(replica.answer(Way::Sni(&host)).await.unwrap(), "same address");
    }

    // The preflight resolves no name, and knows all the rest.
    let mut preflight = seedgate("routes --bind 10.250.0.101");
    let report = process::output(preflight.env("KUBECONFIG", cluster.kubeconfig()), b"").await;
    assert_eq!(report.stdout.matches("BackendLoop").count(), loops.len() - 1, "{report:?}");

    // A backend follows the addresses of the replicas.
    let problems = r#"seedgate_route_problems{reason="BackendLoop"}"#;
    let count = loops.len() as u64;
    cluster.delete("EndpointSlice", &format!("{LB}-6443")).await;
    replica.until_metric(problems, ..count).await;
    cluster.put(slice(LB, same_port)).await;
    replica.until_metric(problems, count..).await;
    assert_eq!(replica.answer(Way::Port(30_001)).await, None);
}

fn with_names(id: &str, names: Value) -> Value {
    service(id, None, &[(EXPOSE, "SNI"), (MAPPING, &json!({ "secure": names }).to_string())])
}

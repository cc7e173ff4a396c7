//! The LoadBalancer's ports when things go wrong: no wrong write, and no giving up.

use std::time::Duration;

use futures::StreamExt;
use http::Method;
use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::{Cluster, Options};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

/// Leaves `healthz` as the only fixed entry.
fn flags(more: &str) -> String {
    format!("{LB_FLAGS} --sni-port 0 --tunneling-port 0 --leader-elect=false {more}")
}

async fn grant(cluster: &Cluster, verbs_on_services: &str) {
    let slices = rule("discovery.k8s.io", "endpointslices", "list watch");
    let rules = [rule("", "services", verbs_on_services), slices, rule("", "events", "create")];
    cluster.grant("proxy", "", &rules).await;
}

#[test]
fn nothing_is_written_from_a_list_that_is_not_complete() {
    net::isolated(async {
        let mut cluster = Cluster::start().await;
        grant(&cluster, "get list watch update").await;
        // A page of these lies between the two exposed Services.
        cluster.put(by_port("a/first", 30_001)).await;
        let filler = async |number| {
            let filler = service(&format!("a/filler{number}"), None, &[]);
            cluster.request(Method::POST, "/api/v1/namespaces/a/services", filler).await.unwrap();
        };
        futures::stream::iter(0..260).for_each_concurrent(4, filler).await;
        cluster.put(by_port("z/last", 30_002)).await;
        cluster.put(slice("z/last", echo_backend("last").await)).await;
        let entries = [("healthz", 8002), ("one", 30_001), ("two", 30_002), ("stale", 1)];
        cluster.put(balancer(LB, &entries)).await;

        let api_proxy = ApiProxy::start(&cluster, "proxy").await;
        let start = Instant::now();
        api_proxy.stall(|request| request.line.contains("continue="));
        let proxy = Replica::start(1, &api_proxy.kubeconfig, &flags(""));
        api_proxy.sees(start, &["continue="]).await;
        api_proxy.sees(start, &["endpointslices", "watch=true"]).await;
        assert!(!proxy.is_ready().await);
        assert!(api_proxy.requests(start, &["services/nodeport-proxy"]).is_empty());
        api_proxy.open();
        let right = cluster.publishes(LB, &[8002, 30_001, 30_002]).await;

        // A restart forces a new list, which stalls too, while an edit wakes the writer.
        api_proxy.stall(|request| request.line.contains("continue="));
        let start = Instant::now();
        cluster.kill().await;
        cluster.restart().await;
        api_proxy.sees(start, &["continue="]).await;
        let start = Instant::now();
        let stray = json!({ "name": "stray", "port": 1 });
        cluster
            .patch("Service", LB, json!([{ "op": "add", "path": "/spec/ports/-", "value": stray }]))
            .await;
        api_proxy.sees_a_read_but_no_write(start, &proxy).await;
        assert_eq!(proxy.answer(Way::Port(30_002)).await.as_deref(), Some("last"));
        api_proxy.open();
        assert_eq!(cluster.publishes(LB, &[8002, 30_001, 30_002]).await, right);
    });
}

#[test]
fn a_failed_update_is_reported_and_retried_while_traffic_goes_on() {
    net::isolated(async {
        // Ten nodePorts, for the LoadBalancer's entries and the tenants' Services together.
        let range = ["--service-node-port-range=32000-32009"];
        let cluster = Cluster::start_with(Options { flags: &range, ..Options::default() }).await;
        grant(&cluster, "get list watch").await;
        cluster.put(by_port("a/web", 32_009)).await;
        cluster.put(slice("a/web", echo_backend("web").await)).await;
        let api_proxy = ApiProxy::start(&cluster, "proxy").await;
        let proxy = Replica::ready(&api_proxy.kubeconfig, &flags("")).await;
        let mut connection = proxy.reaches(Way::Port(32_009), "web").await;

        proxy.process.until_output("the LoadBalancer Service does not exist").await;
        assert_eq!(writes(&cluster, "proxy", "services"), [], "it is never created");
        proxy.until_metric(r#"seedgate_load_balancer_updates_total{result="failed"}"#, 1..).await;
        assert_eq!(proxy.metric(r#"seedgate_load_balancer_updates_total{result="ok"}"#).await, 0);
        a_refusal_is_an_event_and_the_pauses_grow(&cluster, &api_proxy).await;
        a_conflict_loses_nobodys_change(&cluster, &api_proxy).await;
        removals_free_node_ports_when_none_is_left(&cluster).await;
        connection.echoes().await;
        assert!(proxy.is_ready().await);
        drop(proxy);
        a_budget_keeps_the_ports_that_are_there(&cluster).await;
    });
}

#[test]
fn a_port_that_is_refused_or_does_not_fit_holds_back_no_other() {
    net::isolated(async {
        // Five Services and healthz leave room for three more entries.
        let range = ["--service-node-port-range=32000-32008"];
        let cluster = Cluster::start_with(Options { flags: &range, ..Options::default() }).await;
        for port in 32_001..=32_005 {
            cluster.put(by_port(&format!("a/web{port}"), port)).await;
        }
        let mut front = balancer(LB, &[("healthz", 8002)]);
        cluster.put(front.clone()).await;
        cluster.apply(NO_PORT_32001).await;
        front["spec"]["ports"][0]["port"] = 32_001.into();
        let path = "/api/v1/namespaces/kubermatic/services/nodeport-proxy?dryRun=All";
        let refused = async || {
            let reply = cluster.request(Method::PUT, path, front.clone()).await;
            reply.is_err_and(|error| error.to_string().contains("no-port-32001"))
        };
        wait::until("the policy is in force", refused).await;

        let _proxy = Replica::ready(&cluster.kubeconfig(), &flags("")).await;
        cluster.publishes(LB, &[8002, 32_002, 32_003, 32_004]).await;
        cluster.delete("Service", "a/web32002").await;
        cluster.publishes(LB, &[8002, 32_003, 32_004, 32_005]).await;
        let names_it = |event: &Value| event["message"].as_str().unwrap().contains("no-port-32001");
        let reported = async || cluster.events(LB).await.iter().any(names_it);
        wait::until("an Event names the policy", reported).await;
    });
}

const NO_PORT_32001: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-port-32001}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [services]}]
  validations: [{expression: 'object.spec.ports.all(entry, entry.port != 32001)'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-port-32001}
spec: {policyName: no-port-32001, validationActions: [Deny]}
";

async fn a_refusal_is_an_event_and_the_pauses_grow(cluster: &Cluster, api_proxy: &ApiProxy) {
    let start = Instant::now();
    cluster.put(balancer(LB, &[("healthz", 8002)])).await;
    assert!(cluster.warns(LB, "LoadBalancerNotUpdated").await.contains("cannot update resource"));
    let slow = |pair: &[Request]| pair[1].arrived - pair[0].arrived > Duration::from_millis(800);
    let backed_off = async || api_proxy.requests(start, &["PUT"]).windows(2).any(slow);
    wait::until("the attempts slow down", backed_off).await;
    assert_eq!(cluster.events(LB).await.len(), 1);
    grant(cluster, "get list watch update").await;
    cluster.publishes(LB, &[8002, 32_009]).await;
}

async fn a_conflict_loses_nobodys_change(cluster: &Cluster, api_proxy: &ApiProxy) {
    let start = Instant::now();
    api_proxy.stall(|request| request.line.starts_with("PUT"));
    cluster.delete("Service", "a/web").await;
    api_proxy.sees(start, &["PUT"]).await;
    let labels = json!({ "set": "meanwhile" });
    cluster
        .patch("Service", LB, json!([{ "op": "add", "path": "/metadata/labels", "value": labels }]))
        .await;
    api_proxy.open();
    cluster.publishes(LB, &[8002]).await;
    assert_eq!(cluster.get("Service", LB).await["metadata"]["labels"], labels);
    let conflict =
        async || writes(cluster, "proxy", "services").iter().any(|it| it.code == Some(409));
    wait::until("the conflict is on record", conflict).await;
}

/// A Service with `count` ports, whose nodePorts Kubernetes chooses.
async fn with_ports(cluster: &Cluster, id: &str, count: u16, expose: &str) -> Vec<u64> {
    let mut service = service(id, Some(0), &[(EXPOSE, expose)]);
    service["spec"]["ports"] =
        (1..=count).map(|n| json!({ "name": format!("p{n}"), "port": n })).collect();
    cluster.put(service).await;
    let node_port = |entry: &Value| entry["nodePort"].as_u64().unwrap();
    cluster.entries(id).await.values().map(node_port).collect()
}

fn with_healthz(ports: &[&[u64]]) -> Vec<u64> {
    let mut ports = [ports.concat(), vec![8002]].concat();
    ports.sort();
    ports
}

async fn removals_free_node_ports_when_none_is_left(cluster: &Cluster) {
    let waiting = with_ports(cluster, "a/waiting", 3, "false").await;
    let leaving = with_ports(cluster, "a/leaving", 3, "true").await;
    cluster.publishes(LB, &with_healthz(&[&leaving])).await;
    with_ports(cluster, "a/waiting", 3, "true").await;
    let full = |event: &Value| event["message"].as_str().unwrap().contains("range is full");
    wait::until("the range is full", async || cluster.events(LB).await.iter().any(full)).await;
    with_ports(cluster, "a/leaving", 3, "false").await;
    cluster.publishes(LB, &with_healthz(&[&waiting])).await;
    cluster.delete("Service", "a/leaving").await;
}

async fn a_budget_keeps_the_ports_that_are_there(cluster: &Cluster) {
    let before = cluster.entries(LB).await;
    let _proxy = Replica::start(2, &login(cluster, "proxy"), &flags("--lb-max-ports 2"));
    let late = with_ports(cluster, "a/late", 1, "true").await;
    assert!(cluster.warns("a/late", "PortBudgetExceeded").await.contains("--lb-max-ports"));
    assert_eq!(cluster.entries(LB).await, before);
    cluster.delete("Service", "a/waiting").await;
    cluster.publishes(LB, &with_healthz(&[&late])).await;
}

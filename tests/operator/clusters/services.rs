//! Named services beside the apiserver in one tunnel, and a GlobalService with such a member.

use seedgate_harness::net::{self, LOCAL};
use seedgate_harness::process::Process;
use seedgate_harness::prometheus::Prometheus;
use seedgate_harness::wait;
use seedgate_kube_harness::fleet::{EDGE, HubPod, Nat, get, until};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::global::{Member, SHOP, answer_with, answers_from, ask, members_are};

#[test]
fn one_tunnel_carries_kubectl_a_scrape_and_a_global_service() {
    net::isolated(async {
        let (mut nat, east) = tokio::join!(Nat::start(), Member::start(2, "east"));
        let _shop = answer_with("edge", &nat.host);
        nat.seed.set_hub(json!({})).await;
        nat.seed.kubectl("create service clusterip edge-taken --tcp=1").await;
        set_services(&nat, false).await;
        // The agent's own metrics are a service that only its cluster can reach.
        let front = format!("front={}:80", nat.host.address);
        let words = format!("edge --service=metrics=127.0.0.1:8002 --service={front}");
        let (hub, name) = tokio::join!(nat.seed.start_hub(1), nat.join(&words));
        let agent = nat.start_agent_with(&name, "--health-port=8002").await;

        the_status_has_the_versions_and_each_service(&nat).await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
        let prometheus = scraping(&endpoint(&nat, "edge-metrics").await).await;
        prometheus.until("seedgate_agent_hubs", 1.0).await;
        hub.until_metric(r#"seedgate_hub_handshakes_total{outcome="accepted"} 1"#).await;

        an_unlisted_service_is_refused_and_counted(&nat, &hub, &prometheus).await;
        the_proxy_leads_to_a_service_only_if_asked(&nat).await;
        drop(prometheus);
        a_global_service_fails_over_both_ways(&mut nat, east, agent, &name).await;

        until(&nat.seed, "Service edge-front", Value::is_null).await;
        until(&nat.seed, "EndpointSlice edge-front.tunnel.ipv4", Value::is_null).await;
    });
}

async fn set_services(nat: &Nat, metrics_by_connect: bool) {
    let services = json!([
        { "name": "metrics", "port": 9090, "connect": metrics_by_connect },
        { "name": "front", "port": 80 },
        { "name": "kubelet", "port": 10250 },
        { "name": "taken", "port": 1 },
    ]);
    let spec = json!({ "hostnames": ["edge.test"], "tunnel": { "services": services } });
    nat.seed.apply_resource(EDGE, spec).await;
}

async fn the_status_has_the_versions_and_each_service(nat: &Nat) {
    let version: Value =
        serde_json::from_str(&nat.remote_kubectl("get --raw /version", "").await).unwrap();
    let edge = until(&nat.seed, EDGE, |edge| {
        let services = edge["status"]["tunnel"]["services"].as_array().into_iter().flatten();
        let reasons = services.map(|service| &service["reason"]);
        reasons.eq(["Connected", "Connected", "NotListed", "NameTaken"])
            && edge["status"]["version"] == version["gitVersion"]
    })
    .await;
    let agents = edge["status"]["tunnel"]["agentVersion"].as_str().unwrap();
    assert!(agents.starts_with(env!("CARGO_PKG_VERSION")), "{agents}");
    nat.seed.reports(EDGE, "Ready", "Connected").await;
}

async fn an_unlisted_service_is_refused_and_counted(
    nat: &Nat,
    hub: &HubPod,
    prometheus: &Prometheus,
) {
    let address = endpoint(nat, "edge-kubelet").await;
    let refused = async { TcpStream::connect(address).await?.read_u8().await }.await;
    assert_eq!(refused.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    hub.until_metric(r#"service="kubelet",outcome="not_listed"} 1"#).await;
    prometheus.until("seedgate_agent_connections_total{outcome='forbidden'}", 1.0).await;
}

async fn the_proxy_leads_to_a_service_only_if_asked(nat: &Nat) {
    let scrape = async || {
        let mut socket = TcpStream::connect((LOCAL, 8088)).await.unwrap();
        let requests = "CONNECT edge-metrics.default.svc.cluster.local:9090 HTTP/1.1\r\n\r\n\
            GET /metrics HTTP/1.0\r\n\r\n";
        socket.write_all(requests.as_bytes()).await.unwrap();
        let mut reply = String::new();
        _ = socket.read_to_string(&mut reply).await;
        reply
    };
    assert!(scrape().await.starts_with("HTTP/1.1 404"));
    set_services(nat, true).await;
    wait::until("CONNECT leads to it", async || scrape().await.contains("seedgate_agent_hubs 1"))
        .await;
}

async fn a_global_service_fails_over_both_ways(
    nat: &mut Nat,
    mut east: Member,
    mut agent: Process,
    name: &str,
) {
    east.cluster.kubectl("create service loadbalancer front --tcp=80").await;
    east.announce(&east.host.address.to_string()).await;
    nat.seed.register("east", &east.cluster.admin()).await;
    let service = json!({ "namespace": "default", "name": "front" });
    let spec = json!({ "clusterSelector": {}, "service": service, "ports": [{ "port": 80 }] });
    nat.seed.apply_resource(SHOP, spec).await;
    members_are(&nat.seed, ["Serving", "Serving"]).await;
    answers_from(&["east", "edge"]).await;
    nat.seed.assert_a_restart_writes_nothing(&[&east.cluster]).await;

    // The proxy fails over by itself, since the hub's port closes with the tunnel.
    nat.seed.stop_operator().await;
    agent.kill().await;
    until(&nat.seed, "ConfigMap seed/public-hub", |reports| reports["data"].is_null()).await;
    for _ in 0..30 {
        assert_eq!(ask().await.as_deref(), Some("east"));
    }
    nat.seed.start_operator().await;
    members_are(&nat.seed, ["Serving", "NoAgent"]).await;

    let _agent = nat.start_agent(name).await;
    answers_from(&["east", "edge"]).await;
    east.stop_balancer().await;
    for _ in 0..30 {
        assert_eq!(ask().await.as_deref(), Some("edge"));
    }
    members_are(&nat.seed, ["Serving", "Serving"]).await;
    nat.seed.apply_resource(EDGE, json!({ "tunnel": { "services": [] } })).await;
    members_are(&nat.seed, ["Serving", "NoKubeconfig"]).await;
}

/// Where kube-proxy would send a connection to the Service `name`.
async fn endpoint(nat: &Nat, name: &str) -> String {
    let slice = get(&nat.seed, &format!("EndpointSlice {name}.tunnel.ipv4")).await;
    let address = slice["endpoints"][0]["addresses"][0].as_str().unwrap();
    format!("{address}:{}", slice["ports"][0]["port"])
}

/// A Prometheus in the seed, with one target.
async fn scraping(target: &str) -> Prometheus {
    let job = json!({ "job_name": "edge", "static_configs": [{ "targets": [target] }] });
    Prometheus::start(&json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] }))
        .await
}

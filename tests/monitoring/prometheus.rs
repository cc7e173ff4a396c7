//! Prometheus scrapes, with the shipped jobs, a loaded proxy that follows a real cluster.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use seedgate_harness::process::Process;
use seedgate_harness::prometheus::Prometheus;
use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Backend, Client, Route, WAYS};
use seedgate_harness::{net, ports};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::dashboard::Dashboard;
use crate::repository;
use crate::server::{self, discovered, pod_template};

#[test]
fn the_jobs_feed_both_dashboards_and_the_rules() {
    net::isolated(async {
        let mut cluster = Cluster::start().await;
        let echo = Backend::on(net::LOCAL.into()).echo("echo");
        let balancer = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": { "name": "front" },
            "spec": { "type": "LoadBalancer", "ports": [{ "name": "healthz", "port": 8002 }] },
        });
        cluster.apply(&balancer.to_string()).await;
        let working = tenant(&cluster, "cluster-a", 30_001, echo.address, json!({})).await;
        let dead = (net::LOCAL, ports::free()).into();
        let typo = json!({ "seedgate.io/max-connections": "many" });
        let broken = tenant(&cluster, "cluster-b", 30_002, dead, typo).await;
        let proxy = serve(&cluster).await;
        let prometheus = server::start(&pods()).await;

        let checks = async {
            prometheus.until("sum(up)", 2.0).await;
            prometheus.until("count(up)", 2.0).await;
            own_dashboard_has_data(&prometheus).await;
            kubermatics_selectors_match(&prometheus).await;
            prometheus.until("seedgate_leader{namespace='seedgate',pod='proxy'}", 1.0).await;
            prometheus
                .until("seedgate_load_balancer_updates_total{result='ok'} > bool 0", 1.0)
                .await;
            prometheus
                .until("ALERTS{alertname='SeedgateRouteProblem',subject='cluster-b/api'}", 1.0)
                .await;
            for alert in ["SeedgateBackendFailing", "SeedgateRouteRefusing"] {
                let query = format!("ALERTS{{alertname='{alert}',route='cluster-b/api:443'}}");
                prometheus.until(&query, 1.0).await;
            }
            prometheus.until("count(ALERTS)", 3.0).await;

            // A Service's problem is shown with each of its routes, and found through them.
            let (_, body) =
                proxy::get(proxy.admin, "/status?q=api.cluster-b.example").await.unwrap();
            let status: Value = serde_json::from_str(&body).unwrap();
            assert_eq!(status["problems"]["items"][0]["reason"], "BadMaxConnections");
            assert_eq!(status["routes"]["items"][0]["problems"], status["problems"]["items"]);

            prometheus.until("seedgate_source_stale_seconds", 0.0).await;
            cluster.kill().await;
            prometheus.until("seedgate_source_stale_seconds > bool 0", 1.0).await;
        };
        tokio::select! {
            () = checks => {}
            never = load(&proxy, &working, &broken) => match never {},
        }
    });
}

async fn own_dashboard_has_data(prometheus: &Prometheus) {
    let dashboard = Dashboard::read();
    assert!(dashboard.proxy_queries.len() > 20);
    for query in &dashboard.proxy_queries {
        query.has_data_only_in(prometheus, "seedgate", "cluster-").await;
    }
    for query in &dashboard.fleet_queries {
        query.has_no_data(prometheus).await;
    }
    let variable = dashboard.namespace_variable;
    assert_eq!(variable, "label_values(seedgate_build_info, namespace)");
    prometheus.until("seedgate_build_info{namespace='seedgate'}", 1.0).await;
}

/// Kubermatic's dashboard picks series by these labels.
async fn kubermatics_selectors_match(prometheus: &Prometheus) {
    let app = "app_kubernetes_io_name='nodeport-proxy-envoy'";
    let [a, b] = ["a", "b"].map(|id| format!("{app},envoy_cluster_name='cluster-{id}/api-secure'"));
    let tunneling = format!("{app},envoy_http_conn_manager_prefix='ingress_http'");
    for query in [
        format!("envoy_server_live{{{app}}}"),
        format!("envoy_server_uptime{{{app}}}"),
        format!("envoy_cluster_membership_healthy{{{a}}}"),
        format!("envoy_cluster_membership_total{{{b}}} - envoy_cluster_membership_healthy{{{b}}}"),
        format!("envoy_cluster_upstream_cx_active{{{a}}}"),
        format!("irate(envoy_cluster_upstream_cx_total{{{a}}}[1m])"),
        format!("irate(envoy_cluster_upstream_cx_connect_fail{{{b}}}[1m])"),
        format!("irate(envoy_cluster_upstream_rq_total{{{a}}}[1m])"),
        format!("irate(envoy_cluster_upstream_cx_rx_bytes_total{{{a}}}[1m])"),
        format!("irate(envoy_cluster_upstream_cx_tx_bytes_total{{{a}}}[1m])"),
        format!("envoy_http_downstream_cx_active{{{tunneling}}}"),
        format!("irate(envoy_http_downstream_rq_total{{{tunneling}}}[1m])"),
        format!("irate(envoy_http_downstream_cx_rx_bytes_total{{{tunneling}}}[1m])"),
        format!("irate(envoy_http_downstream_cx_tx_bytes_total{{{tunneling}}}[1m])"),
    ] {
        prometheus.until(&format!("({query}) > bool 0"), 1.0).await;
    }
}

/// A namespace with a Service that is exposed on every way in.
async fn tenant(
    cluster: &Cluster,
    namespace: &str,
    node_port: u16,
    backend: SocketAddr,
    mut annotations: Value,
) -> Route {
    let route = Route { port: node_port, ..Route::new(&format!("api.{namespace}"), &[backend]) };
    annotations["nodeport-proxy.k8s.io/expose"] = "NodePort,SNI,Tunneling".into();
    let mapping = json!({ "secure": route.host() }).to_string();
    annotations["nodeport-proxy.k8s.io/port-mapping"] = mapping.into();
    let labels = json!({ "kubernetes.io/service-name": "api" });
    let items = json!([
        { "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } },
        {
            "apiVersion": "v1", "kind": "Service",
            "metadata": { "name": "api", "namespace": namespace, "annotations": annotations },
            "spec": {
                "type": "NodePort",
                "ports": [{ "name": "secure", "port": 443, "nodePort": route.port }],
            },
        },
        {
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": { "name": "api", "namespace": namespace, "labels": labels },
            "addressType": "IPv4",
            "ports": [{ "name": "secure", "port": backend.port() }],
            "endpoints": [{ "addresses": [backend.ip()] }],
        },
    ]);
    cluster.apply(&json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string()).await;
    route
}

/// The test's network is its own, so the default ports are free.
async fn serve(cluster: &Cluster) -> Proxy {
    let mut command = proxy::seedgate("");
    command.args(["serve", "--lb-name=front", "--kubeconfig"]).arg(cluster.kubeconfig());
    let process = Process::start(&mut command);
    let folder = TempDir::new().unwrap();
    let sni = 6443;
    let tunneling = 8088;
    let health = 8002;
    let metrics = 9002;
    let admin = 9001;
    Proxy { process, sni, tunneling, health, metrics, admin, folder }.ready().await
}

async fn load(proxy: &Proxy, working: &Route, broken: &Route) -> Infallible {
    let client = Client::of(proxy);
    let _held = client.reach(WAYS[0], working).await.unwrap();
    loop {
        for way in WAYS {
            client.reach(way, working).await.unwrap().0.echoes(100_000).await.unwrap();
            client.answer(way, broken).await.unwrap_err();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The shipped Deployment's pod, and one that differs only in its component, which no job wants.
fn pods() -> Vec<Value> {
    let manifests = std::fs::read_to_string(repository("deploy/deployment/seedgate.yaml")).unwrap();
    let mut pod = pod_template(&manifests);
    let proxy = discovered("seedgate", "proxy", &pod);
    pod["metadata"]["labels"]["app.kubernetes.io/component"] = "other".into();
    [proxy, discovered("seedgate", "other", &pod)].concat()
}

//! Prometheus scrapes, with the shipped jobs, a loaded proxy that follows a real cluster.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use seedgate_harness::process::Process;
use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Backend, Client, Route, WAYS};
use seedgate_harness::{net, ports, tools, wait};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{curl, list, read_yaml, repository};

struct Prometheus {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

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
        let prometheus = Prometheus::start().await;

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
    let dashboard = std::fs::read(repository("deploy/monitoring/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let panels = list(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row");
    let queries: Vec<_> = panels.flat_map(|panel| panel["targets"].as_array().unwrap()).collect();
    assert!(queries.len() > 20);
    for query in queries.iter().map(|target| target["expr"].as_str().unwrap()) {
        for (namespace, route) in [(".*", ""), ("seedgate", "cluster-")] {
            let query = query.replace("$namespace", namespace).replace("$route", route);
            let query = query.replace("$__rate_interval", "1m");
            wait::until(&format!("{query} has data"), async || {
                prometheus.values(&query).await.iter().any(|value| value.is_finite())
            })
            .await;
        }
        let elsewhere = query.replace("$namespace", "other").replace("$__rate_interval", "1m");
        assert_eq!(prometheus.values(&elsewhere).await, [0.0; 0], "{elsewhere}");
    }
    let variable = &dashboard["templating"]["list"][1]["query"];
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

/// What pod discovery gives for a pod of the shipped Deployment: a target for each of its ports.
fn discovered(name: &str, component: Option<&str>) -> Value {
    let manifests = std::fs::read_to_string(repository("deploy/deployment/seedgate.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifests).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let pod = &deployment["spec"]["template"];

    let mut labels =
        json!({ "__meta_kubernetes_namespace": "seedgate", "__meta_kubernetes_pod_name": name });
    for kind in ["label", "annotation"] {
        for (key, value) in pod["metadata"][format!("{kind}s")].as_object().unwrap() {
            let key = key.replace(|character: char| !character.is_alphanumeric(), "_");
            labels[format!("__meta_kubernetes_pod_{kind}_{key}")] = value.clone();
        }
    }
    if let Some(component) = component {
        labels["__meta_kubernetes_pod_label_app_kubernetes_io_component"] = component.into();
    }
    let ports = list(&pod["spec"]["containers"][0]["ports"]).iter();
    let targets = ports.map(|port| format!("{}:{}", net::LOCAL, port["containerPort"]));
    json!({ "targets": targets.collect::<Value>(), "labels": labels })
}

impl Prometheus {
    async fn start() -> Self {
        // Debian builds Prometheus without Kubernetes discovery. All after that step is as shipped.
        let mut config = read_yaml("deploy/monitoring/scrape.yaml");
        for job in config["scrape_configs"].as_array_mut().unwrap() {
            let discovery = job.as_object_mut().unwrap().remove("kubernetes_sd_configs");
            assert_eq!(discovery, Some(json!([{ "role": "pod" }])));
            job["static_configs"] =
                json!([discovered("proxy", None), discovered("hub", Some("hub"))]);
        }
        config["global"] = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
        config["rule_files"] = json!([repository("deploy/monitoring/alerts.yaml")]);
        let folder = TempDir::new().unwrap();
        let port = ports::free();
        std::fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();

        let mut command = tools::command("prometheus");
        command
            .current_dir(&folder)
            .args(["--config.file=config.yaml", "--storage.tsdb.path=data"]);
        let process = Process::start(command.arg(format!("--web.listen-address=127.0.0.1:{port}")));
        let ready = async || matches!(proxy::get(port, "/-/ready").await, Some((200, _)));
        wait::until("Prometheus is ready", ready).await;
        Self { port, _process: process, _folder: folder }
    }

    async fn values(&self, query: &str) -> Vec<f64> {
        let url = format!("http://127.0.0.1:{}/api/v1/query", self.port);
        let reply = curl(&[&url, "--data-urlencode", &format!("query={query}")]).await;
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        let samples = list(&reply["data"]["result"]).iter();
        samples.map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }

    async fn until(&self, query: &str, value: f64) {
        wait::until(&format!("{query} is {value}"), async || self.values(query).await == [value])
            .await;
    }
}

//! Prometheus scrapes, with the shipped jobs, an operator, a hub and an agent of a real cluster.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use http::Method;
use seedgate_harness::net::{self, LOCAL};
use seedgate_harness::process::{self, Process};
use seedgate_harness::prometheus::Prometheus;
use seedgate_harness::{proxy, tools};
use seedgate_kube_harness::cluster::{Access, Cluster, object_path};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::dashboard::Dashboard;
use crate::server::{self, discovered, pod_template};
use crate::{list, read_yaml, repository};

/// The pods share the test's network, so only the hub keeps its health port.
const HUB_PORT: u16 = 8002;
const OPERATOR_PORT: u16 = 8003;
const AGENT_PORT: u16 = 8004;

/// A tenant's apiserver may give any text as its version.
const ODD_VERSION: &str = "v1\"} 1\n\\n\r\0<b>é";

/// A process, and what Prometheus discovers of its pod.
struct Pod {
    _process: Process,
    targets: Vec<Value>,
}

#[test]
fn the_operator_the_hub_and_the_agent_feed_their_panels_and_rules() {
    net::isolated(async {
        let cluster = Cluster::start().await;
        cluster.install_definitions().await;
        create_resources(&cluster).await;
        let operator = start_operator(&cluster).await;
        let hub = start_hub(&cluster).await;
        let agent = start_agent(&cluster).await;
        let pods = [&operator, &hub, &agent];
        let prometheus = server::start(&pods.map(|pod| &*pod.targets).concat()).await;

        for job in ["operator", "hub", "agent"] {
            prometheus.until(&format!("up{{job='seedgate-{job}',pod='{job}'}}"), 1.0).await;
        }
        prometheus.until("count(up)", 3.0).await;
        the_operator_reports_the_resources(&prometheus).await;
        tokio::select! {
            () = every_query_has_its_series(&prometheus) => {}
            never = load(&cluster) => match never {},
        }
        the_rules_match_the_real_labels(&prometheus).await;
        the_operators_metrics_pass_the_lint().await;
        only_the_leader_reports(&cluster, &prometheus).await;
    });
}

async fn the_operator_reports_the_resources(prometheus: &Prometheus) {
    let edge = "cluster='fleet/edge',proxy='seed/public'";
    let days_left = |series: &str| format!("round(({series} - time()) / 86400)");
    let agents_expiry =
        format!("seedgate_remote_cluster_certificate_expiry_timestamp_seconds{{{edge}}}");
    let version = json!(ODD_VERSION);
    for query in [
        "seedgate_build_info{pod='operator'}",
        "seedgate_operator_leader",
        "seedgate_operator_synced",
        "seedgate_operator_passes_total{controller='proxy',outcome='ok'} > bool 0",
        "seedgate_operator_passes_total{controller='remote_cluster',outcome='ok'} > bool 0",
        "seedgate_proxy_condition{proxy='seed/public',condition='HubReady',reason='Available'}",
        "seedgate_proxy_condition{condition='CertificatesReady',reason='Issued'}",
        "seedgate_proxy_certificate_lifetime_seconds{proxy='seed/public'} == bool 30 * 86400",
        &format!("{} == bool 3650", days_left("seedgate_proxy_ca_expiry_timestamp_seconds")),
        &format!("{} == bool 30", days_left(&agents_expiry)),
        &format!("seedgate_remote_cluster_ready{{{edge},access='tunnel',reason='Connected'}}"),
        &format!("seedgate_remote_cluster_agents{{{edge}}} and on (cluster) seedgate_hub_agents"),
        &format!("seedgate_remote_cluster_info{{cluster='fleet/lost',version={version}}}"),
        "seedgate_remote_cluster_ready{access='kubeconfig',reason='SecretNotFound'} == bool 0",
        "seedgate_global_service_members{global_service='fleet/shop',state='not_ready'}",
    ] {
        prometheus.until(query, 1.0).await;
    }
}

async fn every_query_has_its_series(prometheus: &Prometheus) {
    let dashboard = Dashboard::read();
    assert!(dashboard.fleet_queries.len() > 20);
    for query in &dashboard.fleet_queries {
        query.has_data_only_in(prometheus, "seed|seedgate-agent", "fleet/").await;
    }
    for query in &dashboard.proxy_queries {
        query.has_no_data(prometheus).await;
    }

    let rules = fleet_rules();
    let texts = rules.iter().map(|rule| rule["expr"].as_str().unwrap());
    let texts = texts.chain(dashboard.fleet_queries.iter().map(|query| &*query.0));
    let words = texts.flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let is_metric = |word: &&str| word.starts_with("seedgate_") || word.starts_with("process_");
    let metrics: BTreeSet<&str> = words.filter(is_metric).collect();
    assert!(metrics.len() > 20);
    for metric in metrics {
        prometheus.until_data(metric).await;
    }
}

async fn the_rules_match_the_real_labels(prometheus: &Prometheus) {
    for alert in [
        "alertname='SeedgateAbsent'",
        "alertname='SeedgateRemoteClusterNotReady',cluster='fleet/lost',reason='SecretNotFound'",
        "alertname='SeedgateRemoteClustersNeverReady',reason='NoHub'",
        "alertname='SeedgateGlobalServiceNotReady',global_service='fleet/shop'",
    ] {
        prometheus.until(&format!("ALERTS{{{alert}}}"), 1.0).await;
    }
    let others = "ALERTS{alertname!~'Seedgate(Absent|RemoteCluster.*Ready|.*ServiceNotReady)'}";
    prometheus.until(&format!("absent({others})"), 1.0).await;

    // No certificate is near its end, so each of these rules has data when it is turned around.
    let mut rules = fleet_rules();
    rules.retain(|rule| rule["alert"].as_str().unwrap().ends_with("Expiring"));
    assert_eq!(rules.len(), 3);
    for rule in rules {
        prometheus.until_data(&rule["expr"].as_str().unwrap().replace("< ", "> ")).await;
    }
}

async fn the_operators_metrics_pass_the_lint() {
    let (_, text) = proxy::get(OPERATOR_PORT, "/metrics").await.unwrap();
    let mut promtool = tools::command("promtool");
    let done = process::output(promtool.args(["check", "metrics"]), text.as_bytes()).await;
    assert_eq!((done.code, done.stderr.trim()), (Some(0), ""));
}

async fn only_the_leader_reports(cluster: &Cluster, prometheus: &Prometheus) {
    let lease = object_path("Lease", "default", "seedgate-operator");
    let taken = json!({ "spec": { "holderIdentity": "other", "leaseDurationSeconds": 3600 } });
    cluster.request(Method::PATCH, &lease, taken).await.unwrap();
    prometheus.until("ALERTS{alertname='SeedgateOperatorHasNoLeader'}", 1.0).await;
    let of_resources = "{__name__=~'seedgate_(remote_cluster|global_service|proxy)_.*'}";
    prometheus.until(&format!("absent({of_resources})"), 1.0).await;
    prometheus.until_data("seedgate_operator_passes_total > 0").await;
}

fn fleet_rules() -> Vec<Value> {
    let rules = read_yaml("deploy/monitoring/alerts.yaml");
    let is_the_proxys = |name: &Value| name == "seedgate-proxy" || name == "seedgate-routes";
    let groups = list(&rules["groups"]).iter().filter(|group| !is_the_proxys(&group["name"]));
    groups.flat_map(|group| list(&group["rules"])).cloned().collect()
}

/// The cluster `edge` will join, `lost` has been ready once, and `waiting` has no hub.
async fn create_resources(cluster: &Cluster) {
    cluster.create_namespace("seed").await;
    cluster.create_namespace("fleet").await;
    let certificates = json!({ "lifetime": "720h" });
    let address = format!("{LOCAL}:8443");
    let hub = json!({ "hostname": "hub.test", "address": address, "certificates": certificates });
    let services = json!([{ "name": "db", "port": 5432 }]);
    let missing = json!({ "namespace": "seed", "name": "missing" });
    let shop = json!({
        "clusterSelector": { "matchLabels": { "name": "lost" } },
        "service": { "namespace": "shop", "name": "shop" },
        "ports": [{ "port": 80 }],
    });
    let waiting = json!({ "tunnel": { "proxyRef": missing, "services": services } });
    for (kind, namespace, name, spec) in [
        ("Proxy", "seed", "public", json!({ "hub": hub })),
        ("RemoteCluster", "fleet", "edge", json!({ "tunnel": { "services": services } })),
        ("RemoteCluster", "fleet", "lost", json!({ "kubeconfigSecretRef": { "name": "none" } })),
        ("RemoteCluster", "fleet", "waiting", waiting),
        ("GlobalService", "fleet", "shop", shop),
    ] {
        let metadata = json!({ "namespace": namespace, "name": name, "labels": { "name": name } });
        let version = "seedgate.io/v1alpha1";
        let object =
            json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec });
        cluster.apply(&object.to_string()).await;
    }

    // The operator keeps these parts of a status while it can't learn better.
    let tunnel = json!({
        "proxy": "seed/missing", "hub": "", "serverName": "", "image": "", "port": 10_000,
        "agents": 0, "services": [{ "name": "db", "ready": false, "reason": "NoAgent" }],
    });
    for (name, status) in [
        ("lost", json!({ "version": ODD_VERSION, "hasBeenReady": true })),
        ("waiting", json!({ "tunnel": tunnel })),
    ] {
        let path = format!("{}/status", object_path("RemoteCluster", "fleet", name));
        cluster.request(Method::PATCH, &path, json!({ "status": status })).await.unwrap();
    }
}

async fn start_operator(cluster: &Cluster) -> Pod {
    let mut helm = tools::command("helm");
    let chart =
        process::run(helm.args(["template", "public"]).arg(repository("deploy/chart"))).await;
    let command = seedgate(cluster, "default");
    Pod::start(command, "seed", pod_template(&chart), OPERATOR_PORT)
}

/// There is no kubelet and no controller manager, so the test says that the pod is ready.
async fn start_hub(cluster: &Cluster) -> Pod {
    let path = object_path("Deployment", "seed", "public-hub");
    let template = cluster.until_object(&path, Value::is_object).await["spec"]["template"].take();
    let labels = json!({ "kubernetes.io/service-name": "public-hub", "seedgate.io/hub": "true" });
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": { "namespace": "seed", "name": "public-hub", "labels": labels },
        "addressType": "IPv4",
        "endpoints": [{ "addresses": [LOCAL], "targetRef": { "kind": "Pod", "name": "hub" } }],
    });
    cluster.apply_object(&slice).await;
    Pod::start(seedgate(cluster, "seed"), "seed", template, HUB_PORT)
}

/// The seed joins itself, which saves a second apiserver.
async fn start_agent(cluster: &Cluster) -> Pod {
    let service = format!("--service=db={}", cluster.address);
    let manifests = process::run(seedgate(cluster, "fleet").args(["join", "edge", &service])).await;
    cluster.apply(&manifests).await;
    let template = pod_template(&manifests);
    let monitor = &read_yaml("deploy/monitoring/agent-pod-monitor.yaml")["spec"];
    for (key, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(template["metadata"]["labels"][key], *value);
    }
    let port = &template["spec"]["containers"][0]["ports"][0];
    assert_eq!(port["name"], monitor["podMetricsEndpoints"][0]["port"]);

    let mut command = seedgate(cluster, "seedgate-agent");
    command.env("KUBERNETES_SERVICE_HOST", cluster.address.ip().to_string());
    command.env("KUBERNETES_SERVICE_PORT", cluster.address.port().to_string());
    Pod::start(command, "seedgate-agent", template, AGENT_PORT)
}

/// The binary, as the cluster's admin in `namespace`.
fn seedgate(cluster: &Cluster, namespace: &str) -> tokio::process::Command {
    let access = Access { namespace: namespace.into(), ..cluster.admin() };
    let mut command = proxy::seedgate("");
    command.env_clear().env("KUBECONFIG", cluster.save(&access));
    command
}

/// Opens connections through the tunnel, since an outcome's series appears with its first use.
async fn load(cluster: &Cluster) -> Infallible {
    let is_ready = |edge: &Value| edge["status"]["tunnel"]["services"][0]["ready"] == true;
    let edge = cluster.until_object(&object_path("RemoteCluster", "fleet", "edge"), is_ready).await;
    let tunnel = &edge["status"]["tunnel"];
    let ports = [&tunnel["port"], &tunnel["services"][0]["port"]];
    let [apiserver, service] = ports.map(|port| u16::try_from(port.as_u64().unwrap()).unwrap());
    loop {
        let _to_apiserver = TcpStream::connect((LOCAL, apiserver)).await.unwrap();
        let _to_service = TcpStream::connect((LOCAL, service)).await.unwrap();
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

impl Pod {
    /// Runs `command` with the template's arguments. The pod is named after its subcommand.
    fn start(
        mut command: tokio::process::Command,
        namespace: &str,
        mut template: Value,
        health_port: u16,
    ) -> Self {
        let container = &mut template["spec"]["containers"][0];
        let arguments: Vec<String> = serde_json::from_value(container["args"].take()).unwrap();
        let name = &arguments[0];
        command.args(arguments.iter().map(|argument| argument.replace("$(POD_NAME)", name)));
        command.arg(format!("--health-port={health_port}"));
        let mut ports = container["ports"].as_array_mut().unwrap().iter_mut();
        ports.find(|port| port["name"] == "health").unwrap()["containerPort"] = health_port.into();
        let targets = discovered(namespace, name, &template);
        Self { _process: Process::start(&mut command), targets }
    }
}

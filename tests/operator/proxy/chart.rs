//! What the chart renders for its values.

use seedgate_harness::process::{self, Output};
use seedgate_harness::tools;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};

use super::seed::{DEPLOY, manifests};

async fn helm(command: &str, values: Value) -> Output {
    let mut helm = tools::command("helm");
    helm.args(command.split(' ')).args(["chart", "--values=-"]).current_dir(DEPLOY);
    process::output(&mut helm, values.to_string().as_bytes()).await
}

async fn render(values: Value) -> Vec<Value> {
    let done = helm("template --namespace=default one", values).await;
    assert_eq!(done.code, Some(0), "{}", done.stderr);
    serde_saphyr::from_multiple(&done.stdout).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn everything() -> Value {
    let zones =
        json!({ "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway" });
    let apart =
        json!({ "requiredDuringSchedulingIgnoredDuringExecution": [{ "topologyKey": "host" }] });
    json!({
        "image": { "tag": "1", "digest": format!("sha256:{}", "a".repeat(64)) },
        "commonLabels": { "team": "platform", "app.kubernetes.io/instance": "other" },
        "operator": {
            "affinity": { "podAntiAffinity": apart },
            "topologySpreadConstraints": [zones],
            "podLabels": { "tier": "control" },
            "podAnnotations": { "a": "b" },
            "podSecurityContext": { "runAsUser": null, "runAsGroup": null },
        },
        "podMonitor": { "enabled": true, "labels": { "release": "stack" }, "interval": "15s" },
        "prometheusRule": { "enabled": true },
        "dashboard": { "enabled": true },
        "networkPolicy": { "enabled": true },
    })
}

/// The pod template of one of the Proxy's Deployments, as the operator would write it.
async fn pod_of(objects: &[Value], deployment: &str) -> Value {
    let printed = manifests("-f -", &find(objects, "Proxy", "one").to_string()).await;
    let installed: Vec<Value> = serde_saphyr::from_multiple(&printed.stdout).unwrap();
    find(&installed, "Deployment", deployment)["spec"]["template"].clone()
}

fn selects(selector: &Value, pod: &Value) -> bool {
    let mut labels = selector["matchLabels"].as_object().unwrap().iter();
    labels.all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

/// The number of the pod's port that the PodMonitor with this spec names.
fn scraped_port<'a>(monitor: &Value, pod: &'a Value) -> &'a Value {
    let mut ports = pod["spec"]["containers"][0]["ports"].as_array().unwrap().iter();
    let scraped = ports.find(|port| port["name"] == monitor["podMetricsEndpoints"][0]["port"]);
    &scraped.unwrap()["containerPort"]
}

#[tokio::test]
async fn the_chart_passes_lint_and_refuses_unknown_values() {
    for values in [json!({}), everything()] {
        assert_eq!(helm("lint --strict", values).await.code, Some(0));
    }
    let kinds =
        async |values| Vec::from_iter(render(values).await.iter().map(|it| it["kind"].clone()));
    assert!(kinds(json!({})).await.contains(&json!("Proxy")));
    assert_eq!(
        kinds(json!({ "proxy": { "create": false } })).await,
        ["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment"]
    );
    for (values, field) in [
        (json!({ "proxy": { "replicas": 2 } }), "replicas"),
        (json!({ "image": { "digest": "abc" } }), "digest"),
        (json!({ "commonLabels": { "cost": 7 } }), "cost"),
    ] {
        assert!(helm("template", values).await.stderr.contains(field), "{field}");
    }
}

#[tokio::test]
async fn labels_the_digest_and_the_placement_reach_their_objects() {
    let values = everything();
    let objects = render(values.clone()).await;
    for object in objects.iter().chain([&pod_of(&objects, "one").await]) {
        assert_eq!(object["metadata"]["labels"]["team"], "platform", "{object}");
    }
    let operator = &find(&objects, "Deployment", "one-operator")["spec"];
    let usual = render(json!({})).await;
    assert_eq!(
        operator["selector"],
        find(&usual, "Deployment", "one-operator")["spec"]["selector"]
    );
    let labels = &operator["template"]["metadata"]["labels"];
    assert_eq!([&labels["app.kubernetes.io/instance"], &labels["tier"]], ["one", "control"]);

    let pod = &operator["template"]["spec"];
    for field in ["affinity", "topologySpreadConstraints"] {
        assert_eq!(pod[field], values["operator"][field]);
    }
    assert_eq!(pod["securityContext"]["runAsUser"], Value::Null);
    let image = format!("seedgate:1@{}", values["image"]["digest"].as_str().unwrap());
    assert_eq!(pod["containers"][0]["image"], image);
    assert_eq!(pod["containers"][0]["args"][2], format!("--default-image={image}"));
}

#[tokio::test]
async fn the_rules_and_the_dashboard_are_those_of_the_monitoring_folder() {
    let objects = render(everything()).await;
    let file = |name| std::fs::read_to_string(format!("{DEPLOY}/monitoring/{name}")).unwrap();
    let rules: Value = serde_saphyr::from_str(&file("alerts.yaml")).unwrap();
    assert_eq!(find(&objects, "PrometheusRule", "one")["spec"], rules);
    let dashboard = find(&objects, "ConfigMap", "one-dashboard");
    assert_eq!(dashboard["data"]["seedgate.json"], file("dashboard.json"));
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
}

#[tokio::test]
async fn the_monitor_and_the_policy_follow_the_metrics_port() {
    let range = |port, end| json!({ "protocol": "TCP", "port": port, "endPort": end });
    for (serve, metrics, open) in [
        (json!({}), 9002, vec![range(1, 9001), range(9003, 65535)]),
        (json!({ "metricsPort": 65535 }), 65535, vec![range(1, 65534)]),
        (json!({ "metricsPort": 8002 }), 8002, vec![range(1, 65535)]),
    ] {
        let mut values = everything();
        values["proxy"] = json!({ "spec": { "serve": serve } });
        let objects = render(values).await;
        let pod = pod_of(&objects, "one").await;
        let monitor = &find(&objects, "PodMonitor", "one")["spec"];
        let policy = &find(&objects, "NetworkPolicy", "one-proxy")["spec"];
        assert!(selects(&monitor["selector"], &pod) && selects(&policy["podSelector"], &pod));
        assert_eq!(scraped_port(monitor, &pod), metrics);
        assert_eq!(policy["ingress"][0], json!({ "ports": open }));
        let guarded = &policy["ingress"][1];
        assert_eq!(
            guarded["ports"][0]["port"] == metrics && guarded["from"].is_array(),
            metrics != 8002
        );
    }

    // An empty `from` would admit everyone.
    let closed = render(json!({ "networkPolicy": { "enabled": true, "metricsFrom": [] } })).await;
    assert_eq!(find(&closed, "NetworkPolicy", "one-proxy")["spec"]["ingress"][1], Value::Null);
    assert_eq!(find(&closed, "NetworkPolicy", "one-hub")["spec"]["ingress"][1], Value::Null);
    assert_eq!(find(&closed, "NetworkPolicy", "one-operator")["spec"]["ingress"], Value::Null);
}

#[tokio::test]
async fn scrapers_reach_the_hub_and_the_operator_and_anyone_reaches_the_clusters_ports() {
    let scrapers = json!([{ "podSelector": { "matchLabels": { "app": "prometheus" } } }]);
    let mut values = everything();
    values["networkPolicy"]["metricsFrom"] = scrapers.clone();
    values["proxy"] = json!({ "spec": { "hub": { "hostname": "hub.test" } } });
    let objects = render(values).await;
    let proxy = pod_of(&objects, "one").await;
    let hub = pod_of(&objects, "one-hub").await;
    let operator = &find(&objects, "Deployment", "one-operator")["spec"]["template"];

    for (name, pod) in [("one-hub", &hub), ("one-operator", operator)] {
        let monitor = find(&objects, "PodMonitor", name);
        assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
        let monitor = &monitor["spec"];
        assert_eq!(monitor["podMetricsEndpoints"][0]["interval"], "15s");
        let selected = [&proxy, &hub, operator].map(|it| selects(&monitor["selector"], it));
        assert_eq!(selected, [false, *pod == hub, pod == operator], "{name}");

        let policy = &find(&objects, "NetworkPolicy", name)["spec"];
        assert!(selects(&policy["podSelector"], pod));
        let port = json!({ "protocol": "TCP", "port": scraped_port(monitor, pod) });
        let last_rule = policy["ingress"].as_array().unwrap().last().unwrap();
        assert_eq!(*last_rule, json!({ "ports": [port], "from": scrapers }));
    }

    // These hold the agents' port, and 10000 to 29999 for clusters and named services.
    let range = |port, end| json!({ "protocol": "TCP", "port": port, "endPort": end });
    let open = &find(&objects, "NetworkPolicy", "one-hub")["spec"]["ingress"][0];
    assert_eq!(*open, json!({ "ports": [range(1, 8001), range(8003, 65535)] }));
}

/// `helm upgrade --reuse-values` takes the older chart's defaults. A null takes a default away too.
#[tokio::test]
async fn a_feature_that_is_turned_on_after_an_upgrade_has_its_defaults() {
    let fresh = json!({ "dashboard": { "enabled": true }, "networkPolicy": { "enabled": true } });
    let mut reused = fresh.clone();
    reused["dashboard"]["labels"] = Value::Null;
    reused["networkPolicy"]["metricsFrom"] = Value::Null;
    assert_eq!(render(reused).await, render(fresh).await);
}

/// Apart from the custom resources, whose definitions this cluster lacks.
pub(crate) async fn the_api_server_takes_every_object(cluster: &Cluster) {
    let mut objects = render(everything()).await;
    objects.retain(|it| {
        !["Proxy", "PodMonitor", "PrometheusRule"].contains(&it["kind"].as_str().unwrap())
    });
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
    let file = cluster.file("chart.json", &list.to_string());
    let created = cluster.kubectl(&format!("create --dry-run=server -f {}", file.display())).await;
    assert_eq!(created.matches("networkpolicy").count(), 3, "{created}");
}

//! A real Prometheus with the shipped jobs and rules.

use seedgate_harness::net;
use seedgate_harness::prometheus::Prometheus;
use serde_json::{Value, json};

use crate::{list, read_yaml, repository};

/// The pod template of the one Deployment among `manifests`.
pub(crate) fn pod_template(manifests: &str) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    deployment["spec"]["template"].clone()
}

/// What pod discovery gives for a pod of this template: a target for each of its ports.
pub(crate) fn discovered(namespace: &str, name: &str, pod: &Value) -> Vec<Value> {
    let mut labels =
        json!({ "__meta_kubernetes_namespace": namespace, "__meta_kubernetes_pod_name": name });
    for kind in ["label", "annotation"] {
        for (key, value) in pod["metadata"][format!("{kind}s")].as_object().into_iter().flatten() {
            let key = key.replace(|character: char| !character.is_alphanumeric(), "_");
            labels[format!("__meta_kubernetes_pod_{kind}_{key}")] = value.clone();
        }
    }
    let target = |port: &Value| {
        let mut labels = labels.clone();
        labels["__meta_kubernetes_pod_container_port_name"] = port["name"].clone();
        json!({ "targets": [format!("{}:{}", net::LOCAL, port["containerPort"])], "labels": labels })
    };
    list(&pod["spec"]["containers"][0]["ports"]).iter().map(target).collect()
}

/// Every job is offered all `targets`.
pub(crate) async fn start(targets: &[Value]) -> Prometheus {
    // Debian builds Prometheus without Kubernetes discovery. All after that step is as shipped.
    let mut config = read_yaml("deploy/monitoring/scrape.yaml");
    for job in config["scrape_configs"].as_array_mut().unwrap() {
        let discovery = job.as_object_mut().unwrap().remove("kubernetes_sd_configs");
        assert_eq!(discovery, Some(json!([{ "role": "pod" }])));
        job["static_configs"] = json!(targets);
    }
    config["global"] = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
    config["rule_files"] = json!([repository("deploy/monitoring/alerts.yaml")]);
    Prometheus::start(&config).await
}

//! A real Prometheus with the shipped jobs and rules.

use seedgate_harness::process::Process;
use seedgate_harness::{net, ports, proxy, tools, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{curl, list, read_yaml, repository};

pub(crate) struct Prometheus {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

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

impl Prometheus {
    /// Every job is offered all `targets`.
    pub(crate) async fn start(targets: &[Value]) -> Self {
        // Debian builds Prometheus without Kubernetes discovery. All after that step is as shipped.
        let mut config = read_yaml("deploy/monitoring/scrape.yaml");
        for job in config["scrape_configs"].as_array_mut().unwrap() {
            let discovery = job.as_object_mut().unwrap().remove("kubernetes_sd_configs");
            assert_eq!(discovery, Some(json!([{ "role": "pod" }])));
            job["static_configs"] = json!(targets);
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

    pub(crate) async fn values(&self, query: &str) -> Vec<f64> {
        let url = format!("http://127.0.0.1:{}/api/v1/query", self.port);
        let reply = curl(&[&url, "--data-urlencode", &format!("query={query}")]).await;
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        let samples = list(&reply["data"]["result"]).iter();
        samples.map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }

    pub(crate) async fn until(&self, query: &str, value: f64) {
        wait::until(&format!("{query} is {value}"), async || self.values(query).await == [value])
            .await;
    }

    pub(crate) async fn until_data(&self, query: &str) {
        let has_data = async || self.values(query).await.iter().any(|value| value.is_finite());
        wait::until(&format!("{query} has data"), has_data).await;
    }
}

//! The seed's hub, whose pods run on hosts of their own.

use seedgate_harness::net::{Host, LOCAL};
use seedgate_harness::process::Process;
use seedgate_harness::{proxy, wait};
use serde_json::{Value, json};

use super::seed::{Seed, pod, until, without_proxies};

/// A pod of the hub. Kubernetes makes the EndpointSlices from its Pod object.
pub struct HubPod {
    /// The Pod's name.
    pub name: String,
    /// What runs in it.
    pub process: Process,
    /// Its network.
    pub host: Host,
}

impl Seed {
    /// Gives the Proxy a hub with these certificate settings.
    pub async fn set_hub(&self, certificates: Value) {
        let address = format!("{LOCAL}:6443");
        let hub =
            json!({ "hostname": "hub.test", "address": address, "certificates": certificates });
        let patch = json!([{ "op": "add", "path": "/spec/hub", "value": hub }]);
        self.kubectl(&format!("-n seed patch proxy public --type=json -p {patch}")).await;
    }

    /// Starts a pod of the hub on the host `10 + number`. The seed needs the `endpointslice`
    /// controller.
    pub async fn start_hub(&self, number: u8) -> HubPod {
        let host = Host::start(10 + number).await;
        let name = format!("hub-{number}");
        let mut template = until(self, "Deployment seed/public-hub", |found| !found.is_null())
            .await["spec"]["template"]
            .take();
        let mut command = without_proxies(host.command(&self.release.binary));
        command.env("POD_NAME", &name);
        let process = pod(self, "seed/public-hub", command, &["--term-delay=2s"]).await;
        process.until_output("the hub has started").await;

        template["apiVersion"] = "v1".into();
        template["kind"] = "Pod".into();
        template["metadata"]["name"] = json!(name);
        template["metadata"]["namespace"] = "seed".into();
        template["spec"]["nodeName"] = "node".into();
        self.apply_object(
            &json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "node" } }),
        )
        .await;
        self.apply(&template.to_string()).await;
        let ready = [json!({ "type": "Ready", "status": "True" })];
        let status = json!({ "status": {
            "phase": "Running",
            "podIP": host.address,
            "podIPs": [{ "ip": host.address }],
            "conditions": ready,
        } });
        self.kubectl(&format!(
            "-n seed patch pod {name} --subresource=status --type=merge -p {status}"
        ))
        .await;
        HubPod { name, process, host }
    }
}

impl HubPod {
    /// Waits until a line of its metrics has `text`.
    pub async fn until_metric(&self, text: &str) {
        let scrape = || proxy::get_at((self.host.address, 8002), "/metrics");
        let shows = async || scrape().await.is_some_and(|(_, body)| body.contains(text));
        wait::until(&format!("the metrics of {} have {text}", self.name), shows).await;
    }
}

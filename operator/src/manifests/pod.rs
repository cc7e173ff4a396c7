//! Pods under the restricted Pod Security Standard, placed as their Proxy says.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::component::Component;
use super::json::unless_empty;
use crate::api::proxy::Resources;

/// The user and group in the image. No account has the number.
const NOBODY: u32 = 65532;

/// Lets the last log lines out after the drain, before the kubelet sends SIGKILL.
const EXIT_MARGIN: Duration = Duration::from_secs(10);

/// What differs from one kind of pod to another.
pub(super) struct Pod<'a> {
    pub(super) default_image: &'a str,
    /// The arguments of `seedgate`, the subcommand first.
    pub(super) args: Vec<String>,
    /// Names and numbers of the ports that others use.
    pub(super) ports: Vec<(&'static str, u16)>,
    /// Answers `/metrics`, and the kubelet's probes. A proxy's health port answers those too, but
    /// the LoadBalancer publishes it, so a flood from the internet could crowd them out there.
    pub(super) metrics_port: u16,
    /// The lowest port that the process binds.
    pub(super) lowest_port: u16,
    pub(super) host_network: bool,
    pub(super) resources: &'a Resources,
    /// The longest that the process takes to stop after SIGTERM.
    pub(super) stops_within: Duration,
}

impl Pod<'_> {
    /// The pod template for a workload of `component`.
    pub(super) fn template(&self, component: &Component) -> Value {
        let spec = &component.proxy.spec;
        let mut labels = component.labels();
        for (key, value) in spec.pod_labels.iter().chain(spec.common_labels.iter().flatten()) {
            if labels.get(key).is_none() {
                labels[key] = json!(value);
            }
        }
        let mut annotations = BTreeMap::from([
            ("prometheus.io/scrape".to_owned(), "true".to_owned()),
            ("prometheus.io/port".into(), self.metrics_port.to_string()),
            ("prometheus.io/path".into(), "/metrics".into()),
        ]);
        annotations.extend(spec.pod_annotations.clone());
        let pull_secrets = spec.image_pull_secrets.iter().map(|name| json!({ "name": name }));
        // This opens the low ports without a capability, in the pod's own network namespace.
        let sysctls = (self.has_low_port() && !self.host_network).then(|| {
            let start = self.lowest_port.to_string();
            json!([{ "name": "net.ipv4.ip_unprivileged_port_start", "value": start }])
        });

        json!({
            "metadata": { "labels": labels, "annotations": annotations },
            "spec": {
                "containers": [self.container(component)],
                "serviceAccountName": component.name,
                "hostNetwork": self.host_network.then_some(true),
                "dnsPolicy": self.host_network.then_some("ClusterFirstWithHostNet"),
                // A namespace may hold thousands of Services, and a like-named one sets SEEDGATE_*.
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds":
                    (self.stops_within + EXIT_MARGIN).as_millis().div_ceil(1000) as u64,
                "imagePullSecrets": unless_empty(pull_secrets.collect::<Vec<_>>()),
                "nodeSelector": unless_empty(&spec.node_selector),
                "tolerations": unless_empty(&spec.tolerations),
                "priorityClassName": spec.priority_class_name,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": NOBODY,
                    "runAsGroup": NOBODY,
                    "seccompProfile": { "type": "RuntimeDefault" },
                    "sysctls": sysctls,
                },
            },
        })
    }

    fn has_low_port(&self) -> bool {
        self.lowest_port < 1024
    }

    fn container(&self, component: &Component) -> Value {
        // The host's network allows no sysctl. Kubernetes hands a capability to another user than
        // root only through the binary's file capabilities, which the image sets.
        let added = (self.has_low_port() && self.host_network).then_some(["NET_BIND_SERVICE"]);
        let port = |(name, number): &(&str, u16)| json!({ "name": name, "containerPort": number });
        json!({
            "name": "seedgate",
            "image": component.proxy.spec.image.as_deref().unwrap_or(self.default_image),
            "args": self.args,
            "ports": self.ports.iter().map(port).collect::<Vec<_>>(),
            "resources": {
                "requests": unless_empty(&self.resources.requests),
                "limits": unless_empty(&self.resources.limits),
            },
            "readinessProbe": {
                "httpGet": { "path": "/readyz", "port": self.metrics_port },
                "periodSeconds": 2,
                "timeoutSeconds": 2,
                "failureThreshold": 3,
            },
            // A restart cuts every connection, so it takes a minute of silence.
            "livenessProbe": {
                "httpGet": { "path": "/livez", "port": self.metrics_port },
                "periodSeconds": 10,
                "timeoutSeconds": 5,
                "failureThreshold": 6,
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"], "add": added },
            },
        })
    }
}

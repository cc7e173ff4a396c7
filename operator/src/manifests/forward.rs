//! The DaemonSet that runs `seedgate forward` on each node of a tenant's cluster.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use kube::api::DynamicObject;
use seedgate_core::config::Target;
use serde_json::{Value, json};

use super::component::Component;
use super::pod::Pod;
use crate::api::proxy::{Proxy, ProxySpec};

const NAME: &str = "seedgate-forward";

/// The default of `forward --drain-timeout`.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// What the pods of a tenant's nodes carry, and where to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forwarders {
    proxy: Target,
    listeners: Vec<(SocketAddr, Target)>,
    /// The port of each node that answers probes and scrapes.
    metrics_port: u16,
}

impl Forwarders {
    /// Pods that carry each of `listeners` to its target through `proxy`.
    pub fn new(proxy: Target, listeners: Vec<(SocketAddr, Target)>, metrics_port: u16) -> Self {
        Self { proxy, listeners, metrics_port }
    }

    /// Their DaemonSet in `namespace`.
    pub fn daemon_set(&self, namespace: &str, image: &str) -> DynamicObject {
        let mut defaults = Proxy::new(NAME, ProxySpec::default());
        defaults.metadata.namespace = Some(namespace.into());
        let component = Component { proxy: &defaults, name: NAME.into(), label: "forward" };
        let spec = json!({
            "selector": { "matchLabels": component.labels() },
            // Two pods on one node would need the same ports, so there is no surge.
            "updateStrategy": { "type": "RollingUpdate", "rollingUpdate": { "maxUnavailable": 1 } },
            "template": self.pod_template(&component, image),
        });
        component.object("apps/v1", "DaemonSet", json!({ "spec": spec }))
    }

    fn pod_template(&self, component: &Component, image: &str) -> Value {
        let mut args = vec!["forward".into(), format!("--proxy={}", self.proxy)];
        args.extend(self.listeners.iter().map(|(at, target)| format!("--listen={at}={target}")));
        args.push(format!("--metrics-port={}", self.metrics_port));
        let pod = Pod {
            default_image: image,
            args,
            ports: vec![("metrics", self.metrics_port)],
            metrics_port: self.metrics_port,
            lowest_port: self
                .listeners
                .iter()
                .map(|(at, _)| at.port())
                .fold(self.metrics_port, u16::min),
            host_network: true,
            resources: &serde_json::from_value(json!({
                "requests": { "cpu": "20m", "memory": "32Mi" },
                "limits": { "memory": "256Mi" },
            }))
            .expect("these are resources"),
            stops_within: DRAIN_TIMEOUT,
        };
        let mut template = pod.template(component);

        // The cluster's network and its DNS may need the apiserver, so these pods need neither.
        let spec = &mut template["spec"];
        spec["dnsPolicy"] = "Default".into();
        spec["priorityClassName"] = "system-node-critical".into();
        spec["tolerations"] = json!([{ "operator": "Exists" }]);
        spec["nodeSelector"] = json!({ "kubernetes.io/os": "linux" });
        spec["serviceAccountName"] = Value::Null;
        spec["automountServiceAccountToken"] = false.into();

        spec["initContainers"] = self.init_containers(&spec["containers"][0]);
        template
    }

    /// Gives the node the listeners' addresses, unless every host has them.
    fn init_containers(&self, main: &Value) -> Value {
        let addresses = self.listeners.iter().map(|(address, _)| address.ip());
        let addresses: BTreeSet<_> =
            addresses.filter(|it| !it.is_loopback() && !it.is_unspecified()).collect();
        if addresses.is_empty() {
            return Value::Null;
        }
        let mut args = vec!["add-address".to_owned()];
        args.extend(addresses.iter().map(ToString::to_string));
        let mut container = json!({ "name": "add-address", "args": args });
        for shared in ["image", "resources", "securityContext", "terminationMessagePolicy"] {
            container[shared] = main[shared].clone();
        }
        // The binary has no file capability for this one, so only root gets it.
        let context = &mut container["securityContext"];
        context["runAsNonRoot"] = false.into();
        context["runAsUser"] = 0.into();
        context["capabilities"]["add"] = json!(["NET_ADMIN"]);
        json!([container])
    }
}

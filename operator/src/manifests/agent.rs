//! The agents of a remote cluster, as `seedgate join` prints them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::api::DynamicObject;
use seedgate_core::config::Target;
use seedgate_tunnel::files::Files;
use seedgate_tunnel::services::ServiceTarget;
use serde_json::{Value, json};

use super::component::Component;
use super::hub::{DRAIN_TIMEOUT, HEALTH_PORT};
use super::json::object;
use super::pod::Pod;
use super::rbac::{named, role_and_binding, rule, service_account};
use super::workload;
use crate::api::proxy::{Proxy, ProxySpec, Workload};
use crate::kube::object::Key;
use crate::routes::digest::short_digest;

pub(crate) const DEFAULT_NAMESPACE: &str = "seedgate-agent";

/// The name that the first release gave to the objects of every cluster's agents.
pub(crate) const RELEASED_NAME: &str = "seedgate-agent";

/// The most characters of a cluster's name that go into that of its agents.
const MAX_CLUSTER_NAME: usize = 24;

/// The Secret's key for the URL of the HTTP proxy, which may hold a password.
const HTTP_PROXY_KEY: &str = "http-proxy";

/// How the agents of one cluster run.
pub(crate) struct Agents<'a> {
    /// The name of all of their objects.
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) replicas: u8,
    pub(crate) image: &'a str,
    /// The `host:port` that they dial.
    pub(crate) hub: &'a str,
    pub(crate) server_name: &'a str,
    pub(crate) targets: &'a [Target],
    pub(crate) services: &'a [ServiceTarget],
    pub(crate) http_proxy: Option<&'a str>,
}

/// A name for the agents of `cluster` that those of no other cluster or seed have. `hub` is what
/// tells this seed from others.
pub(crate) fn unique_name(cluster: &Key, hub: &[&str]) -> String {
    let (_, name) = cluster.parts();
    let start: String = name.chars().take(MAX_CLUSTER_NAME).collect();
    format!("{RELEASED_NAME}-{start}-{}", short_digest(&[&[cluster.as_str()], hub].concat()))
}

impl Agents<'_> {
    /// `files` holds the agents' key and certificates, which go into their Secret.
    pub(crate) fn objects(&self, files: Files) -> Vec<DynamicObject> {
        // The seed's node selector and the like mean nothing in another cluster.
        let mut defaults = Proxy::new(self.name, ProxySpec::default());
        defaults.metadata.namespace = Some(self.namespace.into());
        let component = Component { proxy: &defaults, name: self.name.into(), label: "agent" };

        let mut objects = Vec::new();
        // Another namespace may hold pods that the restricted standard would lock out.
        if self.namespace == DEFAULT_NAMESPACE {
            objects.push(restricted_namespace());
        }
        objects.push(service_account(&component));
        // The agents store renewed certificates. Clients of the tunnel bring their own credentials.
        let rules = [named(rule("", "secrets", "get list watch patch"), self.name)];
        objects.extend(role_and_binding(&component, Some(self.namespace), self.name, &rules));
        objects.push(self.secret(&component, files));
        let mut template = self.pod_template(&component);
        workload::spread(&component, &mut template);
        objects.push(workload::deployment(&component, self.replicas.into(), template));
        objects.extend(workload::disruption_budget(&component, Workload::Deployment, None));
        objects
    }

    fn secret(&self, component: &Component, mut files: Files) -> DynamicObject {
        if let Some(url) = self.http_proxy {
            files.insert(HTTP_PROXY_KEY.into(), url.into());
        }
        let data: BTreeMap<_, _> =
            files.into_iter().map(|(key, text)| (key, ByteString(text.into()))).collect();
        component.object("v1", "Secret", json!({ "data": data }))
    }

    fn pod_template(&self, component: &Component) -> Value {
        let mut args = vec![
            "agent".into(),
            format!("--secret={}", self.name),
            format!("--hub={}", self.hub),
            format!("--server-name={}", self.server_name),
        ];
        args.extend(self.targets.iter().map(|target| format!("--target={target}")));
        args.extend(self.services.iter().map(|service| format!("--service={service}")));
        let pod = Pod {
            default_image: self.image,
            args,
            ports: vec![("health", HEALTH_PORT)],
            metrics_port: HEALTH_PORT,
            lowest_port: HEALTH_PORT,
            host_network: false,
            resources: &component.proxy.spec.resources,
            stops_within: DRAIN_TIMEOUT,
        };
        let mut template = pod.template(component);
        if self.http_proxy.is_some() {
            let from = json!({ "secretKeyRef": { "name": self.name, "key": HTTP_PROXY_KEY } });
            template["spec"]["containers"][0]["env"] =
                json!([{ "name": "SEEDGATE_HTTP_PROXY", "valueFrom": from }]);
        }
        template
    }
}

fn restricted_namespace() -> DynamicObject {
    let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
    let metadata = json!({ "name": DEFAULT_NAMESPACE, "labels": labels });
    object(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }))
}

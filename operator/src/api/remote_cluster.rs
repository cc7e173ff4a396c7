//! The `RemoteCluster` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::Cidr;
use super::{HealthCheck, Hostname};

const SERVICE_NAME_RULE: &str = "!has(self.spec.tunnel) || !has(self.spec.tunnel.services) || \
    self.spec.tunnel.services.all(it, size(self.metadata.name) + size(it.name) < 63)";
const SERVICE_NAME_ADVICE: &str =
    "each of spec.tunnel.services becomes the Service <cluster>-<name>, of at most 63 characters";

/// How the cluster is reached, and under which names.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "seedgate.io",
    version = "v1alpha1",
    kind = "RemoteCluster",
    namespaced,
    category = "seedgate",
    status = "RemoteClusterStatus",
    derive = "PartialEq",
    attr = "allow(missing_docs)",
    doc = "A cluster hosted elsewhere, whose API is served through the proxy.",
    validation = Rule::new(super::NAME_RULE).message(super::NAME_ADVICE),
    validation = Rule::new(SERVICE_NAME_RULE).message(SERVICE_NAME_ADVICE),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Agents", type_ = "integer", json_path = ".status.tunnel.agents"),
    printcolumn(name = "Agent version", type_ = "string", priority = 1, json_path = ".status.tunnel.agentVersion"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.kubeconfigSecretRef) != has(self.tunnel)",
    "message": "set exactly one of kubeconfigSecretRef and tunnel \
        (write `tunnel: {}` for the defaults)",
}]))]
pub struct RemoteClusterSpec {
    /// The names that lead to the cluster on the proxy's SNI port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub(crate) hostnames: Vec<Hostname>,
    /// The CIDRs that may connect through the proxy. Unset admits all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub(crate) allow_from: Option<Vec<Cidr>>,
    /// How the proxy checks each address: tcp, or an HTTPS path such as /readyz. Unset is no check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) health_check: Option<HealthCheck>,
    /// For a cluster that accepts connections: a Secret of this namespace with its kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kubeconfig_secret_ref: Option<KubeconfigRef>,
    /// For a cluster behind NAT: its agents dial the hub. `seedgate join` prints them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tunnel: Option<Tunnel>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct KubeconfigRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub(crate) name: String,
    /// The key that holds the kubeconfig. A Secret without `kubeconfig` may have it in `value`.
    #[serde(default = "default_key")]
    #[schemars(length(min = 1, max = 253))]
    pub(crate) key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tunnel {
    /// The Proxy whose hub the agents dial. By default, the oldest one that has a hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proxy_ref: Option<ProxyRef>,
    /// What the tunnel carries beside the apiserver. The agents must list each name too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    // If this were a map, a server-side apply of `services: []` would remove all of `tunnel`.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.name == b.name))",
        "message": "two services have the same name",
    }]))]
    pub(crate) services: Vec<TunnelService>,
    /// The CA of the cluster's apiserver, in base64 as in a kubeconfig. Only a ClusterProfile uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16384), extend("format" = "byte"))]
    pub(crate) certificate_authority_data: Option<String>,
}

/// A named service, which is published as the Service `<cluster>-<name>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TunnelService {
    /// The name that `seedgate join --service` gives it.
    #[schemars(length(max = 32), pattern(r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self != 'apiserver'",
        "message": "the tunnel always carries the apiserver: choose another name",
    }]))]
    pub(crate) name: String,
    /// The port of its Service in the seed.
    #[schemars(range(min = 1))]
    pub(crate) port: u16,
    /// The names that lead to it on the proxy's SNI port. It must then speak TLS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub(crate) hostnames: Vec<Hostname>,
    /// Whether the proxy's tunneling port leads to it, by HTTP CONNECT.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) connect: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ProxyRef {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoteClusterStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    /// The version of Kubernetes. For a tunnel, the agents report it unless they have `--target`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<String>,
    /// Whether `Ready` has ever been true. It tells a lost cluster from one that has yet to join.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_been_ready: bool,
    /// Where connections go: the cluster's apiservers, or the hubs that hold its tunnel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) addresses: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tunnel: Option<TunnelStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TunnelStatus {
    /// The Proxy whose hub serves the cluster, as `namespace/name`.
    pub(crate) proxy: String,
    /// The `host:port` that agents dial.
    pub(crate) hub: String,
    /// The name that agents ask for, and expect in the hub's certificate.
    pub(crate) server_name: String,
    /// The image that the hub runs.
    pub(crate) image: String,
    /// The cluster's port on the hub's pods. It never changes.
    pub(crate) port: u16,
    /// The most agents that any hub is connected to.
    pub(crate) agents: u32,
    /// When the newest certificate of the agents expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) certificate_expires: Option<Time>,
    /// The name of the agents' objects in the remote cluster, which `seedgate join` prints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent_name: Option<String>,
    /// The version of the agent that has been connected the longest. The first release tells none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent_version: Option<String>,
    /// Each of `spec.tunnel.services`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) services: Vec<TunnelServiceStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TunnelServiceStatus {
    pub(crate) name: String,
    /// Its port on the hub's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) port: Option<u16>,
    /// Whether it is published, and a connected agent lists it.
    pub(crate) ready: bool,
    /// Why it is ready or not, in one word.
    pub(crate) reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
}

impl RemoteCluster {
    pub(crate) fn named_services(&self) -> &[TunnelService] {
        self.spec.tunnel.as_ref().map_or(&[], |tunnel| &tunnel.services)
    }

    pub(crate) fn tunnel_status(&self) -> Option<&TunnelStatus> {
        self.status.as_ref()?.tunnel.as_ref()
    }
}

impl KubeconfigRef {
    pub(crate) const DEFAULT_KEY: &str = "kubeconfig";
}

fn default_key() -> String {
    KubeconfigRef::DEFAULT_KEY.into()
}

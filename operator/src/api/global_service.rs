//! The `GlobalService` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::Cidr;
use super::{HealthCheck, Hostname};

/// Which Service of which clusters, and under which names.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "seedgate.io",
    version = "v1alpha1",
    kind = "GlobalService",
    namespaced,
    category = "seedgate",
    status = "GlobalServiceStatus",
    derive = "PartialEq",
    attr = "allow(missing_docs)",
    doc = "One address for a LoadBalancer Service that runs in several RemoteClusters.",
    validation = Rule::new(super::NAME_RULE).message(super::NAME_ADVICE),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Members", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct GlobalServiceSpec {
    /// Chooses the members among the RemoteClusters of this namespace. `{}` chooses all.
    pub(crate) cluster_selector: LabelSelector,
    /// The LoadBalancer Service in each member.
    pub(crate) service: ServiceRef,
    /// The TCP ports of that Service to publish.
    #[schemars(length(min = 1, max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["port"]))]
    pub(crate) ports: Vec<Port>,
    /// The CIDRs that may connect through the proxy. Unset admits all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub(crate) allow_from: Option<Vec<Cidr>>,
    /// How the proxy checks each address: tcp, or an HTTPS path such as /readyz. Unset is no check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) health_check: Option<HealthCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServiceRef {
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub(crate) namespace: String,
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Port {
    /// The port's number, here and in the members.
    #[schemars(range(min = 1))]
    pub(crate) port: u16,
    /// The names that lead to this port on the proxy's SNI port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub(crate) hostnames: Vec<Hostname>,
    /// For members behind a tunnel: the named service, which must have this port. By default, the
    /// one that is called like the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub(crate) tunnel_service: Option<String>,
}

/// What the operator last saw of the members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GlobalServiceStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    /// Each RemoteCluster that the selector chooses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) members: Vec<MemberStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MemberStatus {
    /// The RemoteCluster's name.
    pub(crate) name: String,
    /// Whether its Service was read, and has addresses.
    pub(crate) ready: bool,
    /// Why it is ready or not, in one word.
    pub(crate) reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    /// The published addresses. While the member's API can't be read, the last known ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) addresses: Vec<String>,
    /// The published ports that the member has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ports: Vec<u16>,
    /// The UID of the RemoteCluster and the Service that the addresses were read from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) source: String,
}

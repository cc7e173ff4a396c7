//! The `Proxy` resource: one installation of seedgate, as its operator describes it.
//!
//! The types take all that the API's schema admits, because one object that failed to parse would
//! fail the list of all. `Proxy::check` repeats the schema's rules for files that no API
//! server has seen.

#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

mod budget;
mod check;
mod extra_args;
mod parse;
mod rules;
mod serve;
mod service;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use super::values::{Cidr, GoDuration, Name, Resources};
pub(crate) use super::values::{MemorySize, NamespaceHosts, PodTemplatePatch};
use crate::api::hub::HubSpec;
pub(crate) use budget::DisruptionBudget;
pub use check::InvalidProxy;
pub(crate) use check::field_error;
pub(crate) use parse::{parse_document, read_strictly};
pub(crate) use serve::Serve;
pub use serve::{AccessLog, LogFormat, LogLevel, ServeSettings};
pub(crate) use service::ServiceType;
pub use service::{IpFamily, IpFamilyPolicy, ServiceSettings, TrafficPolicy};

/// Leaves room, within a label's 63 characters, for the suffixes of derived names.
const LONGEST_NAME: usize = 50;

/// What to run, and behind which Service.
#[derive(Clone, Debug, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "seedgate.io",
    version = "v1alpha1",
    kind = "Proxy",
    namespaced,
    category = "seedgate",
    doc = "An installation of seedgate: its pods, their permissions and their LoadBalancer Service.",
    status = "ProxyStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    attr = "allow(missing_docs)",
    attr = "non_exhaustive",
    derive = "PartialEq",
    printcolumn(name = "Workload", type_ = "string", json_path = ".spec.workload"),
    printcolumn(name = "Pods", type_ = "string", json_path = ".status.pods"),
    printcolumn(name = "Address", type_ = "string", json_path = ".status.address"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [json!({
    "rule": "!has(self.hub) || (has(self.serve.sniPort) ? self.serve.sniPort != 0 : !self.serve.namespaced)",
    "message": check::HUB_WITHOUT_SNI,
}), json!({
    "rule": "(has(self.template) && self.template) == (has(oldSelf.template) && oldSelf.template)",
    "message": "template can't be changed: create another Proxy",
}), json!({
    "rule": "self.workload != 'DaemonSet' || !has(self.disruptionBudget) \
        || !(has(self.disruptionBudget.maxUnavailable) \
        || has(self.disruptionBudget.minAvailable) && type(self.disruptionBudget.minAvailable) != int)",
    "message": budget::NO_REPLICA_COUNT,
})]))]
#[non_exhaustive]
pub struct ProxySpec {
    /// Deployment runs a number of replicas; DaemonSet runs one pod on each node.
    pub workload: Workload,
    /// The number of pods in a Deployment. kubectl scale and autoscalers set it.
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// The image of the pods. By default the operator's own.
    #[schemars(pattern(r"^\S+$"))]
    pub image: Option<String>,
    /// Names of Secrets that hold credentials for the image's registry.
    pub image_pull_secrets: Vec<String>,
    /// The CPU and memory of each pod.
    pub resources: Resources,
    /// Labels that a node must have to run the pods.
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the pods tolerate.
    pub tolerations: Vec<Toleration>,
    /// The PriorityClass of the pods.
    pub priority_class_name: Option<String>,
    /// More labels for the pods. Those that seedgate selects by can't be replaced.
    pub pod_labels: BTreeMap<String, String>,
    /// More annotations for the pods.
    pub pod_annotations: BTreeMap<String, String>,
    /// More labels for all objects of the installation, and for the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) common_labels: Option<BTreeMap<String, String>>,
    /// The pods listen on their nodes' addresses. A rollout then stops a pod before it starts the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host_network: Option<bool>,
    /// A strategic merge patch for the template of the proxy's pods, whose container is called seedgate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pod_template: Option<PodTemplatePatch>,
    /// The PodDisruptionBudget of the proxy's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) disruption_budget: Option<DisruptionBudget>,
    /// The flags of seedgate serve.
    pub(crate) serve: Serve,
    /// The LoadBalancer Service. It is never deleted, and never made a second time.
    pub service: ServiceSettings,
    /// The hub, for clusters behind NAT. Without it, no further pod runs.
    pub hub: Option<HubSpec>,
    /// Nothing is installed. The Proxy only holds settings for the parametersRef of a GatewayClass or a Gateway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) template: bool,
}

impl Default for ProxySpec {
    fn default() -> Self {
        Self {
            workload: Workload::Deployment,
            replicas: 3,
            image: None,
            image_pull_secrets: Vec::new(),
            resources: Resources::default(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            priority_class_name: None,
            pod_labels: BTreeMap::new(),
            pod_annotations: BTreeMap::new(),
            common_labels: None,
            host_network: None,
            pod_template: None,
            disruption_budget: None,
            serve: Serve::default(),
            service: ServiceSettings::default(),
            hub: None,
            template: false,
        }
    }
}

impl ProxySpec {
    /// Whether the proxy's pods share their nodes' network.
    pub fn is_on_host_network(&self) -> bool {
        self.host_network == Some(true)
    }

    /// The value that the user gives this label on the proxy's pods.
    pub(crate) fn pod_label(&self, key: &str) -> Option<&str> {
        let metadata = self.pod_template.as_ref().and_then(|patch| patch.0.get("metadata"));
        let patched = metadata.and_then(|metadata| metadata["labels"][key].as_str());
        let common = self.common_labels.as_ref().and_then(|labels| labels.get(key));
        patched.or(self.pod_labels.get(key).or(common).map(String::as_str))
    }

    /// Takes all labels that the user gives off the proxy's pods.
    pub(crate) fn clear_pod_labels(&mut self) {
        self.pod_labels.clear();
        self.common_labels = None;
        let metadata = self.pod_template.as_mut().and_then(|patch| patch.0.get_mut("metadata"));
        if let Some(metadata) = metadata.and_then(|metadata| metadata.as_object_mut()) {
            metadata.remove("labels");
        }
    }
}

/// The kind of object that runs the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Workload {
    /// A number of replicas, spread over hosts and zones.
    Deployment,
    /// One pod on each node.
    DaemonSet,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProxyStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// The load balancer's first address or host name.
    pub address: Option<String>,
    /// Available pods and wanted pods, such as 2/3.
    pub pods: Option<String>,
    /// The number of pods that exist, for autoscalers.
    // The API server refuses a null in the fields of the scale subresource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replicas: Option<i32>,
    /// The label selector of the pods, for autoscalers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) selector: Option<String>,
    /// The Service that has been seen to exist. While it is named here, it is not created again.
    pub service: Option<String>,
    /// Ready, and the conditions that it sums up.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl Proxy {
    /// The name of the LoadBalancer Service.
    pub(crate) fn service_name(&self) -> String {
        self.spec.service.name.as_ref().map_or_else(|| self.name_any(), |name| name.0.clone())
    }

    /// The namespace of the Proxy, its pods and its Service.
    pub(crate) fn namespace_or_default(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    /// The CustomResourceDefinition, with what the derive can't express.
    pub(crate) fn definition() -> serde_json::Value {
        let mut definition = json!(<Self as kube::CustomResourceExt>::crd());
        let schema = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["default"] = json!({});
        schema["x-kubernetes-validations"] = json!([{
            "rule": format!(
                "self.metadata.name.size() <= {LONGEST_NAME} && self.metadata.name.matches('^[a-z][-a-z0-9]*$')"
            ),
            "message": format!("metadata.name {}", check::name_rule()),
        }]);
        definition
    }
}

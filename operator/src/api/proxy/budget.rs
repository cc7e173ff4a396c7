//! The `disruptionBudget` section of a `Proxy`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Workload;

const TWO_BOUNDS: &str = "set minAvailable or maxUnavailable, not both";
const POD_COUNT: &str = "must be a number of pods, or a percentage such as 25%";
pub(super) const NO_REPLICA_COUNT: &str =
    "a DaemonSet has no replica count, so its disruptionBudget takes only a number in minAvailable";

/// How many pods an eviction may take. By default, one of a Deployment, and all but one of a DaemonSet.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [json!({
    "rule": "!has(self.minAvailable) || !has(self.maxUnavailable)",
    "message": TWO_BOUNDS,
})]))]
pub(crate) struct DisruptionBudget {
    /// With false, there is no PodDisruptionBudget.
    pub(crate) enabled: Option<bool>,
    /// The pods that must stay available.
    #[schemars(schema_with = "pod_count")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) min_available: Option<IntOrString>,
    /// The pods that may be unavailable.
    #[schemars(schema_with = "pod_count")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_unavailable: Option<IntOrString>,
}

impl DisruptionBudget {
    /// The first field that the API server would refuse, and its rule.
    pub(super) fn broken_rule(&self, workload: Workload) -> Option<(&'static str, &'static str)> {
        if !self.min_available.iter().all(is_pod_count) {
            return Some(("spec.disruptionBudget.minAvailable", POD_COUNT));
        }
        if !self.max_unavailable.iter().all(is_pod_count) {
            return Some(("spec.disruptionBudget.maxUnavailable", POD_COUNT));
        }
        if self.min_available.is_some() && self.max_unavailable.is_some() {
            return Some(("spec.disruptionBudget", TWO_BOUNDS));
        }
        let needs_replica_count = self.max_unavailable.is_some()
            || matches!(self.min_available, Some(IntOrString::String(_)));
        (needs_replica_count && workload == Workload::DaemonSet)
            .then_some(("spec", NO_REPLICA_COUNT))
    }
}

fn is_pod_count(count: &IntOrString) -> bool {
    match count {
        IntOrString::Int(number) => *number >= 0,
        IntOrString::String(text) => (0..=100).any(|percent| *text == format!("{percent}%")),
    }
}

fn pod_count(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 32,
        "x-kubernetes-validations": [{
            "rule": "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^([1-9]?[0-9]|100)%$')",
            "message": POD_COUNT,
        }],
    })
}

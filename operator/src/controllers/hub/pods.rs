//! The hub's pods, and the tunnels that each says it holds.
//!
//! The hub faces the internet, so it may write one thing only: a ConfigMap, with a key for each
//! pod. Which pods exist, and their addresses, come from Kubernetes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::discovery::v1::Endpoint;
use kube::ResourceExt;
use seedgate_tunnel::Connected;

use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::controllers::context::Context;
use crate::controllers::publish::SERVICE_NAME_LABEL;
use crate::kube::conditions::{Cause, ConditionStatus};
use crate::manifests;

/// One hub's pods, by their names.
#[derive(Default)]
pub(super) struct Pods(BTreeMap<String, Pod>);

#[derive(Default)]
struct Pod {
    /// One for each address family, by its addresses.
    endpoints: BTreeMap<Vec<String>, Endpoint>,
    connected: Connected,
}

impl Pods {
    /// Also creates the ConfigMap, and removes from it the reports of pods that are gone.
    pub(super) async fn find(context: &Context, proxy: &Proxy) -> Result<Self, Cause> {
        let name = manifests::hub::name(proxy);
        let mut pods = Self::default();
        for slice in context.hub_slices.starting_with(proxy.namespace_or_default(), "") {
            if slice.labels().get(SERVICE_NAME_LABEL) == Some(&name) {
                pods.add_endpoints(&slice.endpoints);
            }
        }
        let remove_old_reports = |reports: &mut ConfigMap| {
            if let Some(data) = &mut reports.data {
                data.retain(|pod, _| pods.0.contains_key(pod));
            }
        };
        let reports = context.hub_reports.apply(proxy, &name, remove_old_reports).await?;
        pods.add_reports(&reports);
        Ok(pods)
    }

    /// The endpoints of the pods that hold the tunnel of the cluster `id`.
    pub(super) fn endpoints(&self, id: &str) -> Vec<Endpoint> {
        self.holding(id).flat_map(|pod| pod.endpoints.values().cloned()).collect()
    }

    /// The most agents of the cluster `id` that are connected to one pod.
    pub(super) fn most_agents(&self, id: &str) -> u32 {
        let reported = self.holding(id).map(|pod| pod.connected[id]).max().unwrap_or_default();
        // A hub could report a number that the signed integer in the status can't hold.
        reported.min(u16::MAX.into())
    }

    pub(super) fn readiness(&self, replicas: u8) -> ConditionStatus {
        let ready = self.0.values().filter(|pod| pod.is_ready()).count();
        let message = format!("{ready} of {replicas} pods are ready");
        if ready == 0 {
            ConditionStatus::no(Reason::Unavailable, message)
        } else {
            ConditionStatus::yes(Reason::Available, message)
        }
    }

    fn add_endpoints(&mut self, endpoints: &[Endpoint]) {
        for Endpoint { addresses, conditions, target_ref, .. } in endpoints.iter().cloned() {
            let Some(name) = target_ref.as_ref().and_then(|pod| pod.name.clone()) else { continue };
            let endpoint = Endpoint { addresses, conditions, target_ref, ..Endpoint::default() };
            self.0.entry(name).or_default().endpoints.insert(endpoint.addresses.clone(), endpoint);
        }
    }

    fn add_reports(&mut self, reports: &ConfigMap) {
        for (name, report) in reports.data.iter().flatten() {
            if let Some(pod) = self.0.get_mut(name) {
                pod.connected = serde_json::from_str(report).unwrap_or_default();
            }
        }
    }

    fn holding(&self, id: &str) -> impl Iterator<Item = &Pod> {
        self.0.values().filter(move |pod| pod.is_serving() && pod.connected.contains_key(id))
    }
}

impl Pod {
    /// Kubernetes takes an endpoint without the condition for a ready one.
    fn is_ready(&self) -> bool {
        let is_ready = |endpoint: &Endpoint| {
            endpoint.conditions.as_ref().is_none_or(|conditions| conditions.ready != Some(false))
        };
        self.endpoints.values().any(is_ready)
    }

    /// Whether the pod is ready, or still at work while it terminates.
    fn is_serving(&self) -> bool {
        let mut conditions = self.endpoints.values().flat_map(|endpoint| &endpoint.conditions);
        self.is_ready() || conditions.any(|conditions| conditions.serving == Some(true))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_exists_and_serves_holds_the_tunnels_that_it_reports() {
        let endpoint = |name: &str, ready: bool, serving: bool| {
            let conditions = json!({ "ready": ready, "serving": serving });
            let pod = json!({ "name": name });
            let endpoint =
                json!({ "addresses": [name], "conditions": conditions, "targetRef": pod });
            serde_json::from_value(endpoint).unwrap()
        };
        let mut pods = Pods::default();
        pods.add_endpoints(&[
            endpoint("ready", true, true),
            endpoint("draining", false, true),
            endpoint("unready", false, false),
            endpoint("garbled", true, true),
        ]);
        let data = json!({
            "ready": r#"{"a": 1, "b": 4000000000}"#,
            "draining": r#"{"a": 2}"#,
            "unready": r#"{"a": 3}"#,
            "gone": r#"{"a": 4}"#,
            "garbled": "{",
        });
        pods.add_reports(&serde_json::from_value(json!({ "data": data })).unwrap());

        let holders: Vec<_> = pods.endpoints("a").into_iter().flat_map(|it| it.addresses).collect();
        assert_eq!(holders, ["draining", "ready"]);
        assert_eq!(pods.most_agents("a"), 2);
        assert_eq!(pods.most_agents("b"), 65_535);
        assert_eq!(
            pods.readiness(4),
            ConditionStatus::yes(Reason::Available, "2 of 4 pods are ready")
        );
    }
}

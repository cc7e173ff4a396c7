//! The hub's pods, and the tunnels that each says it holds.
//!
//! The hub faces the internet, so it may write one thing only: a ConfigMap, with two keys for each
//! pod. Which pods exist, and their addresses, come from Kubernetes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::discovery::v1::Endpoint;
use kube::ResourceExt;
use seedgate_tunnel::Connected;
use seedgate_tunnel::reports::Reports;

use super::registry::Entry;
use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::controllers::context::Context;
use crate::controllers::publish::SERVICE_NAME_LABEL;
use crate::kube::client::abridge;
use crate::kube::conditions::ConditionStatus;
use crate::manifests;

/// One hub's pods, by their names.
#[derive(Default)]
pub(super) struct Pods(BTreeMap<String, Pod>);

/// What the pods that hold one cluster's tunnel say of it.
#[derive(Default, PartialEq)]
pub(super) struct Holders {
    pub(super) endpoints: Vec<Endpoint>,
    /// The most agents that are connected to one pod.
    pub(super) most_agents: u32,
    pub(super) agent_version: Option<String>,
    pub(super) kubernetes_version: Option<String>,
    /// The ports of the named services that an agent lists.
    pub(super) listed: BTreeSet<u16>,
}

#[derive(Default)]
struct Pod {
    /// One for each address family, by its addresses.
    endpoints: BTreeMap<Vec<String>, Endpoint>,
    connected: Connected,
    reports: Reports,
}

impl Pods {
    pub(super) fn find(context: &Context, proxy: &Proxy) -> Self {
        let name = manifests::hub::name(proxy);
        let mut pods = Self::default();
        for slice in context.hub_slices.starting_with(proxy.namespace_or_default(), "") {
            if slice.labels().get(SERVICE_NAME_LABEL) == Some(&name) {
                pods.add_endpoints(&slice.endpoints);
            }
        }
        if let Some(reports) = context.hub_reports.get(proxy.namespace_or_default(), &name) {
            pods.add_reports(&reports);
        }
        pods
    }

    pub(super) fn holders(&self, cluster: &Entry) -> Holders {
        let mut holders = Holders::default();
        for pod in self.0.values().filter(|pod| pod.is_serving()) {
            let Some(&agents) = pod.connected.get(&cluster.id) else { continue };
            holders.endpoints.extend(pod.endpoints.values().cloned());
            // A hub could report a number that the signed integer in the status can't hold.
            holders.most_agents = holders.most_agents.max(agents.min(u16::MAX.into()));

            let Reports { agents, kubernetes, listed } = &pod.reports;
            let version =
                |all: &BTreeMap<u16, String>| all.get(&cluster.port).map(|it| abridge(it));
            holders.agent_version = holders.agent_version.or_else(|| version(agents));
            holders.kubernetes_version = holders.kubernetes_version.or_else(|| version(kubernetes));
            holders.listed.extend(cluster.services.values().filter(|port| listed.contains(port)));
        }
        holders
    }

    /// Removes the reports of pods that are gone.
    pub(super) fn remove_other_reports(&self, reports: &mut ConfigMap) {
        if let Some(data) = &mut reports.data {
            data.retain(|key, _| self.0.keys().any(|pod| pod == key || Reports::key(pod) == *key));
        }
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
        let Some(data) = &reports.data else { return };
        for (name, pod) in &mut self.0 {
            if let Some(text) = data.get(name) {
                pod.connected = serde_json::from_str(text).unwrap_or_default();
            }
            if let Some(text) = data.get(&Reports::key(name)) {
                pod.reports = Reports::from_json(text).unwrap_or_default();
            }
        }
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
            "ready_agents": r#"{"version":1,"agents":{"1.2":[1]},"kubernetes":{},"listed":[2,9]}"#,
            "unready_agents": r#"{"version":1,"agents":{},"kubernetes":{"v1":[1]},"listed":[3]}"#,
            "gone_agents": "{}",
        });
        let mut reports = serde_json::from_value(json!({ "data": data })).unwrap();
        pods.add_reports(&reports);

        let services = [("x".into(), 2), ("y".into(), 3)].into();
        let holders =
            pods.holders(&Entry { id: "a".into(), port: 1, services, ..Entry::default() });
        let names: Vec<_> = holders.endpoints.into_iter().flat_map(|it| it.addresses).collect();
        assert_eq!(names, ["draining", "ready"]);
        assert_eq!(holders.most_agents, 2);
        assert_eq!(holders.agent_version.unwrap(), "1.2");
        assert_eq!(holders.kubernetes_version, None);
        assert_eq!(holders.listed, [2].into());
        assert_eq!(pods.holders(&Entry { id: "b".into(), ..Entry::default() }).most_agents, 65_535);

        pods.remove_other_reports(&mut reports);
        let left = ["draining", "garbled", "ready", "ready_agents", "unready", "unready_agents"];
        assert_eq!(Vec::from_iter(reports.data.unwrap().into_keys()), left);
        assert_eq!(
            pods.readiness(4),
            ConditionStatus::yes(Reason::Available, "2 of 4 pods are ready")
        );
    }
}

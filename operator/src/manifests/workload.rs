//! The workloads, and how they are rolled out, spread and disrupted.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::component::Component;
use super::patch;
use super::pod::Pod;
use crate::api::json::items;
use crate::api::proxy::{DisruptionBudget, InvalidProxy, Proxy, ProxySpec, Workload};

/// Lets kube-proxy and the load balancer learn of a new pod before the next old one is stopped.
const MIN_READY_SECONDS: u32 = 5;

const STATE_VOLUME: &str = "state-dir";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The workload that runs `seedgate serve`, and its disruption budget.
pub(super) fn for_proxy(
    component: &Component,
    default_image: &str,
) -> Result<Vec<DynamicObject>, InvalidProxy> {
    let spec = &component.proxy.spec;
    let serve = &spec.serve;
    let ports = [
        ("sni", serve.sni()),
        ("tunneling", serve.tunneling()),
        ("health", Some(serve.health_port)),
        ("metrics", serve.separate_metrics()),
    ];
    let shutdown_phases =
        [Some(&serve.term_delay), serve.drain_grace.as_ref(), Some(&serve.drain_timeout)];
    // A Gateway may get a listener on any port at any time, and that must not restart the pods.
    let lowest_dynamic_port = if serve.gateways().is_empty() { u16::MAX } else { 0 };
    let pod = Pod {
        default_image,
        args: args(component.proxy),
        ports: ports.into_iter().filter_map(|(name, port)| Some((name, port?))).collect(),
        metrics_port: serve.metrics_port,
        lowest_port: serve.fixed_ports().into_iter().fold(lowest_dynamic_port, u16::min),
        host_network: spec.is_on_host_network(),
        resources: &spec.resources,
        stops_within: shutdown_phases.into_iter().filter_map(|phase| phase?.get()).sum(),
    };
    let mut template = pod.template(component);
    adapt_to_proxy(&mut template, serve.state_dir());
    if spec.workload == Workload::Deployment {
        spread(component, &mut template);
    }
    let template =
        patch::apply(component, template, spec.pod_template.as_ref(), "spec.podTemplate")?;
    let mut objects = vec![match spec.workload {
        Workload::Deployment => deployment(component, spec.replicas, template),
        Workload::DaemonSet => daemon_set(component, template),
    }];
    objects.extend(disruption_budget(component, spec.workload, spec.disruption_budget.as_ref()));
    Ok(objects)
}

fn args(proxy: &Proxy) -> Vec<String> {
    let ProxySpec { serve, service, hub, .. } = &proxy.spec;
    let mut args = vec!["serve".to_owned()];
    if service.update_ports {
        args.push(format!("--lb-name={}", proxy.service_name()));
        for extra in service.extra_ports() {
            args.push(format!("--lb-extra-ports={}:{}", extra.port, extra.target()));
        }
        if !service.publishes_health_port() {
            args.push("--lb-publish-health=false".into());
        }
    }
    // Once there is a rule, every claim needs one, and the hub's Service claims the hub's name.
    if let Some(hub) = hub
        && !serve.namespace_hosts.is_empty()
    {
        args.push(format!("--namespace-hosts={}={}", proxy.namespace_or_default(), hub.hostname));
    }
    args.extend(serve.flags());
    args
}

/// Adds what only the proxy's pods have. An image of an older release ignores variables and a
/// probe's query, while it would refuse a flag that it doesn't know.
fn adapt_to_proxy(template: &mut Value, state_dir: Option<&str>) {
    let container = &mut template["spec"]["containers"][0];
    // Once the kubelet calls a terminating pod unready, kube-proxy stops using it as a last resort.
    container["readinessProbe"]["httpGet"]["path"] = "/readyz?exclude=shutdown".into();
    // Newer clusters copy this label from the node to the pod. Elsewhere the variable is empty.
    let field = "metadata.labels['topology.kubernetes.io/zone']";
    // Without the default `apiVersion`, a server-side apply would conflict with the stored value.
    let label = json!({ "apiVersion": "v1", "fieldPath": field });
    let zone = json!({ "name": "SEEDGATE_ZONE", "valueFrom": { "fieldRef": label } });
    let Some(path) = state_dir else {
        container["env"] = json!([zone]);
        return;
    };
    container["env"] = json!([zone, { "name": "SEEDGATE_STATE_DIR", "value": path }]);
    container["volumeMounts"] = json!([{ "name": STATE_VOLUME, "mountPath": path }]);
    template["spec"]["volumes"] = json!([{ "name": STATE_VOLUME, "emptyDir": {} }]);
    // Without this, the emptyDir would keep the cluster autoscaler from removing the pod's node.
    let annotation = &mut template["metadata"]["annotations"][SAFE_TO_EVICT];
    if annotation.is_null() {
        *annotation = STATE_VOLUME.into();
    }
}

/// Spreads a Deployment's pods over hosts and zones.
pub(super) fn spread(component: &Component, template: &mut Value) {
    let selector = json!({ "matchLabels": component.labels() });
    // Hosts are not a second spread constraint: the scheduler ignores all of a pod's constraints
    // on a node that lacks the label of one, and many clusters have no zones.
    template["spec"]["affinity"] = json!({ "podAntiAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{
            "weight": 100,
            "podAffinityTerm": {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": selector,
                "matchLabelKeys": ["pod-template-hash"],
            },
        }],
    }});
    template["spec"]["topologySpreadConstraints"] = json!([{
        "topologyKey": "topology.kubernetes.io/zone",
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": selector,
        "matchLabelKeys": ["pod-template-hash"],
    }]);
}

pub(super) fn deployment(component: &Component, replicas: i32, template: Value) -> DynamicObject {
    let spec = json!({
        "replicas": replicas,
        "selector": { "matchLabels": component.labels() },
        "strategy": rolling_update(&template),
        "minReadySeconds": MIN_READY_SECONDS,
        "template": template,
    });
    component.object("apps/v1", "Deployment", json!({ "spec": spec }))
}

fn daemon_set(component: &Component, template: Value) -> DynamicObject {
    let spec = json!({
        "selector": { "matchLabels": component.labels() },
        "updateStrategy": rolling_update(&template),
        "minReadySeconds": MIN_READY_SECONDS,
        "template": template,
    });
    component.object("apps/v1", "DaemonSet", json!({ "spec": spec }))
}

/// A new pod comes before an old one goes, unless it might have to wait for the old one's place.
fn rolling_update(template: &Value) -> Value {
    let (surge, unavailable) = if excludes_its_like(template) { (0, 1) } else { (1, 0) };
    let limits = json!({ "maxSurge": surge, "maxUnavailable": unavailable });
    json!({ "type": "RollingUpdate", "rollingUpdate": limits })
}

/// Whether a pod of `template` keeps the next version's pods off its node or out of its zone.
pub(crate) fn excludes_its_like(template: &Value) -> bool {
    let spec = &template["spec"];
    let mut ports =
        items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let apart =
        &spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    // A selector's expressions are not evaluated, so they count as a match.
    let selects_own_pods = |term: &Value| {
        let mut labels = term["labelSelector"]["matchLabels"].as_object().into_iter().flatten();
        labels.all(|(key, value)| template["metadata"]["labels"][key] == *value)
            && !items(&term["matchLabelKeys"]).iter().any(|key| key == "pod-template-hash")
    };
    spec["hostNetwork"] == true
        || ports.any(|port| port["hostPort"].as_u64().is_some_and(|number| number != 0))
        || items(apart).iter().any(selects_own_pods)
}

/// `None` if the user has turned it off.
pub(super) fn disruption_budget(
    component: &Component,
    workload: Workload,
    given: Option<&DisruptionBudget>,
) -> Option<DynamicObject> {
    let given = given.cloned().unwrap_or_default();
    if given.enabled == Some(false) {
        return None;
    }
    let (field, pods) = match (given.min_available, given.max_unavailable, workload) {
        (Some(pods), ..) => ("minAvailable", json!(pods)),
        (_, Some(pods), _) => ("maxUnavailable", json!(pods)),
        (.., Workload::Deployment) => ("maxUnavailable", json!(1)),
        // `maxUnavailable` needs a replica count, which a DaemonSet doesn't have.
        (.., Workload::DaemonSet) => ("minAvailable", json!(1)),
    };
    let spec = json!({
        field: pods,
        "selector": { "matchLabels": component.labels() },
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    Some(component.object("policy/v1", "PodDisruptionBudget", json!({ "spec": spec })))
}

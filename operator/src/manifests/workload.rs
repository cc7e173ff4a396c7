//! The workloads, and how they are rolled out, spread and disrupted.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::Part;
use super::pod::Pod;
use crate::api::proxy::Workload;

/// Lets kube-proxy and the load balancer learn of a new pod before the next old one is stopped.
const MIN_READY_SECONDS: u32 = 5;

/// The workload that runs `seedgate serve`, and its disruption budget.
pub(super) fn for_proxy(part: &Part, default_image: &str) -> [DynamicObject; 2] {
    let (spec, serve) = (&part.proxy.spec, &part.proxy.spec.serve);
    let mut args = vec!["serve".to_owned()];
    if spec.service.update_ports {
        args.push(format!("--lb-name={}", part.proxy.service_name()));
    }
    // Once there is a rule, every claim needs one, and the hub's Service claims the hub's name.
    if let Some(hub) = &spec.hub
        && !serve.namespace_hosts.is_empty()
    {
        args.push(format!("--namespace-hosts={}={}", part.proxy.home(), hub.hostname));
    }
    args.extend(serve.flags());
    let ports = [
        ("sni", serve.sni()),
        ("tunneling", serve.tunneling()),
        ("health", Some(serve.health_port)),
        ("metrics", serve.separate_metrics()),
    ];
    let stop = [&serve.term_delay, &serve.drain_timeout];
    let pod = Pod {
        default_image,
        args,
        ports: ports.into_iter().filter_map(|(name, port)| Some((name, port?))).collect(),
        metrics_port: serve.metrics_port,
        lowest_port: serve.fixed_ports().into_iter().fold(u16::MAX, u16::min),
        resources: &spec.resources,
        stops_within: stop.into_iter().filter_map(|phase| phase.get()).sum(),
    };
    match spec.workload {
        Workload::Deployment => deployment(part, spec.replicas, pod.template(part)),
        Workload::DaemonSet => daemon_set(part, pod.template(part)),
    }
}

/// A Deployment that is spread over hosts and zones, and its disruption budget.
pub(super) fn deployment(part: &Part, replicas: i32, mut template: Value) -> [DynamicObject; 2] {
    let selector = json!({ "matchLabels": part.labels() });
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
    let spec = json!({
        "replicas": replicas,
        "selector": selector,
        "strategy": surge_first(),
        "minReadySeconds": MIN_READY_SECONDS,
        "template": template,
    });
    [part.object("apps/v1", "Deployment", json!({ "spec": spec })), budget(part, "maxUnavailable")]
}

fn daemon_set(part: &Part, template: Value) -> [DynamicObject; 2] {
    let spec = json!({
        "selector": { "matchLabels": part.labels() },
        "updateStrategy": surge_first(),
        "minReadySeconds": MIN_READY_SECONDS,
        "template": template,
    });
    // `maxUnavailable` needs a replica count, which a DaemonSet doesn't have.
    [part.object("apps/v1", "DaemonSet", json!({ "spec": spec })), budget(part, "minAvailable")]
}

fn surge_first() -> Value {
    json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } })
}

fn budget(part: &Part, one_pod: &str) -> DynamicObject {
    let spec = json!({
        one_pod: 1,
        "selector": { "matchLabels": part.labels() },
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    part.object("policy/v1", "PodDisruptionBudget", json!({ "spec": spec }))
}

//! The hub of the reverse tunnels. Its Secret and its ConfigMap are the operator's to fill.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::pod::Pod;
use super::rbac::{account, grant, named, rule};
use super::{Part, workload};
use crate::api::HubSpec;
use crate::api::proxy::Proxy;
use crate::routes::services::{DEFAULT_EXPOSE_KEY, PORT_MAPPING};

/// On the hub's Service, from which Kubernetes copies it to the EndpointSlices.
pub(crate) const SERVICE_LABEL: &str = "seedgate.io/hub";

/// The defaults of `seedgate hub` and `seedgate agent`.
const AGENTS_PORT: u16 = 8443;
pub(super) const HEALTH_PORT: u16 = 8002;
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
const TERM_DELAY: Duration = Duration::from_secs(10);

/// The name of all of the hub's objects.
pub(crate) fn name(proxy: &Proxy) -> String {
    format!("{}-hub", proxy.name_any())
}

pub(super) fn objects(proxy: &Proxy, spec: &HubSpec, default_image: &str) -> Vec<DynamicObject> {
    let part = Part { proxy, name: name(proxy), component: "hub" };
    // It faces the internet, so it gets two objects, by name.
    let rules = [
        named(rule("", "secrets", "get list watch"), &part.name),
        named(rule("", "configmaps", "patch"), &part.name),
    ];
    let mut args =
        vec!["hub".into(), format!("--secret={}", part.name), "--pod=$(POD_NAME)".into()];
    if let Some(size) = &spec.max_buffer_memory {
        args.push(format!("--max-buffer-memory={}", size.as_str()));
    }
    let pod = Pod {
        default_image,
        args,
        ports: vec![("agents", AGENTS_PORT), ("health", HEALTH_PORT)],
        metrics_port: HEALTH_PORT,
        lowest_port: HEALTH_PORT,
        resources: &spec.resources,
        stops_within: TERM_DELAY + DRAIN_TIMEOUT,
    };
    let mut template = pod.template(&part);
    let name = json!({ "fieldRef": { "fieldPath": "metadata.name" } });
    template["spec"]["containers"][0]["env"] = json!([{ "name": "POD_NAME", "valueFrom": name }]);

    let mut objects = vec![account(&part)];
    objects.extend(grant(&part, Some(proxy.home()), &part.name, &rules));
    objects.push(service(&part, spec));
    objects.extend(workload::deployment(&part, spec.replicas.into(), template));
    objects
}

fn service(part: &Part, spec: &HubSpec) -> DynamicObject {
    let port = json!({
        "name": "agents",
        "protocol": "TCP",
        "port": AGENTS_PORT,
        "targetPort": AGENTS_PORT,
    });
    let body =
        json!({ "spec": { "type": "ClusterIP", "selector": part.labels(), "ports": [port] } });
    let mut service = part.object("v1", "Service", body);
    service.labels_mut().insert(SERVICE_LABEL.into(), "true".into());
    let expose =
        part.proxy.spec.serve.expose_annotation_key.as_deref().unwrap_or(DEFAULT_EXPOSE_KEY);
    service.annotations_mut().extend([
        (expose.into(), "SNI".into()),
        (PORT_MAPPING.into(), json!({ "agents": spec.hostname }).to_string()),
    ]);
    service
}

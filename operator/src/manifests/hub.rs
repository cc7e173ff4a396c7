//! The hub of the reverse tunnels. Its Secret and its ConfigMap are the operator's to fill.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::component::Component;
use super::pod::Pod;
use super::rbac::{named, role_and_binding, rule, service_account};
use super::{patch, workload};
use crate::api::HubSpec;
use crate::api::proxy::{InvalidProxy, Proxy, Workload};
use crate::kube::object::Key;
use crate::routes::annotations::{DEFAULT_EXPOSE_KEY, PORT_MAPPING};

/// It is on the hub's Service, from which Kubernetes copies it to the EndpointSlices.
pub(crate) const SERVICE_LABEL: &str = "seedgate.io/hub";

/// The defaults of `seedgate hub` and `seedgate agent`.
const AGENTS_PORT: u16 = 8443;
pub(super) const HEALTH_PORT: u16 = 8002;
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
const TERM_DELAY: Duration = Duration::from_secs(10);

const HUB_SUFFIX: &str = "-hub";
const CA_SUFFIX: &str = "-hub-ca";
const AGENT_SUFFIX: &str = "-agent";

/// The resource that one of the tunnel's Secrets is for, which its name tells.
pub(crate) enum SecretOwner {
    Proxy(Key),
    Cluster(Key),
}

/// The name of all of the hub's objects.
pub(crate) fn name(proxy: &Proxy) -> String {
    format!("{}{HUB_SUFFIX}", proxy.name_any())
}

/// The Secret that the hub of `proxy` reads.
pub(crate) fn secret_key(proxy: &Key) -> Key {
    let (namespace, name) = proxy.parts();
    Key::new(namespace, &format!("{name}{HUB_SUFFIX}"))
}

/// The Secret with the CA that the operator makes for the hub of `proxy`.
pub(crate) fn ca_secret_key(proxy: &Key) -> Key {
    let (namespace, name) = proxy.parts();
    Key::new(namespace, &format!("{name}{CA_SUFFIX}"))
}

/// The Secret, beside a RemoteCluster, in which the operator keeps what its agents need.
pub(crate) fn agent_secret_name(cluster: &str) -> String {
    format!("{cluster}{AGENT_SUFFIX}")
}

impl SecretOwner {
    pub(crate) fn of(secret: &Key) -> Option<Self> {
        let (namespace, name) = secret.parts();
        let before = |suffix| name.strip_suffix(suffix).map(|owner| Key::new(namespace, owner));
        let proxy = before(HUB_SUFFIX).or_else(|| before(CA_SUFFIX));
        proxy.map(Self::Proxy).or_else(|| before(AGENT_SUFFIX).map(Self::Cluster))
    }
}

pub(super) fn objects(
    proxy: &Proxy,
    spec: &HubSpec,
    default_image: &str,
) -> Result<Vec<DynamicObject>, InvalidProxy> {
    let component = Component { proxy, name: name(proxy), label: "hub" };
    // The hub faces the internet, so it may use only two objects, which the rules name.
    let rules = [
        named(rule("", "secrets", "get list watch"), &component.name),
        named(rule("", "configmaps", "patch"), &component.name),
    ];
    let mut args =
        vec!["hub".into(), format!("--secret={}", component.name), "--pod=$(POD_NAME)".into()];
    if let Some(size) = &spec.max_buffer_memory {
        args.push(format!("--max-buffer-memory={}", size.as_str()));
    }
    let pod = Pod {
        default_image,
        args,
        ports: vec![("agents", AGENTS_PORT), ("health", HEALTH_PORT)],
        metrics_port: HEALTH_PORT,
        lowest_port: HEALTH_PORT,
        host_network: false,
        resources: &spec.resources,
        stops_within: TERM_DELAY + DRAIN_TIMEOUT,
    };
    let mut template = pod.template(&component);
    let name = json!({ "fieldRef": { "fieldPath": "metadata.name" } });
    template["spec"]["containers"][0]["env"] = json!([{ "name": "POD_NAME", "valueFrom": name }]);
    workload::spread(&component, &mut template);
    let patch = spec.pod_template.as_ref();
    let template = patch::apply(&component, template, patch, "spec.hub.podTemplate")?;

    let mut objects = vec![service_account(&component)];
    objects.extend(role_and_binding(
        &component,
        Some(proxy.namespace_or_default()),
        &component.name,
        &rules,
    ));
    objects.push(service(&component, spec));
    objects.push(workload::deployment(&component, spec.replicas.into(), template));
    objects.extend(workload::disruption_budget(&component, Workload::Deployment, None));
    Ok(objects)
}

fn service(component: &Component, spec: &HubSpec) -> DynamicObject {
    let port = json!({
        "name": "agents",
        "protocol": "TCP",
        "port": AGENTS_PORT,
        "targetPort": AGENTS_PORT,
    });
    let body =
        json!({ "spec": { "type": "ClusterIP", "selector": component.labels(), "ports": [port] } });
    let mut service = component.object("v1", "Service", body);
    service.labels_mut().insert(SERVICE_LABEL.into(), "true".into());
    let expose =
        component.proxy.spec.serve.expose_annotation_key.as_deref().unwrap_or(DEFAULT_EXPOSE_KEY);
    service.annotations_mut().extend([
        (expose.into(), "SNI".into()),
        (PORT_MAPPING.into(), json!({ "agents": spec.hostname }).to_string()),
    ]);
    service
}

//! Describes the Proxy that serves one Gateway alone. Nothing here does I/O.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde_json::json;

use crate::api::Reason;
use crate::api::json::drop_nulls;
use crate::api::proxy::{Proxy, ProxySpec, ServiceSettings};
use crate::gateway_api::Gateway;
use crate::kube::apply::Plan;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::routes::digest::short_digest;

/// Holds `<namespace>/<name>` of the Gateway, on its Proxy and on its Service.
const GATEWAY_ANNOTATION: &str = "seedgate.io/gateway";

/// Holds the templates' `replicas`, a dot, and a digest of the whole spec that they gave.
const DESCRIBED_ANNOTATION: &str = "seedgate.io/described";

/// On a Service in the operator's namespace, these would ask for routes in the operator's name.
const RESERVED_PREFIXES: [&str; 2] = ["seedgate.io/", "nodeport-proxy.k8s.io/"];

/// The characters of a Gateway's name that fit into a Proxy's, beside the prefix and the digest.
const NAME_ROOM: usize = 31;

/// The Proxies that the `parametersRef` of a Gateway's class, and its own, name.
pub(super) struct Templates<'a> {
    pub(super) class: Option<&'a Proxy>,
    pub(super) own: Option<&'a Proxy>,
}

/// The name of a Gateway's Proxy and Service. It must never change, or the address would.
pub(super) fn name(gateway: &Key) -> String {
    let (_, name) = gateway.parts();
    let start: String = name.replace('.', "-").chars().take(NAME_ROOM).collect();
    format!("gateway-{start}-{}", short_digest(&[gateway.as_str()]))
}

/// The Gateway for which this controller has made `object`, which is a Proxy or a Service.
pub(super) fn gateway_of(object: &impl ResourceExt) -> Option<Key> {
    let (namespace, gateway) = object.annotations().get(GATEWAY_ANNOTATION)?.split_once('/')?;
    let gateway = Key::new(namespace, gateway);
    (object.name_any() == name(&gateway)).then_some(gateway)
}

pub(super) fn describe(
    gateway: &Gateway,
    templates: Templates,
    namespace: &str,
) -> Result<Proxy, Cause> {
    let key = gateway.metadata.key();
    let mut spec = templates.class.map_or_else(ProxySpec::default, |class| class.spec.clone());
    // An adopted Service selects by these labels, and would send its clients to the Gateway's pods.
    if spec.service.adopt {
        spec.clear_pod_labels();
    }
    // The pods run in the operator's namespace, so a Gateway's owner may not say what they run.
    if let Some(own) = templates.own {
        spec.replicas = own.spec.replicas;
        spec.resources = own.spec.resources.clone();
        spec.service = overlaid(spec.service, own.spec.service.clone());
    }
    spec.template = false;
    spec.hub = None;
    // On the host's network, the Gateway's owner would choose which ports of the nodes are open.
    spec.host_network = None;

    let mut annotations = gateway.spec.infrastructure.annotations.clone();
    annotations.extend(spec.service.annotations.unwrap_or_default());
    annotations.retain(|key, _| !RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
    annotations.insert(GATEWAY_ANNOTATION.into(), key.to_string());
    spec.service = ServiceSettings {
        name: None,
        adopt: false,
        update_ports: true,
        annotations: Some(annotations),
        extra_ports: None,
        ..spec.service
    };

    let serve = &mut spec.serve;
    serve.base.sni_port = Some(0);
    serve.base.tunneling_port = Some(0);
    serve.extra_sni_ports = None;
    serve.default_route = None;
    serve.annotated_services = Some(false);
    serve.gateways = Some(vec![key.to_string()]);
    serve.ingress_class = None;
    serve.publish_address = None;

    let mut proxy = Proxy::new(&name(&key), spec);
    proxy.metadata.namespace = Some(namespace.into());
    proxy.annotations_mut().insert(GATEWAY_ANNOTATION.into(), key.to_string());
    let replicas = proxy.spec.replicas;
    let digest = short_digest(&[&json!(proxy.spec).to_string()]);
    proxy.annotations_mut().insert(DESCRIBED_ANNOTATION.into(), format!("{replicas}.{digest}"));
    proxy.check().map_err(|error| Cause::new(Reason::InvalidParameters, error.to_string()))?;
    Ok(proxy)
}

pub(super) fn is_as_described(stored: &Proxy, desired: &Proxy) -> bool {
    stored.spec == scaled(desired, stored, stored.spec.replicas).spec
        && gateway_of(stored) == gateway_of(desired)
        && was_written_for(desired, stored)
}

/// Whether `stored` was last written from the same templates. If it differs, it has been edited.
pub(super) fn was_written_for(desired: &Proxy, stored: &impl ResourceExt) -> bool {
    stored.annotations().get(DESCRIBED_ANNOTATION)
        == desired.annotations().get(DESCRIBED_ANNOTATION)
}

/// `desired` with the `replicas` of `stored`, which an autoscaler may have set. They hold until the
/// templates give another number.
fn scaled(desired: &Proxy, stored: &impl ResourceExt, replicas: i32) -> Proxy {
    let mut scaled = desired.clone();
    let described = stored.annotations().get(DESCRIBED_ANNOTATION);
    if described.is_some_and(|it| it.starts_with(&format!("{}.", desired.spec.replicas))) {
        scaled.spec.replicas = replicas;
    }
    scaled
}

/// The Proxy as it is written: without nulls, which the API server refuses in place of an enum.
pub(super) fn to_object(proxy: &Proxy) -> DynamicObject {
    let mut data = json!({ "spec": proxy.spec });
    drop_nulls(&mut data);
    let empty = DynamicObject::new("", &ApiResource::erase::<Proxy>(&()));
    DynamicObject { metadata: proxy.metadata.clone(), data, ..empty }
}

pub(super) fn plan(
    desired: &Proxy,
    stored: Option<Arc<DynamicObject>>,
) -> Result<Plan<DynamicObject>, Cause> {
    let Some(stored) = stored else { return Ok(Plan::Create(to_object(desired))) };
    if gateway_of(&*stored) != gateway_of(desired) {
        let message = format!("the Proxy {} exists, and is not this Gateway's", Key::of(desired));
        return Err(Cause::new(Reason::NoResources, message));
    }
    let spec = ProxySpec::deserialize(&stored.data["spec"]).ok();
    let replicas = spec.as_ref().unwrap_or(&desired.spec).replicas;
    let desired = scaled(desired, &*stored, replicas);
    if spec.as_ref() == Some(&desired.spec) && was_written_for(&desired, &*stored) {
        return Ok(Plan::Keep(stored));
    }
    let mut next = Arc::unwrap_or_clone(stored).data(to_object(&desired).data);
    next.annotations_mut().extend(desired.annotations().clone());
    Ok(Plan::Update(next))
}

/// What the class sets stays, so that a Gateway can't undo a restriction such as `sourceRanges`.
fn overlaid(class: ServiceSettings, own: ServiceSettings) -> ServiceSettings {
    let mut annotations = own.annotations.unwrap_or_default();
    annotations.extend(class.annotations.unwrap_or_default());
    ServiceSettings {
        annotations: Some(annotations),
        source_ranges: class.source_ranges.or(own.source_ranges),
        ip_families: class.ip_families.or(own.ip_families),
        ip_family_policy: class.ip_family_policy.or(own.ip_family_policy),
        external_traffic_policy: class.external_traffic_policy.or(own.external_traffic_policy),
        load_balancer_class: class.load_balancer_class.or(own.load_balancer_class),
        ..class
    }
}

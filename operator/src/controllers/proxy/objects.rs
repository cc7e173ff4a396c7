//! Finds and deletes the objects of installations, whatever their kind.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::api::{ApiResource, DynamicObject, Preconditions};
use kube::core::TypeMeta;
use kube::{Api, Client, ResourceExt};

use crate::api::proxy::{Name, Proxy};
use crate::kube::apply::{Applied, ApplyError, Verb, Writer};
use crate::kube::conditions::Cause;
use crate::kube::lean::Lean;
use crate::kube::object::Key;
use crate::kube::watch::{self, Query};
use crate::manifests::INSTANCE_LABEL;

const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
const MANAGER: &str = "seedgate-operator";

/// With [`INSTANCE_LABEL`] it names an object's Proxy, also where no owner reference can.
const NAMESPACE_LABEL: &str = "seedgate.io/proxy-namespace";

const WORKLOAD_KINDS: [&str; 2] = ["Deployment", "DaemonSet"];

/// The objects that [`list`] has found.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) objects: Vec<DynamicObject>,
    /// One for each kind that could not be listed.
    pub(super) failures: Vec<Cause>,
    /// Whether a kind of workload is among those.
    pub(super) lacks_workloads: bool,
}

/// Every kind that an installation may hold.
pub(super) fn kinds() -> [ApiResource; 9] {
    [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<ClusterRoleBinding>(&()),
        ApiResource::erase::<ClusterRole>(&()),
        ApiResource::erase::<RoleBinding>(&()),
        ApiResource::erase::<Role>(&()),
        ApiResource::erase::<ServiceAccount>(&()),
    ]
}

/// Adds the labels by which the selectors below find an object of `proxy`.
pub(super) fn add_labels(object: &mut DynamicObject, proxy: &Proxy) {
    object.labels_mut().insert(MANAGER_LABEL.into(), MANAGER.into());
    object.labels_mut().insert(NAMESPACE_LABEL.into(), proxy.namespace_or_default().into());
}

pub(super) fn selector_of_all() -> String {
    format!("{MANAGER_LABEL}={MANAGER},{INSTANCE_LABEL},{NAMESPACE_LABEL}")
}

pub(super) fn selector_of(proxy: &Proxy) -> String {
    let name = proxy.name_any();
    let namespace = proxy.namespace_or_default();
    format!("{MANAGER_LABEL}={MANAGER},{INSTANCE_LABEL}={name},{NAMESPACE_LABEL}={namespace}")
}

/// The Proxy that an object's labels name. Anyone may set the labels, so they may hold no name.
pub(super) fn proxy_of(labels: &BTreeMap<String, String>) -> Option<Key> {
    let name_in = |label| labels.get(label).filter(|value| Name::is_valid(value));
    Some(Key::new(name_in(NAMESPACE_LABEL)?, name_in(INSTANCE_LABEL)?))
}

pub(super) fn is_workload(object: &DynamicObject) -> bool {
    WORKLOAD_KINDS.contains(&kind_of(object))
}

/// Such as `Deployment seed/door`. No two objects have the same description.
pub(super) fn describe(object: &DynamicObject) -> String {
    let kind = kind_of(object);
    let name = object.name_any();
    match &object.metadata.namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

/// The objects that match `selector`. A kind that can't be listed doesn't hide the others.
pub(super) async fn list(client: &Client, selector: &str) -> Listing {
    let mut listing = Listing::default();
    for kind in kinds() {
        // The items of a list don't say their kind.
        let types = TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() };
        let add = |Lean(item)| {
            listing.objects.push(DynamicObject { types: Some(types.clone()), ..item });
        };
        if let Err(error) = watch::list(client, Query::all(&kind).with_labels(selector), add).await
        {
            let task = format!("list {}", kind.plural);
            listing.failures.push(Cause::request_failed(&task, error.request_error()));
            listing.lacks_workloads |= WORKLOAD_KINDS.contains(&kind.kind.as_str());
        }
    }
    listing
}

/// Deletes `object`, unless it is a LoadBalancer Service, whatever its labels say.
pub(super) async fn delete(client: &Client, object: &DynamicObject) -> Result<(), Cause> {
    let is_load_balancer = object.data["spec"]["type"] == "LoadBalancer";
    if is_load_balancer || object.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let name = object.name_any();
    let same_object = Preconditions { uid: object.uid(), resource_version: None };
    if let Err(error) = writer_for(client, object, &name).delete(same_object).await {
        return Err(Cause::request_failed(&format!("remove {}", describe(object)), &error.source));
    }
    tracing::info!("removed {}", describe(object));
    Ok(())
}

/// The writer for `name`, which has the kind and the namespace of `object`.
pub(super) fn writer_for<'a>(
    client: &Client,
    object: &DynamicObject,
    name: &'a str,
) -> Writer<'a, DynamicObject> {
    let kind = kinds().into_iter().find(|known| known.kind == kind_of(object));
    let kind = kind.expect("an installation holds only the listed kinds");
    writer(client, &kind, object.metadata.namespace.as_deref(), name)
}

pub(super) fn writer<'a>(
    client: &Client,
    kind: &ApiResource,
    namespace: Option<&str>,
    name: &'a str,
) -> Writer<'a, DynamicObject> {
    let api = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    };
    Writer::new(api, &kind.kind, name).with_field_manager(MANAGER)
}

pub(super) fn log_write(applied: &Applied<DynamicObject>) {
    match applied.written_by {
        Some(Verb::Create) => tracing::info!("created {}", describe(&applied.object)),
        Some(_) => tracing::info!("updated {}", describe(&applied.object)),
        None => {}
    }
}

/// Why the object with this description could not be applied, for the Proxy's status.
pub(super) fn explain(error: ApplyError, description: &str) -> Cause {
    match error {
        ApplyError::Refused(cause) => cause,
        ApplyError::Failed(error) => {
            Cause::request_failed(&format!("keep {description}"), &error.source)
        }
    }
}

fn kind_of(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

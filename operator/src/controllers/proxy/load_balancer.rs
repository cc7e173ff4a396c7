//! Creates a Proxy's LoadBalancer Service once, and keeps the settings that the Proxy names.
//!
//! The Service's address is in every tenant's kubeconfig. So the operator never owns the Service,
//! deletes it or creates it again. Its ports are the pods' to change.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Service;
use kube::api::{ApiResource, DynamicObject};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::{REMEDY, objects, status};
use crate::api::Reason;
use crate::api::json::items;
use crate::api::proxy::Proxy;
use crate::controllers::reverted;
use crate::kube::apply::Plan;
use crate::kube::conditions::Cause;
use crate::manifests::{Component, PART_OF_LABEL, update_metadata};

/// Returns the Service as it is stored. `desired` is `None` if the Service is adopted.
pub(super) async fn apply(
    client: &Client,
    proxy: &Proxy,
    desired: Option<&DynamicObject>,
) -> Result<Arc<DynamicObject>, Cause> {
    let kind = ApiResource::erase::<Service>(&());
    let name = proxy.service_name();
    let applied = objects::writer(client, &kind, Some(proxy.namespace_or_default()), &name)
        .apply(|stored| plan(proxy, desired, stored))
        .await
        .map_err(|error| objects::explain(error, &format!("Service {name}")))?;
    objects::log_write(&applied);
    if applied.replaced.is_some() && status::is_settled(proxy) {
        let object = objects::describe(&applied.object);
        reverted::report(client, proxy, &object, &applied, REMEDY).await;
    }
    Ok(applied.object)
}

/// Whether `service` sends its traffic to the Proxy's pods.
pub(super) fn selects(service: &DynamicObject, proxy: &Proxy) -> bool {
    let Some(selector) = service.data["spec"]["selector"].as_object() else { return false };
    let own_labels = Component::proxy(proxy).labels();
    let is_on_pods = |(key, value): (&String, &Value)| match own_labels.get(key) {
        Some(own) => own == value,
        None => proxy.spec.pod_label(key).is_some_and(|given| value == given),
    };
    !selector.is_empty() && selector.iter().all(is_on_pods)
}

pub(super) fn plan(
    proxy: &Proxy,
    desired: Option<&DynamicObject>,
    stored: Option<Arc<DynamicObject>>,
) -> Result<Plan<DynamicObject>, Cause> {
    let name = proxy.service_name();
    let refuse = |reason, why| Err(Cause::new(reason, format!("Service {name} {why}")));
    let Some(desired) = desired else {
        return match stored {
            Some(stored) => Ok(Plan::Keep(stored)),
            None => refuse(Reason::ServiceMissing, "is to be adopted, but doesn't exist"),
        };
    };

    let has_existed = proxy.status.as_ref().and_then(|it| it.service.as_ref()) == Some(&name);
    let Some(stored) = stored else {
        if has_existed {
            let why = "has been deleted. A new one may get another address, so none is made: \
                restore it, or clear status.service to have a new one";
            return refuse(Reason::ServiceDeleted, why);
        }
        return Ok(Plan::Create(desired.clone()));
    };

    let is_ours = selects(&stored, proxy) || (has_existed && has_our_label(&stored));
    if !is_ours {
        let why = "exists and selects other pods: set spec.service.adopt to use it";
        return refuse(Reason::NameTaken, why);
    }
    let next = with_settings(desired, DynamicObject::clone(&stored));
    Ok(if next == *stored { Plan::Keep(stored) } else { Plan::Update(next) })
}

/// Whether seedgate has created the Service, or has kept its settings before.
fn has_our_label(service: &DynamicObject) -> bool {
    service.labels().get(PART_OF_LABEL).is_some_and(|value| value == "seedgate")
}

fn with_settings(desired: &DynamicObject, mut service: DynamicObject) -> DynamicObject {
    update_metadata(desired, &mut service);
    for (field, value) in desired.data["spec"].as_object().into_iter().flatten() {
        let stored = &service.data["spec"][field];
        let is_right = match field.as_str() {
            "ports" => true,
            // Under a dual-stack policy, the API server adds the second family.
            "ipFamilies" => items(stored).starts_with(items(value)),
            // The API server stores an empty list as an absent one.
            "loadBalancerSourceRanges" => items(stored) == items(value),
            _ => stored == value,
        };
        if !is_right {
            service.data["spec"][field] = value.clone();
        }
    }
    // The API server clears a load balancer's other fields when the type changes, but not this one.
    if let Some(spec) = service.data["spec"].as_object_mut()
        && spec["type"] != "LoadBalancer"
    {
        spec.remove("loadBalancerSourceRanges");
    }
    service
}

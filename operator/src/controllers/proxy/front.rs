//! The operator's dealings with the LoadBalancer Service: it makes it once, and keeps the settings
//! that the Proxy names. It never owns it, deletes it, makes it again or changes its ports.

use k8s_openapi::api::core::v1::Service;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::objects::store;
use super::status::{Finding, NAME_TAKEN};
use super::{ask, despite_conflicts};
use crate::api::proxy::Proxy;
use crate::kube::client::RequestError;
use crate::manifests::{MANAGED_ANNOTATIONS, PART_OF_LABEL, Part};

/// Returns the Service as it is now. `wanted` is `None` if it is adopted.
pub(super) async fn keep(
    client: &Client,
    proxy: &Proxy,
    wanted: Option<DynamicObject>,
) -> Result<DynamicObject, Finding> {
    let api =
        Api::namespaced_with(client.clone(), proxy.home(), &ApiResource::erase::<Service>(&()));
    let outcome = despite_conflicts(|| try_keep(&api, proxy, wanted.as_ref())).await;
    let what = format!("keep Service {}", proxy.service_name());
    outcome.unwrap_or_else(|error| Err(Finding::failed(&what, &error)))
}

/// Whether `service` sends its traffic to the Proxy's pods.
pub(super) fn selects(service: &DynamicObject, proxy: &Proxy) -> bool {
    let labels = Part::proxy(proxy).labels();
    let on_pods = |(key, value): (&String, &Value)| match labels.get(key) {
        Some(own) => own == value,
        None => proxy.spec.pod_labels.get(key).is_some_and(|given| value == given),
    };
    let selector = service.data["spec"]["selector"].as_object();
    selector.is_some_and(|selector| !selector.is_empty() && selector.iter().all(on_pods))
}

async fn try_keep(
    api: &Api<DynamicObject>,
    proxy: &Proxy,
    wanted: Option<&DynamicObject>,
) -> Result<Result<DynamicObject, Finding>, RequestError> {
    let name = proxy.service_name();
    let seen_before = proxy.status.as_ref().and_then(|it| it.service.as_ref()) == Some(&name);
    let refuse = |reason, rest| Ok(Err(Finding::new(reason, format!("Service {name} {rest}"))));
    match (ask(api.get_opt(&name)).await?, wanted) {
        (Some(live), None) => Ok(Ok(live)),
        (None, None) => refuse("ServiceMissing", "is to be adopted, but doesn't exist"),
        (None, Some(_)) if seen_before => refuse(
            "ServiceDeleted",
            "has been deleted. A new one may get another address, so none is made: \
             restore it, or clear status.service to have a new one",
        ),
        (None, Some(wanted)) => {
            let created = store(api, wanted, true, false).await?;
            tracing::info!("created Service {}/{name}", proxy.home());
            Ok(Ok(created))
        }
        (Some(live), Some(_)) if !(selects(&live, proxy) || seen_before && is_marked(&live)) => {
            refuse(NAME_TAKEN, "exists and selects other pods: set spec.service.adopt to use it")
        }
        (Some(live), Some(wanted)) => {
            let next = mended(wanted, live.clone());
            if next == live {
                return Ok(Ok(live));
            }
            let stored = store(api, &next, false, false).await?;
            tracing::info!("updated Service {}/{name}", proxy.home());
            Ok(Ok(stored))
        }
    }
}

/// Whether seedgate has made the Service, or has kept its settings before.
fn is_marked(service: &DynamicObject) -> bool {
    service.labels().get(PART_OF_LABEL).is_some_and(|whole| whole == "seedgate")
}

fn mended(wanted: &DynamicObject, mut live: DynamicObject) -> DynamicObject {
    let earlier = live.annotations_mut().remove(MANAGED_ANNOTATIONS).unwrap_or_default();
    for key in earlier.split(',') {
        live.annotations_mut().remove(key);
    }
    live.annotations_mut().extend(wanted.annotations().clone());
    live.labels_mut().extend(wanted.labels().clone());

    fn list(value: &Value) -> &[Value] {
        value.as_array().map_or(&[], Vec::as_slice)
    }
    for (field, value) in wanted.data["spec"].as_object().into_iter().flatten() {
        let present = &live.data["spec"][field];
        let in_order = match field.as_str() {
            "ports" => true,
            // Under a dual-stack policy, the API server adds the second family.
            "ipFamilies" => list(present).starts_with(list(value)),
            // An empty list is stored as none.
            "loadBalancerSourceRanges" => list(present) == list(value),
            _ => present == value,
        };
        if !in_order {
            live.data["spec"][field] = value.clone();
        }
    }
    live
}

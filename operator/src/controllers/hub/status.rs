//! Writes a hub's conditions, and the ConfigMap in which its pods report.

use k8s_openapi::api::core::v1::ConfigMap;

use super::pods::Pods;
use crate::api::ConditionType::{CertificatesReady, HubReady};
use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::controllers::context::{Context, is_live};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::kube::object::Key;
use crate::kube::owned::is_controlled_by;
use crate::manifests;

/// `known` has the hub's pods and the state of its certificates, once there has been a look at them.
pub(super) async fn update(
    context: &Context,
    key: &Key,
    known: Option<(&Pods, &ConditionStatus)>,
) -> Result<(), Cause> {
    let proxy = context.proxies.at(key).filter(|proxy| !proxy.spec.template);
    let is_in_use = |reports: &ConfigMap| {
        proxy.as_ref().is_some_and(|it| it.spec.hub.is_some() && is_controlled_by(reports, &**it))
    };
    context.hub_reports.prune::<Proxy>(key, is_in_use).await?;

    let Some(proxy) = proxy.filter(|proxy| is_live(&**proxy)) else { return Ok(()) };
    let Some(spec) = &proxy.spec.hub else {
        return context.proxies.update_status(&proxy, remove_conditions).await.map(drop);
    };
    let Some((pods, certificates)) = known else { return Ok(()) };

    let name = manifests::hub::name(&proxy);
    let edit = |reports: &mut ConfigMap| pods.remove_other_reports(reports);
    let applied = context.hub_reports.apply(&*proxy, &name, edit).await.map(drop);
    let readiness = match &applied {
        Ok(()) => pods.readiness(spec.replicas),
        Err(cause) if cause.reason == Reason::Stale => return applied,
        Err(cause) => ConditionStatus::False(cause.clone()),
    };
    let set_conditions = |proxy: &mut Proxy| {
        let generation = proxy.metadata.generation;
        let list = &mut proxy.status.get_or_insert_default().conditions;
        conditions::set(list, HubReady, readiness, generation);
        conditions::set(list, CertificatesReady, certificates.clone(), generation);
    };
    let recorded = context.proxies.update_status(&proxy, set_conditions).await;
    applied.and(recorded.map(drop))
}

fn remove_conditions(proxy: &mut Proxy) {
    if let Some(status) = &mut proxy.status {
        conditions::remove(&mut status.conditions, HubReady);
        conditions::remove(&mut status.conditions, CertificatesReady);
    }
}

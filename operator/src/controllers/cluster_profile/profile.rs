//! Describes the ClusterProfile of a RemoteCluster, without I/O.
//!
//! The profile stays JSON, so that what other controllers add to it is written back unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use crate::api::json::items;
use crate::api::{ConditionType, Reason, RemoteCluster};
use crate::kube::apply::Plan;
use crate::kube::conditions::{self, Cause};
use crate::kube::owned::{controller_name, has_controller, name_taken, set_controller};
use crate::manifests::{INSTANCE_LABEL, MANAGED_LABELS, update_metadata};

/// The name of the cluster manager, and of its access provider.
pub(super) const MANAGER: &str = "seedgate";

const MANAGER_LABEL: &str = "x-k8s.io/cluster-manager";

const HEALTHY: &str = "ControlPlaneHealthy";

/// Every release of the definition serves this version, and stores the objects in it.
pub(super) fn kind() -> ApiResource {
    let kind = GroupVersionKind::gvk("multicluster.x-k8s.io", "v1alpha1", "ClusterProfile");
    ApiResource::from_gvk_with_plural(&kind, "clusterprofiles")
}

/// Whether the controller of the profile `name` is a RemoteCluster of that name.
///
/// The UID is not compared, because a restore from a backup changes it.
pub(super) fn is_owned(name: &str, owners: &[OwnerReference]) -> bool {
    controller_name::<RemoteCluster>(owners) == Some(name)
}

/// Plans all but the status. It fails if `stored` is somebody else's.
pub(super) fn plan(
    cluster: &RemoteCluster,
    stored: Option<Arc<DynamicObject>>,
) -> Result<Plan<DynamicObject>, Cause> {
    let desired = describe(cluster);
    let Some(stored) = stored else { return Ok(Plan::Create(desired)) };
    let name = cluster.name_any();
    if !is_ours(&stored) {
        return Err(name_taken(&kind().kind, &name));
    }

    let mut edited = DynamicObject::clone(&stored);
    update_metadata(&desired, &mut edited);
    // The API server stores no empty map.
    edited.metadata.annotations.take_if(|annotations| annotations.is_empty());
    edited.data["spec"]["displayName"] = json!(name);
    set_controller(&mut edited, cluster);
    Ok(if edited == *stored { Plan::Keep(stored) } else { Plan::Update(edited) })
}

/// `stored` with the version, the condition and the access provider. The rest of its status stays.
pub(super) fn with_status(
    stored: &DynamicObject,
    cluster: &RemoteCluster,
    provider: Option<Value>,
) -> DynamicObject {
    let mut status = stored.data["status"].as_object().cloned().unwrap_or_default();
    let version = cluster.status.as_ref().and_then(|status| status.version.as_ref());
    match version {
        Some(version) => status.insert("version".into(), json!({ "kubernetes": version })),
        None => status.remove("version"),
    };
    let healthy = health(cluster, stored.metadata.generation);
    for (list, key, name, entry) in [
        ("conditions", "type", HEALTHY, Some(healthy)),
        ("accessProviders", "name", MANAGER, provider),
    ] {
        let mut entries = items(&stored.data["status"][list]).to_vec();
        let position = entries.iter().position(|entry| entry[key] == name);
        entries.splice(position.map_or(0..0, |at| at..at + 1), entry);
        if entries.is_empty() {
            status.remove(list);
        } else {
            status.insert(list.into(), entries.into());
        }
    }
    let mut edited = stored.clone();
    edited.data["status"] = status.into();
    edited
}

pub(super) fn ready(cluster: &RemoteCluster) -> Option<&Condition> {
    conditions::find(&cluster.status.as_ref()?.conditions, ConditionType::Ready)
}

fn describe(cluster: &RemoteCluster) -> DynamicObject {
    let name = cluster.name_any();
    let spec = json!({ "displayName": name, "clusterManager": { "name": MANAGER } });
    let mut profile = DynamicObject::new(&name, &kind()).data(json!({ "spec": spec }));

    let mut labels: BTreeMap<_, _> = cluster.labels().clone();
    labels.retain(|key, _| is_copied(key));
    if !labels.is_empty() {
        let keys: Vec<&str> = labels.keys().map(String::as_str).collect();
        profile.annotations_mut().insert(MANAGED_LABELS.into(), keys.join(","));
    }
    labels.insert(MANAGER_LABEL.into(), MANAGER.into());
    profile.metadata.labels = Some(labels);

    set_controller(&mut profile, cluster);
    profile
}

/// A tool that finds its objects by one of these labels would take the profile for its own, and
/// prune it.
fn is_copied(label: &str) -> bool {
    !matches!(label, INSTANCE_LABEL | "app.kubernetes.io/managed-by")
        && !label.starts_with("applyset.kubernetes.io/")
}

/// A restore from a backup may drop the owner reference, but it keeps the label.
fn is_ours(profile: &DynamicObject) -> bool {
    if profile.data["spec"]["clusterManager"]["name"] != MANAGER {
        return false;
    }
    if has_controller(profile) {
        return is_owned(&profile.name_any(), profile.owner_references());
    }
    profile.labels().get(MANAGER_LABEL).is_some_and(|manager| manager == MANAGER)
}

/// It takes its time from the RemoteCluster, so that every pass arrives at the same condition.
fn health(cluster: &RemoteCluster, generation: Option<i64>) -> Value {
    let Some(ready) = ready(cluster) else {
        return json!({
            "type": HEALTHY,
            "status": "Unknown",
            "reason": Reason::Pending.to_string(),
            "message": "the RemoteCluster has no status yet",
            "lastTransitionTime": cluster.metadata.creation_timestamp,
            "observedGeneration": generation,
        });
    };
    json!(Condition { type_: HEALTHY.into(), observed_generation: generation, ..ready.clone() })
}

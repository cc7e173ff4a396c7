//! Tells whether an object is still as the operator left it, without a write and without state.
//!
//! A stored object never equals the desired one, because the API server adds defaults and webhooks
//! may change it. Comparing only the desired fields would miss an added one, such as `hostNetwork`.
//! So each write is tried as a dry run first, and the real one carries a checksum of both the
//! desired object and the dry run's result. After a change to either, the checksum is invalid.

use kube::ResourceExt;
use kube::api::DynamicObject;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::controllers::reverted::SEAL_ANNOTATION;
use crate::manifests::update_metadata;

/// `kubectl rollout restart` sets it. Taking it away would restart the pods a second time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// Whether `stored` is what writing `desired` gave.
pub(super) fn is_valid(desired: &DynamicObject, stored: &DynamicObject) -> bool {
    stored.annotations().get(SEAL_ANNOTATION) == Some(&compute(desired, stored))
}

/// Whether `stored` was last written for `desired`. If it differs now, somebody has edited it.
pub(super) fn was_written_for(desired: &DynamicObject, stored: &DynamicObject) -> bool {
    let seal = stored.annotations().get(SEAL_ANNOTATION);
    seal.is_some_and(|seal| seal.starts_with(&hash(json!(desired))))
}

/// Annotates `next`, which is about to be written for `desired`, and whose dry run gave `result`.
pub(super) fn add(next: &mut DynamicObject, desired: &DynamicObject, result: &DynamicObject) {
    next.annotations_mut().insert(SEAL_ANNOTATION.into(), compute(desired, result));
}

/// Puts back all that the checksum covers. Other people's labels and annotations stay.
pub(super) fn restore(desired: &DynamicObject, mut stored: DynamicObject) -> DynamicObject {
    let pod_annotations = stored.data.pointer(POD_ANNOTATIONS);
    let restarted_at = pod_annotations.and_then(|all| all.get(RESTARTED_AT)).cloned();
    for (name, value) in fields(desired) {
        stored.data[name] = value.clone();
    }
    if let Some(time) = restarted_at
        && let Some(pod_annotations) = stored.data.pointer_mut(POD_ANNOTATIONS)
    {
        pod_annotations[RESTARTED_AT] = time;
    }
    update_metadata(desired, &mut stored);
    stored.metadata.owner_references.clone_from(&desired.metadata.owner_references);
    stored
}

/// A hash of the desired object, a dot, and a hash of what is stored.
fn compute(desired: &DynamicObject, stored: &DynamicObject) -> String {
    let mut body: Value =
        fields(desired).map(|(name, _)| (name, stored.data[name].clone())).collect();
    if let Some(Value::Object(pod_annotations)) = body.pointer_mut(POD_ANNOTATIONS) {
        pod_annotations.remove(RESTARTED_AT);
    }
    let labels: Vec<_> = desired.labels().keys().map(|key| stored.labels().get(key)).collect();
    let annotations: Vec<_> =
        desired.annotations().keys().map(|key| stored.annotations().get(key)).collect();
    let covered = json!([body, labels, annotations, stored.owner_references()]);
    format!("{}.{}", hash(json!(desired)), hash(covered))
}

fn hash(mut value: Value) -> String {
    value.sort_all_objects();
    let hash = digest(&SHA256, value.to_string().as_bytes());
    hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The top-level fields besides the metadata, such as `spec` or `rules`.
fn fields(object: &DynamicObject) -> impl Iterator<Item = (&str, &Value)> {
    object.data.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

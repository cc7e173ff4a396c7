//! Tells whether an object is still as the operator left it, without a write and without state.
//!
//! A stored object never equals the wanted one: the API server adds defaults, and webhooks may
//! change it. Looking only at the wanted fields would miss an added one, such as `hostNetwork`. So
//! each write is tried as a dry run first, and the real one carries a hash of both the wanted
//! object and the dry run's result. A change to either breaks that seal.

use kube::ResourceExt;
use kube::api::DynamicObject;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

pub(super) const SEAL: &str = "seedgate.io/seal";

/// Set by `kubectl rollout restart`. Taking it away would restart the pods a second time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// Whether `live` is what storing `wanted` gave.
pub(super) fn holds(wanted: &DynamicObject, live: &DynamicObject) -> bool {
    live.annotations().get(SEAL) == Some(&of(wanted, live))
}

/// The seal for `stored`, the result of writing `wanted`.
pub(super) fn of(wanted: &DynamicObject, stored: &DynamicObject) -> String {
    let mut body: Value =
        fields(wanted).map(|(name, _)| (name, stored.data[name].clone())).collect();
    if let Some(Value::Object(annotations)) = body.pointer_mut(POD_ANNOTATIONS) {
        annotations.remove(RESTARTED_AT);
    }
    let labels: Vec<_> = wanted.labels().keys().map(|key| stored.labels().get(key)).collect();
    let annotations = wanted.annotations().keys().map(|key| stored.annotations().get(key));
    let annotations: Vec<_> = annotations.collect();
    let mut sealed = json!([wanted, body, labels, annotations, stored.owner_references()]);
    sealed.sort_all_objects();
    let hash = digest(&SHA256, sealed.to_string().as_bytes());
    hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `live` with all that `wanted` describes put back. Others' labels and annotations stay.
pub(super) fn mended(wanted: &DynamicObject, mut live: DynamicObject) -> DynamicObject {
    let restarted =
        live.data.pointer(POD_ANNOTATIONS).and_then(|all| all.get(RESTARTED_AT)).cloned();
    for (name, value) in fields(wanted) {
        live.data[name] = value.clone();
    }
    if let Some((annotations, time)) = live.data.pointer_mut(POD_ANNOTATIONS).zip(restarted) {
        annotations[RESTARTED_AT] = time;
    }
    live.labels_mut().extend(wanted.labels().clone());
    live.annotations_mut().extend(wanted.annotations().clone());
    live.metadata.owner_references.clone_from(&wanted.metadata.owner_references);
    live
}

/// The top-level fields besides the metadata, such as `spec` or `rules`.
fn fields(object: &DynamicObject) -> impl Iterator<Item = (&str, &Value)> {
    object.data.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

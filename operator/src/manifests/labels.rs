//! Labels and annotations that the user gives, and that must go again when the user drops them.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::component::NAME_LABEL;

/// These annotations list the keys that came from the Proxy.
pub(crate) const MANAGED_LABELS: &str = "seedgate.io/managed-labels";
const MANAGED_ANNOTATIONS: &str = "seedgate.io/managed-annotations";

type Map = BTreeMap<String, String>;

/// Whether the user may set this label. The operator and the uninstall select by the others.
fn is_free(key: &str) -> bool {
    key != NAME_LABEL && !key.starts_with("seedgate.io/")
}

/// Adds the `given` labels, apart from those that the object has.
pub(super) fn add_labels(object: &mut DynamicObject, mut given: Map) {
    given.retain(|key, _| is_free(key) && !object.labels().contains_key(key));
    note_keys(object, MANAGED_LABELS, &given);
    object.labels_mut().extend(given);
}

pub(super) fn add_annotations(object: &mut DynamicObject, given: Map) {
    note_keys(object, MANAGED_ANNOTATIONS, &given);
    object.annotations_mut().extend(given);
}

/// Gives `stored` the labels and annotations of `desired`. It loses those that the user has given
/// earlier, and keeps those of others.
pub(crate) fn update_metadata(desired: &DynamicObject, stored: &mut DynamicObject) {
    for key in stored.annotations_mut().remove(MANAGED_LABELS).unwrap_or_default().split(',') {
        stored.labels_mut().remove(key);
    }
    for key in stored.annotations_mut().remove(MANAGED_ANNOTATIONS).unwrap_or_default().split(',') {
        stored.annotations_mut().remove(key);
    }
    stored.labels_mut().extend(desired.labels().clone());
    stored.annotations_mut().extend(desired.annotations().clone());
}

fn note_keys(object: &mut DynamicObject, annotation: &str, given: &Map) {
    if !given.is_empty() {
        let keys: Vec<&str> = given.keys().map(String::as_str).collect();
        object.annotations_mut().insert(annotation.into(), keys.join(","));
    }
}

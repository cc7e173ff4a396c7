//! Tells the user, in an Event on a Proxy, that the operator has undone somebody's edit.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use kube::{Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::proxy::Proxy;
use crate::kube::apply::Applied;
use crate::kube::event;
use crate::kube::owned::uid;
use crate::routes::digest::short_digest;

/// The operator's checksum of an object. A write that renews only this has undone no edit.
pub(super) const SEAL_ANNOTATION: &str = "seedgate.io/seal";

const REASON: &str = "EditReverted";

/// The most fields that one Event names.
const MAX_FIELDS: usize = 5;

/// Reports the write that `applied` stands for, if there was one. The caller knows that no change
/// of the desired state has caused it. `remedy` says where such a change belongs.
pub(super) async fn report(
    client: &Client,
    proxy: &Proxy,
    object: &str,
    applied: &Applied<DynamicObject>,
    remedy: &str,
) {
    let Some(what) = describe(applied) else { return };
    let message = format!("{object} {what}. {remedy}");
    // A fight with another controller gives one Event a minute for each object.
    let minute = (jiff::Timestamp::now().as_second() / 60).to_string();
    let digest = short_digest(&[uid(proxy), object, &minute]);
    let event = event::warning(proxy.object_ref(&()), REASON, &message, &digest);
    match event::create(client, proxy.namespace_or_default(), &event).await {
        Ok(()) => tracing::warn!(reason = REASON, "{message}"),
        Err(error) if error.is_conflict() => {}
        Err(error) => tracing::warn!(reason = REASON, "{message} No Event says so: {error}"),
    }
}

fn describe(applied: &Applied<DynamicObject>) -> Option<String> {
    applied.written_by?;
    let Some(edited) = &applied.replaced else {
        return Some("was deleted, and has been created again".into());
    };
    let mut fields = Vec::new();
    find_changes(&comparable(edited), &comparable(&applied.object), "", &mut fields);
    if fields.is_empty() {
        return None;
    }
    if fields.len() > MAX_FIELDS {
        fields.splice(MAX_FIELDS.., ["more".to_owned()]);
    }
    Some(format!("was edited, and these have been put back: {}", fields.join(", ")))
}

/// The object without what changes at every write.
fn comparable(object: &DynamicObject) -> Value {
    let mut value = object.data.clone();
    value["status"] = Value::Null;
    let metadata = &object.metadata;
    let mut annotations = object.annotations().clone();
    annotations.remove(SEAL_ANNOTATION);
    value["metadata"] = json!({
        "labels": metadata.labels,
        "annotations": annotations,
        "ownerReferences": metadata.owner_references,
    });
    value
}

/// Collects the paths that differ, but no values, since an edit may have added a secret.
fn find_changes(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old_fields), Value::Object(new_fields)) => {
            for name in old_fields.keys().chain(new_fields.keys()).collect::<BTreeSet<_>>() {
                find_changes(&old[name], &new[name], &format!("{path}.{name}"), found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                find_changes(old, new, &format!("{path}[{index}]"), found);
            }
        }
        _ => found.push(path.trim_start_matches('.').into()),
    }
}

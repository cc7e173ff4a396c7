//! Applies the user's strategic merge patch to a pod template.
//!
//! k8s-openapi's `DeepMerge` has no directives, so it could remove nothing. OpenShift, for one,
//! admits only pods without the default `runAsUser`.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Map, Value};

use super::component::Component;
use crate::api::json::drop_nulls;
use crate::api::proxy::{InvalidProxy, PodTemplatePatch, field_error, read_strictly};

const DIRECTIVE: &str = "$patch";

/// The lists whose items are merged, with the field that identifies an item. Of the other lists
/// that Kubernetes merges, no template of seedgate's has one, so replacing them gives the same.
const MERGE_KEYS: [(&str, &str); 7] = [
    ("containers", "name"),
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("ports", "containerPort"),
    ("topologySpreadConstraints", "topologyKey"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

/// What other objects depend on, and how to tell the user.
const PROTECTED: [(&str, &str); 6] = [
    ("/spec/containers/0/name", "the container seedgate must stay, and stay the first"),
    ("/spec/containers/0/image", "set the image in spec.image"),
    ("/spec/containers/0/args", "the arguments can't be patched: set the Proxy's fields"),
    ("/spec/containers/0/command", "the command can't be patched"),
    ("/spec/hostNetwork", "only spec.hostNetwork puts pods on the host's network"),
    ("/spec/serviceAccountName", "the permissions are bound to the default serviceAccountName"),
];

/// `template` with `patch`, which stands at `path` in the Proxy.
pub(super) fn apply(
    component: &Component,
    mut template: Value,
    patch: Option<&PodTemplatePatch>,
    path: &str,
) -> Result<Value, InvalidProxy> {
    let Some(PodTemplatePatch(patch)) = patch else { return Ok(template) };
    drop_nulls(&mut template);
    let patched = merge_fields(&template, patch, path)?;
    // The API server would drop a misspelt field from the workload, and only warn of it.
    read_strictly::<PodTemplateSpec>(&patched, path)?;

    for (key, value) in component.labels().as_object().into_iter().flatten() {
        if patched["metadata"]["labels"][key] != *value {
            let rule = format!("the label {key} selects the pods, so it must stay {value}");
            return Err(field_error(&format!("{path}.metadata.labels"), &rule));
        }
    }
    match PROTECTED.iter().find(|(at, _)| patched.pointer(at) != template.pointer(at)) {
        Some((_, rule)) => Err(field_error(path, rule)),
        None => Ok(patched),
    }
}

/// Returns `Null` if the patch deletes `base`.
fn merge_fields(
    base: &Value,
    patch: &Map<String, Value>,
    path: &str,
) -> Result<Value, InvalidProxy> {
    let mut merged = match patch.get(DIRECTIVE).map(Value::as_str) {
        None | Some(Some("merge")) => base.as_object().cloned().unwrap_or_default(),
        Some(Some("replace")) => Map::new(),
        Some(Some("delete")) => return Ok(Value::Null),
        Some(_) => return Err(field_error(path, "$patch must be replace or delete")),
    };
    for (name, value) in patch.iter().filter(|(name, _)| *name != DIRECTIVE) {
        let path = format!("{path}.{name}");
        let old = merged.remove(name).unwrap_or_default();
        let key = MERGE_KEYS.iter().find(|(list, _)| list == name);
        let new = match (value, key) {
            // `kubectl apply` and Helm store a null at first, and take it out at the next update.
            (Value::Null, _) => {
                let rule =
                    "has no value. To remove a field, give its parent whole, with $patch: replace";
                return Err(field_error(&path, rule));
            }
            (Value::Object(fields), _) => merge_fields(&old, fields, &path)?,
            (Value::Array(items), Some((_, key))) => merge_items(&old, items, key, &path)?,
            _ => value.clone(),
        };
        if !new.is_null() {
            merged.insert(name.clone(), new);
        }
    }
    Ok(Value::Object(merged))
}

/// New items go to the end.
fn merge_items(
    base: &Value,
    patch: &[Value],
    key: &str,
    path: &str,
) -> Result<Value, InvalidProxy> {
    let replaces_list = |item: &Value| item[DIRECTIVE] == "replace" && item[key].is_null();
    let kept = base.as_array().filter(|_| !patch.iter().any(replaces_list));
    let mut merged = kept.cloned().unwrap_or_default();
    let old_count = merged.len();
    for (index, item) in patch.iter().enumerate().filter(|(_, item)| !replaces_list(item)) {
        let path = format!("{path}[{index}]");
        let Some(fields) = item.as_object().filter(|fields| fields.contains_key(key)) else {
            return Err(field_error(&path, &format!("needs a {key}")));
        };
        match merged[..old_count].iter_mut().find(|old| old[key] == item[key]) {
            Some(old) => *old = merge_fields(old, fields, &path)?,
            None => merged.push(merge_fields(&Value::Null, fields, &path)?),
        }
    }
    merged.retain(|item| !item.is_null());
    Ok(Value::Array(merged))
}

//! Turns the JSON in which manifests are written into objects.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::api::json::drop_nulls;

/// Makes an object of JSON in which `null` stands for an absent field.
pub(super) fn object(mut value: Value) -> DynamicObject {
    drop_nulls(&mut value);
    value.sort_all_objects();
    serde_json::from_value(value).expect("the metadata is written in this module")
}

/// An empty list or map as an absent field.
pub(super) fn unless_empty(collection: impl serde::Serialize) -> Value {
    match json!(collection) {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(fields) if fields.is_empty() => Value::Null,
        filled => filled,
    }
}

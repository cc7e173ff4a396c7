//! Treats JSON as the API server does.

use serde_json::Value;

/// Removes every field whose value is `null`, which the API server takes for an absent field.
///
/// Like the API server, it leaves a `podTemplate` as it is, since that has no schema.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let typed = fields.iter_mut().filter(|(name, _)| *name != "podTemplate");
            typed.for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The items of a list. An absent list has none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

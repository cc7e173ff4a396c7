//! Reads a `Proxy` from a file as strictly as the API server would.

use kube::Resource;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::check::field_error;
use super::{InvalidProxy, Proxy, ServeSettings};
use crate::api::json::drop_nulls;

impl Proxy {
    /// Reads a Proxy from YAML or JSON. An unknown field is an error.
    pub fn parse(text: &str) -> Result<Self, InvalidProxy> {
        let (metadata, spec) = parse_document(text)?;
        Ok(Self { metadata, spec, status: None })
    }
}

/// Reads the metadata and the spec of a Proxy. A field that `Spec` doesn't keep is an error.
pub(crate) fn parse_document<Spec>(text: &str) -> Result<(ObjectMeta, Spec), InvalidProxy>
where
    Spec: Default + DeserializeOwned + Serialize,
{
    let syntax = |error: serde_saphyr::Error| InvalidProxy::Syntax(error.to_string());
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(syntax)?;
    let count = documents.len();
    let Ok([mut given]) = <[Value; 1]>::try_from(documents) else {
        return Err(InvalidProxy::Syntax(format!("expected one document, found {count}")));
    };
    if given["apiVersion"] != *Proxy::api_version(&()) || given["kind"] != *Proxy::kind(&()) {
        return Err(InvalidProxy::OtherKind);
    }
    // As for the API server, a key without a value is an absent one.
    drop_nulls(&mut given);
    // An error within a flattened struct doesn't name its field, so that struct is read first.
    read::<ServeSettings>(&given["spec"]["serve"], "spec.serve")?;
    let metadata: ObjectMeta = read(&given["metadata"], "metadata")?;
    let spec: Spec = read(&given["spec"], "spec")?;

    let mut known = json!({ "metadata": metadata, "spec": spec });
    for field in ["apiVersion", "kind", "status"] {
        known[field] = given[field].clone();
    }
    match unknown_field(&given, &known) {
        Some(path) => Err(field_error(path.trim_start_matches('.'), "unknown field")),
        None => Ok((metadata, spec)),
    }
}

/// Reads the section at `path`, which has its default if it is absent.
fn read<T: Default + DeserializeOwned>(section: &Value, path: &str) -> Result<T, InvalidProxy> {
    if section.is_null() {
        return Ok(T::default());
    }
    serde_path_to_error::deserialize(section).map_err(|error| {
        let field = format!("{path}.{}", error.path());
        field_error(field.trim_end_matches('.'), &error.inner().to_string())
    })
}

/// The path of the first value in `given` that parsing has dropped from `known`.
fn unknown_field(given: &Value, known: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| match known.get(name) {
            Some(known) => unknown_field(value, known).map(|rest| format!(".{name}{rest}")),
            None => Some(format!(".{name}")),
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            unknown_field(item, &known[index]).map(|rest| format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}

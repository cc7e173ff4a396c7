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
        let parsed =
            parse_document(text).map(|(metadata, spec)| Self { metadata, spec, status: None });
        let Some(hint) = hidden_character(text) else { return parsed };
        let checked = parsed.and_then(|proxy| proxy.check().map(|()| proxy));
        checked
            .map_err(|error| InvalidProxy::Syntax(format!("{hint}, which may cause this: {error}")))
    }
}

/// Text that is copied from a web page often has characters that only look like a space, or like
/// nothing. The error that they cause seems to be about something else.
fn hidden_character(text: &str) -> Option<String> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        let content = line.split('#').next().unwrap_or_default();
        let (character, name) = content.chars().find_map(|character| match character {
            '\u{a0}' | '\u{202f}' => Some((character, "a no-break space")),
            '\u{200b}' | '\u{2060}' => Some((character, "a zero-width space")),
            '\u{80}'.. if character.is_whitespace() => Some((character, "an unusual space")),
            _ => None,
        })?;
        let code = u32::from(character);
        Some(format!("line {number} has {name} (U+{code:04X})"))
    })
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

/// Reads the section at `path`. A field that `T` doesn't keep is an error.
pub(crate) fn read_strictly<T>(section: &Value, path: &str) -> Result<T, InvalidProxy>
where
    T: Default + DeserializeOwned + Serialize,
{
    let parsed: T = read(section, path)?;
    match unknown_field(section, &json!(parsed)) {
        Some(rest) => Err(field_error(&format!("{path}{rest}"), "unknown field")),
        None => Ok(parsed),
    }
}

/// Reads the section at `path`, which has its default if it is absent.
fn read<T: Default + DeserializeOwned>(section: &Value, path: &str) -> Result<T, InvalidProxy> {
    if section.is_null() {
        return Ok(T::default());
    }
    serde_path_to_error::deserialize(section).map_err(|error| {
        let field = format!("{path}.{}", error.path());
        let rule = advise(error.inner().to_string());
        field_error(field.trim_end_matches('.'), &rule)
    })
}

/// Adds the remedy to the parser's `message`, if YAML has taken a word for something else.
fn advise(message: String) -> String {
    let wants_text = message.contains("expected a string") || message.contains("expected string");
    if wants_text && message.contains("boolean `") {
        return "YAML reads off, on, no and yes as booleans: quote it".into();
    }
    if wants_text && (message.contains("integer `") || message.contains("floating point `")) {
        return format!("{message}: quote it");
    }
    message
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

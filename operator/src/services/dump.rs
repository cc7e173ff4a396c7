//! Reads what `kubectl get services,endpointslices -A -o yaml` prints, however it was saved.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::annotations::quote;
use super::objects::Metadata;
use super::{EndpointSlice, Service, Snapshot, is_name};

const HOW: &str = "make it with `kubectl get services,endpointslices -A -o yaml`";

/// The text is no dump of Services.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DumpError(String);

pub(super) fn parse(bytes: &[u8]) -> Result<Snapshot, DumpError> {
    let text = decode(bytes).ok_or_else(|| DumpError("it is neither UTF-8 nor UTF-16".into()))?;
    // Files that were joined keep their byte order marks.
    let documents = documents(&text.replace('\u{feff}', ""))?;
    if documents.iter().all(Value::is_null) {
        return Err(DumpError(format!("it is empty: {HOW}")));
    }
    let mut snapshot = Snapshot::default();
    for mut document in documents.into_iter().filter(|document| !document.is_null()) {
        drop_nulls(&mut document);
        take(&document, None, &mut snapshot)?;
    }
    Ok(snapshot)
}

/// Windows PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => u16::from_be_bytes,
        _ => return str::from_utf8(bytes).ok().map(Cow::Borrowed),
    };
    let (units, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok).collect()
}

fn documents(text: &str) -> Result<Vec<Value>, DumpError> {
    // YAML can't read JSON documents that simply follow each other.
    if let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(documents);
    }
    // The default budget is meant for small files, and a seed's dump has millions of nodes.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        strict_booleans: true,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options(text, options);
    documents.map_err(|error| DumpError(format!("it is neither YAML nor JSON: {error}")))
}

/// Kubernetes reads `null` as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The items of a typed list, as the API server sends it, have no `kind` but the `implied` one.
fn take(object: &Value, implied: Option<&str>, snapshot: &mut Snapshot) -> Result<(), DumpError> {
    if let Some(items) = object.as_array() {
        return items.iter().try_for_each(|item| take(item, implied, snapshot));
    }
    let Some(kind) = object["kind"].as_str().or(implied) else {
        return Err(DumpError(match (object.get("routes"), object.get("items")) {
            (Some(_), _) => "it is a routes file: pass it with --routes".into(),
            (_, Some(_)) => format!("its list has no kind, so it seems cut short: {HOW}"),
            _ => format!("it holds something that is no Kubernetes object: {HOW}"),
        }));
    };
    if let Some((implied, items)) = kind.strip_suffix("List").zip(object.get("items")) {
        return take(items, Some(implied).filter(|kind| !kind.is_empty()), snapshot);
    }
    let bad = |cause: String| {
        let name = quote(object["metadata"]["name"].as_str().unwrap_or_default());
        DumpError(format!("{kind} {name}: {cause}"))
    };
    // Knative has a Service too.
    let core = object["apiVersion"].as_str().is_none_or(|version| version == "v1");
    if kind == "Service" && core {
        check_annotations(object).map_err(bad)?;
        let mut service = Service::deserialize(object).map_err(|error| bad(error.to_string()))?;
        let Metadata { name, namespace, .. } = in_a_namespace(&mut service.metadata);
        if !is_name(name) || !is_name(namespace) {
            return Err(bad("its name and its namespace must be DNS labels".into()));
        }
        snapshot.services.insert(service.metadata.key(), service);
    } else if kind == "EndpointSlice" {
        let mut slice = EndpointSlice::deserialize(object).map_err(|it| bad(it.to_string()))?;
        if in_a_namespace(&mut slice.metadata).name.is_empty() {
            return Err(bad("it has no name".into()));
        }
        snapshot.slices.push(slice);
    }
    Ok(())
}

/// The API server would refuse `expose: true` as well, with a far less helpful message.
fn check_annotations(object: &Value) -> Result<(), String> {
    let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    match annotations.find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(format!("the value of the annotation {} needs quotes", quote(key))),
        None => Ok(()),
    }
}

fn in_a_namespace(metadata: &mut Metadata) -> &Metadata {
    if metadata.namespace.is_empty() {
        metadata.namespace = "default".into();
    }
    metadata
}

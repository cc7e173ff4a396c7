//! Reads what `kubectl get services,endpointslices -A -o yaml` prints, however it was saved.

use seedgate_core::file::decode;
use serde::de::DeserializeOwned;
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
    let text = decode(bytes).map_err(|error| DumpError(error.to_string()))?;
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
    if is_misspelled(kind) {
        return Err(DumpError(format!("{} is no kind: write it as kubectl does", quote(kind))));
    }
    // Knative has a Service too.
    let core = object["apiVersion"].as_str().is_none_or(|version| version == "v1");
    if kind == "Service" && core {
        check_annotations(object).map_err(bad)?;
        let mut service: Service = typed(object).map_err(bad)?;
        let Metadata { name, namespace, .. } = in_a_namespace(&mut service.metadata);
        if !is_name(name) || !is_name(namespace) {
            return Err(bad("its name and its namespace must be DNS labels".into()));
        }
        snapshot.services.insert(service.metadata.key(), service);
    } else if kind == "EndpointSlice" {
        let mut slice: EndpointSlice = typed(object).map_err(bad)?;
        if in_a_namespace(&mut slice.metadata).name.is_empty() {
            return Err(bad("it has no name".into()));
        }
        snapshot.slices.push(slice);
    }
    Ok(())
}

/// Such an object would be skipped like any other kind, and its routes would be missing in silence.
fn is_misspelled(kind: &str) -> bool {
    let singular = kind.trim_end_matches(['s', 'S']);
    let resembles = |known: &str| kind != known && singular.eq_ignore_ascii_case(known);
    let is_word = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    !is_word || resembles("Service") || resembles("EndpointSlice")
}

fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(object).map_err(|error| error.to_string())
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

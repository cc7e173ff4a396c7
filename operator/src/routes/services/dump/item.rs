//! One object of a dump, checked and cut down to what routing reads.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::DumpError;
use crate::routes::services::annotations::quote;
use crate::routes::services::objects::Metadata;
use crate::routes::services::{EndpointSlice, Key, Service, Slice, is_name};

pub(super) enum Item {
    Service(Box<Service>),
    /// A slice without content still replaces an earlier one of its name.
    Slice(Key, Option<Slice>),
    /// An object whose kind its list has yet to tell, as JSON, which is far smaller than a tree.
    Untyped(Box<str>),
}

impl Item {
    /// `None` for an object of another kind.
    pub(super) fn of(kind: &str, object: &Value) -> Result<Option<Self>, DumpError> {
        let bad = |cause: String| {
            let name = quote(object["metadata"]["name"].as_str().unwrap_or_default());
            DumpError(format!("{kind} {name}: {cause}"))
        };
        if is_misspelled(kind) {
            return Err(DumpError(format!("{} is no kind: write it as kubectl does", quote(kind))));
        }
        // Knative has a Service too.
        let core = object["apiVersion"].as_str().is_none_or(|version| version == "v1");
        match kind {
            "Service" if core => service(object).map(Some).map_err(bad),
            "EndpointSlice" => slice(object).map(Some).map_err(bad),
            _ => Ok(None),
        }
    }

    /// Reads it as a `kind`, unless it has a kind of its own.
    pub(super) fn or_kind(self, kind: &str) -> Result<Option<Self>, DumpError> {
        let Self::Untyped(json) = self else { return Ok(Some(self)) };
        let object = serde_json::from_str(&json).map_err(|error| DumpError(error.to_string()))?;
        Self::of(kind, &object)
    }

    /// What it counts against the limit of a dump.
    pub(super) fn entries(&self) -> usize {
        1 + match self {
            Self::Service(service) => service.entries(),
            Self::Slice(_, slice) => slice.as_ref().map_or(0, Slice::entries),
            Self::Untyped(_) => 0,
        }
    }
}

fn service(object: &Value) -> Result<Item, String> {
    check_annotations(object)?;
    let mut service: Service = typed(object)?;
    let Metadata { name, namespace, .. } = in_a_namespace(&mut service.metadata);
    if !is_name(name) || !is_name(namespace) {
        return Err("its name and its namespace must be DNS labels".into());
    }
    // A port without a number means nothing, and takes far more room here than in the text.
    service.spec.ports.retain(|port| port.port != 0);
    service.spec.ports.shrink_to_fit();
    Ok(Item::Service(service.into()))
}

fn slice(object: &Value) -> Result<Item, String> {
    let mut slice: EndpointSlice = typed(object)?;
    if in_a_namespace(&mut slice.metadata).name.is_empty() {
        return Err("it has no name".into());
    }
    Ok(Item::Slice(slice.metadata.key(), Slice::of(&slice)))
}

/// Such an object would be skipped like any other kind, and its routes would be missing in silence.
fn is_misspelled(kind: &str) -> bool {
    let singular = kind.trim_end_matches(['s', 'S']);
    let resembles = |known: &str| kind != known && singular.eq_ignore_ascii_case(known);
    let is_word = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    !is_word || ["Service", "EndpointSlice", "List"].into_iter().any(resembles)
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

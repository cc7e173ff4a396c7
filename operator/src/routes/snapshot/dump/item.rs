//! One object of a dump, checked and cut down to what routing reads.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{BadObject, Cause};
use crate::kube::object::Key;
use crate::routes::endpoints::Slice;
use crate::routes::objects::{EndpointSlice, Metadata, Service};
use crate::routes::text::is_name;

pub(in crate::routes::snapshot) enum Item {
    Service(Box<Service>),
    /// A slice without content still replaces an earlier one of its name.
    Slice(Key, Option<Slice>),
    /// An object whose kind its list has yet to tell, as JSON, which is far smaller than a tree.
    Untyped(Box<str>),
}

impl Item {
    /// `None` for an object of another kind.
    pub(super) fn of(kind: &str, object: &Value) -> Result<Option<Self>, Cause> {
        if is_misspelled(kind) {
            return Err(Cause::MisspelledKind(kind.into()));
        }
        // Knative has a kind called Service too.
        let is_core = object["apiVersion"].as_str().is_none_or(|version| version == "v1");
        let item = match kind {
            "Service" if is_core => service(object),
            "EndpointSlice" => slice(object),
            _ => return Ok(None),
        };
        item.map(Some).map_err(|cause| {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            Cause::BadObject { kind: kind.into(), name: name.into(), cause }
        })
    }

    /// Reads it as a `kind`, unless it has a kind of its own.
    pub(super) fn or_kind(self, kind: &str) -> Result<Option<Self>, Cause> {
        let Self::Untyped(json) = self else { return Ok(Some(self)) };
        let object = serde_json::from_str(&json).map_err(|error| Cause::Json(error.to_string()))?;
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

fn service(object: &Value) -> Result<Item, BadObject> {
    check_annotations(object)?;
    let mut service: Service = deserialize(object)?;
    default_namespace(&mut service.metadata);
    let Metadata { name, namespace, .. } = &service.metadata;
    for (field, value) in [("name", name), ("namespace", namespace)] {
        if !is_name(value) {
            return Err(BadObject::BadName { field, value: value.clone() });
        }
    }
    // A port without a number means nothing, and takes far more room here than in the text.
    service.spec.ports.retain(|port| port.port != 0);
    service.spec.ports.shrink_to_fit();
    Ok(Item::Service(service.into()))
}

fn slice(object: &Value) -> Result<Item, BadObject> {
    let mut slice: EndpointSlice = deserialize(object)?;
    default_namespace(&mut slice.metadata);
    if slice.metadata.name.is_empty() {
        return Err(BadObject::NoName);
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

fn deserialize<T: DeserializeOwned>(object: &Value) -> Result<T, BadObject> {
    serde_path_to_error::deserialize(object).map_err(|error| BadObject::Field(error.to_string()))
}

/// The API server would refuse `expose: true` as well, with a far less helpful message.
fn check_annotations(object: &Value) -> Result<(), BadObject> {
    let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    match annotations.find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(BadObject::UnquotedAnnotation(key.clone())),
        None => Ok(()),
    }
}

fn default_namespace(metadata: &mut Metadata) {
    if metadata.namespace.is_empty() {
        metadata.namespace = "default".into();
    }
}

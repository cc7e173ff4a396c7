//! An object that is read without its `managedFields`.
//!
//! Whoever may write an object may fill them, and the API server stores deeper nesting and later
//! times than the parser takes. One such object would fail the list of every tenant's.

use std::borrow::Cow;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// An update without `managedFields` leaves the stored ones as they are.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Lean<K>(pub(crate) K);

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Lean<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Object { metadata, mut rest } = Object::deserialize(deserializer)?;
        rest.insert("metadata".into(), metadata.rest.into());
        serde_json::from_value(rest.into()).map(Self).map_err(D::Error::custom)
    }
}

impl<K: Resource> Resource for Lean<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(of: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &Self::DynamicType) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &Self::DynamicType) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[test]
    fn managed_fields_that_the_parser_refuses_are_skipped() {
        let deep = format!(r#""fieldsV1": {}{{}}{}"#, r#"{"f:a":"#.repeat(200), "}".repeat(200));
        for entry in [&deep, r#""time": "9999-12-31T23:59:59Z""#] {
            let metadata = format!(r#"{{"name": "a", "managedFields": [{{{entry}}}]}}"#);
            let text = format!(r#"{{"metadata": {metadata}, "data": {{"b": "c"}}}}"#);
            assert!(serde_json::from_str::<ConfigMap>(&text).is_err());
            let Lean::<ConfigMap>(read) = serde_json::from_str(&text).unwrap();
            assert_eq!(read.metadata.name.unwrap(), "a");
            assert_eq!(read.data.unwrap()["b"], "c");
        }
    }
}

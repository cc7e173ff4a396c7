//! The one description of an installation: a pure function from a [`Proxy`] to its objects.
//!
//! `seedgate manifests` prints the objects, and the operator keeps them in place. They are written
//! as JSON so that they read like the manifests that they become.

pub(crate) mod agent;
pub(crate) mod hub;
pub(crate) mod pod;
pub(crate) mod rbac;
mod service;
mod workload;

use kube::api::DynamicObject;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use crate::api::proxy::{InvalidProxy, Proxy};
use crate::api::{GlobalService, RemoteCluster};
pub use rbac::operator_rules;
pub(crate) use service::MANAGED_ANNOTATIONS;

pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub(crate) const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";

/// The objects that a [`Proxy`] stands for.
#[derive(Clone, Debug)]
pub struct Installation {
    /// All that goes when the Proxy goes, each after what it depends on.
    pub owned: Vec<DynamicObject>,
    /// The LoadBalancer Service, which outlives the Proxy. `None` if it is adopted.
    pub service: Option<DynamicObject>,
}

impl Installation {
    /// Describes `proxy`. The pods run `default_image` unless it names another.
    pub fn new(proxy: &Proxy, default_image: &str) -> Result<Self, InvalidProxy> {
        proxy.check()?;
        let part = Part::proxy(proxy);
        let mut owned = rbac::for_proxy(&part);
        owned.extend(workload::for_proxy(&part, default_image));
        owned.extend(
            proxy.spec.hub.iter().flat_map(|spec| hub::objects(proxy, spec, default_image)),
        );
        let service = (!proxy.spec.service.adopt).then(|| service::load_balancer(&part));
        Ok(Self { owned, service })
    }
}

/// The CustomResourceDefinitions that the operator needs.
pub fn definitions() -> Vec<DynamicObject> {
    [Proxy::definition(), json!(RemoteCluster::crd()), json!(GlobalService::crd())]
        .into_iter()
        .map(object)
        .collect()
}

/// One set of pods within an installation, with the name and labels that its objects share.
pub(crate) struct Part<'a> {
    pub(crate) proxy: &'a Proxy,
    pub(crate) name: String,
    pub(crate) component: &'static str,
}

impl<'a> Part<'a> {
    /// The pods that run `seedgate serve`.
    pub(crate) fn proxy(proxy: &'a Proxy) -> Self {
        Self { proxy, name: proxy.name_any(), component: "proxy" }
    }

    /// The labels of the part's objects, which also select its pods. They must never change: a
    /// workload's selector is immutable, and adopted Services have them written in.
    pub(crate) fn labels(&self) -> Value {
        json!({
            NAME_LABEL: "seedgate",
            INSTANCE_LABEL: self.proxy.name_any(),
            "app.kubernetes.io/component": self.component,
        })
    }

    /// An object of the part's name, in the Proxy's namespace. `body` holds its other fields.
    pub(crate) fn object(&self, api_version: &str, kind: &str, body: Value) -> DynamicObject {
        self.object_at(Some(self.proxy.home()), &self.name, api_version, kind, body)
    }

    fn object_at(
        &self,
        namespace: Option<&str>,
        name: &str,
        api_version: &str,
        kind: &str,
        mut body: Value,
    ) -> DynamicObject {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({ "name": name, "namespace": namespace, "labels": self.labels() });
        object(body)
    }
}

/// Makes an object of JSON in which `null` stands for an absent field.
fn object(mut value: Value) -> DynamicObject {
    drop_nulls(&mut value);
    value.sort_all_objects();
    serde_json::from_value(value).expect("the metadata is written in this module")
}

pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// An empty list or map as an absent field.
fn unless_empty(collection: impl serde::Serialize) -> Value {
    match json!(collection) {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(fields) if fields.is_empty() => Value::Null,
        filled => filled,
    }
}

#[cfg(test)]
mod tests;

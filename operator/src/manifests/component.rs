//! The name and the labels that the objects for one set of pods share.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::json::object;
use crate::api::proxy::Proxy;

pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub(crate) const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";

/// One set of pods within an installation: the proxy, the hub, the agents or the forwarders.
pub(crate) struct Component<'a> {
    pub(crate) proxy: &'a Proxy,
    pub(crate) name: String,
    /// The value of `app.kubernetes.io/component`.
    pub(crate) label: &'static str,
}

impl<'a> Component<'a> {
    /// The pods that run `seedgate serve`.
    pub(crate) fn proxy(proxy: &'a Proxy) -> Self {
        Self { proxy, name: proxy.name_any(), label: "proxy" }
    }

    /// The labels of the component's objects, which also select its pods. They must never change: a
    /// workload's selector is immutable, and adopted Services have them written in.
    pub(crate) fn labels(&self) -> Value {
        json!({
            NAME_LABEL: "seedgate",
            INSTANCE_LABEL: self.proxy.name_any(),
            "app.kubernetes.io/component": self.label,
        })
    }

    /// The same as a label selector.
    pub(crate) fn selector(&self) -> String {
        let labels = self.labels();
        let pairs = labels.as_object().into_iter().flatten();
        let terms = pairs.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
        terms.collect::<Vec<_>>().join(",")
    }

    /// An object of the component's name, in the Proxy's namespace. `body` holds its other fields.
    pub(crate) fn object(&self, api_version: &str, kind: &str, body: Value) -> DynamicObject {
        self.object_at(Some(self.proxy.namespace_or_default()), &self.name, api_version, kind, body)
    }

    /// Like [`Self::object`], with another name, or in another namespace or none.
    pub(super) fn object_at(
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

//! The one description of an installation: a pure function from a [`Proxy`] to its objects.
//!
//! `seedgate manifests` prints the objects, and the operator keeps them in place. They are written
//! as JSON so that they read like the manifests that they become.

pub(crate) mod agent;
mod component;
mod forward;
pub(crate) mod hub;
pub(crate) mod join_record;
mod json;
mod labels;
mod patch;
mod pod;
mod rbac;
mod service;
#[cfg(test)]
mod tests;
mod workload;

use kube::CustomResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use crate::api::proxy::{InvalidProxy, Proxy};
use crate::api::{GlobalService, RemoteCluster};
pub(crate) use component::{Component, INSTANCE_LABEL, NAME_LABEL, PART_OF_LABEL};
pub use forward::Forwarders;
pub(crate) use labels::{MANAGED_LABELS, update_metadata};
pub use rbac::operator_rules;
pub(crate) use workload::excludes_its_like;

/// The objects that a [`Proxy`] stands for.
#[derive(Clone, Debug)]
pub struct Installation {
    /// All that goes when the Proxy goes, each after what it depends on.
    pub owned: Vec<DynamicObject>,
    /// The LoadBalancer Service, which outlives the Proxy. `None` if it is adopted, and for a template.
    pub service: Option<DynamicObject>,
}

impl Installation {
    /// Describes `proxy`. The pods run `default_image` unless it names another.
    pub fn new(proxy: &Proxy, default_image: &str) -> Result<Self, InvalidProxy> {
        proxy.check()?;
        if proxy.spec.template {
            return Ok(Self { owned: Vec::new(), service: None });
        }
        let component = Component::proxy(proxy);
        let mut owned = rbac::for_proxy(&component);
        owned.extend(workload::for_proxy(&component, default_image)?);
        if let Some(spec) = &proxy.spec.hub {
            owned.extend(hub::objects(proxy, spec, default_image)?);
        }
        for object in &mut owned {
            labels::add_labels(object, proxy.spec.common_labels.clone().unwrap_or_default());
        }
        let service =
            if proxy.spec.service.adopt { None } else { Some(service::load_balancer(&component)) };
        Ok(Self { owned, service })
    }
}

/// The CustomResourceDefinitions that the operator needs.
pub fn definitions() -> Vec<DynamicObject> {
    [Proxy::definition(), json!(RemoteCluster::crd()), json!(GlobalService::crd())]
        .into_iter()
        .map(json::object)
        .collect()
}

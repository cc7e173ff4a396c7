//! The `service` section of a `Proxy`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check;
use crate::api::values::{Cidr, Name};

/// The LoadBalancer Service. What is unset here stays as it is found on the Service.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [json!({
    "rule": "!self.adopt || !(has(self.annotations) || has(self.sourceRanges) \
        || has(self.ipFamilies) || has(self.ipFamilyPolicy) \
        || has(self.externalTrafficPolicy) || has(self.loadBalancerClass) \
        || has(self.type) || has(self.labels))",
    "message": check::ADOPTED_WITH_SETTINGS,
}), json!({
    "rule": "!has(self.type) || self.type == 'LoadBalancer' \
        || !(has(self.sourceRanges) || has(self.loadBalancerClass))",
    "message": check::ONLY_FOR_LOAD_BALANCERS,
}), json!({
    "rule": "!has(self.type) || self.type != 'ClusterIP' || !has(self.externalTrafficPolicy)",
    "message": check::NO_EXTERNAL_TRAFFIC,
})]))]
#[non_exhaustive]
pub struct ServiceSettings {
    /// The Service's name. By default the Proxy's.
    pub name: Option<Name>,
    /// The Service exists already. Nothing but its ports is written, not even its selector.
    pub adopt: bool,
    /// Whether the pods keep the Service's ports in step with the routes.
    pub update_ports: bool,
    /// Annotations for the Service, such as those of a cloud's load balancer.
    pub annotations: Option<BTreeMap<String, String>>,
    /// The networks that the load balancer admits. An empty list admits all.
    #[schemars(length(max = 1024))]
    pub source_ranges: Option<Vec<Cidr>>,
    /// The Service's IP families, the primary one first.
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub ip_families: Option<Vec<IpFamily>>,
    /// Whether the Service gets addresses of both families.
    pub ip_family_policy: Option<IpFamilyPolicy>,
    /// Local keeps the client's address, which allow-lists need.
    pub external_traffic_policy: Option<TrafficPolicy>,
    /// The load balancer implementation. Kubernetes refuses to change it later.
    pub load_balancer_class: Option<String>,
    /// By default LoadBalancer. A change to another type gives up the load balancer's address.
    #[serde(rename = "type")]
    pub(crate) type_: Option<ServiceType>,
    /// More labels for the Service.
    pub(crate) labels: Option<BTreeMap<String, String>>,
    /// Further TCP ports, such as 443 in front of the SNI port, or the port of a sidecar.
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["port"]))]
    pub(crate) extra_ports: Option<Vec<ExtraPort>>,
    /// Whether the Service has the health port. By default it has.
    pub(crate) publish_health_port: Option<bool>,
}

impl Default for ServiceSettings {
    fn default() -> Self {
        Self {
            name: None,
            adopt: false,
            update_ports: true,
            annotations: None,
            source_ranges: None,
            ip_families: None,
            ip_family_policy: None,
            external_traffic_policy: None,
            load_balancer_class: None,
            type_: None,
            labels: None,
            extra_ports: None,
            publish_health_port: None,
        }
    }
}

impl ServiceSettings {
    pub(crate) fn service_type(&self) -> ServiceType {
        self.type_.unwrap_or(ServiceType::LoadBalancer)
    }

    pub(crate) fn extra_ports(&self) -> &[ExtraPort] {
        self.extra_ports.as_deref().unwrap_or_default()
    }

    pub(crate) fn publishes_health_port(&self) -> bool {
        self.publish_health_port != Some(false)
    }
}

/// A value of a Service's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub(crate) enum ServiceType {
    LoadBalancer,
    NodePort,
    ClusterIP,
}

/// A port of the Service that no listener or route asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExtraPort {
    /// The Service's port.
    #[schemars(range(min = 1))]
    pub(crate) port: u16,
    /// The pods' port. By default the same.
    #[schemars(range(min = 1))]
    pub(crate) target_port: Option<u16>,
}

impl ExtraPort {
    pub(crate) fn target(self) -> u16 {
        self.target_port.unwrap_or(self.port)
    }
}

/// A value of a Service's `ipFamilies`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub enum IpFamily {
    IPv4,
    IPv6,
}

/// A value of a Service's `ipFamilyPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub enum IpFamilyPolicy {
    SingleStack,
    PreferDualStack,
    RequireDualStack,
}

/// A value of a Service's `externalTrafficPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

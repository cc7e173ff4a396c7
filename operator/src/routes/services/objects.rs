//! The few fields of a Service and an EndpointSlice that routing reads.
//!
//! The parser skips all others, `managedFields` above all, without allocating. The types take
//! whatever the API server accepts, since one object that failed to parse would fail a whole list.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::kube::object::{Key, Object, null_as_default};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) creation_timestamp: Option<Timestamp>,
    pub(crate) labels: Labels,
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Labels {
    #[serde(rename = "kubernetes.io/service-name")]
    pub(crate) service_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    pub(crate) metadata: Metadata,
    pub(crate) spec: ServiceSpec,
    pub(crate) status: ServiceStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServiceSpec {
    pub(crate) r#type: String,
    pub(crate) ports: Vec<Port>,
    pub(crate) ip_families: Vec<String>,
    pub(crate) external_traffic_policy: String,
    #[serde(rename = "clusterIP")]
    pub(crate) cluster_ip: Option<String>,
    #[serde(rename = "clusterIPs")]
    pub(crate) cluster_ips: Vec<String>,
    #[serde(rename = "externalIPs")]
    pub(crate) external_ips: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServiceStatus {
    pub(crate) load_balancer: LoadBalancerStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct LoadBalancerStatus {
    pub(crate) ingress: Vec<Ingress>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Ingress {
    pub(crate) ip: Option<String>,
    pub(crate) hostname: Option<String>,
}

/// An entry of a Service's or a slice's `ports`. It can be written back without loss.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub(crate) name: String,
    /// Wider than a port, because the API server doesn't check a slice's.
    pub(crate) port: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target_port: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_port: Option<i64>,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct EndpointSlice {
    pub(crate) metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) ports: Vec<Port>,
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) endpoints: Vec<Endpoint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Endpoint {
    #[serde(deserialize_with = "null_as_default")]
    pub(crate) addresses: Vec<String>,
    pub(crate) conditions: Conditions,
    pub(crate) target_ref: Option<Reference>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Conditions {
    pub(crate) ready: Option<bool>,
    pub(crate) serving: Option<bool>,
    pub(crate) terminating: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: String,
}

impl Key {
    /// The key of the Service that a problem's subject or a route's name refers to.
    pub(crate) fn of_subject(subject: &str) -> Self {
        let service = subject.split_once(':').map_or(subject, |(service, _)| service);
        let (namespace, name) = service.split_once('/').unwrap_or(("", service));
        Self::new(namespace, name)
    }
}

impl Metadata {
    pub(crate) fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Service {
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// The length of all its lists and maps.
    pub(crate) fn entries(&self) -> usize {
        let ServiceSpec { ports, ip_families, cluster_ips, external_ips, .. } = &self.spec;
        let addresses =
            cluster_ips.len() + external_ips.len() + self.status.load_balancer.ingress.len();
        self.metadata.annotations.len() + ports.len() + ip_families.len() + addresses
    }
}

impl Port {
    pub(crate) fn is_tcp(&self) -> bool {
        self.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
    }

    /// The port's number, if it is TCP and has a real one.
    pub(crate) fn tcp_number(&self) -> Option<u16> {
        real_port(self.port).filter(|_| self.is_tcp())
    }

    pub(crate) fn allocated(&self) -> Option<u16> {
        self.node_port.and_then(real_port)
    }
}

impl Object for Service {
    const API: &str = "/api/v1";
    const RESOURCE: &str = "services";
}

impl Object for EndpointSlice {
    const API: &str = "/apis/discovery.k8s.io/v1";
    const RESOURCE: &str = "endpointslices";
}

fn real_port(number: i64) -> Option<u16> {
    u16::try_from(number).ok().filter(|&number| number != 0)
}

//! A Service in front of an installation, as far as it tells where a client's connection goes.

use k8s_openapi::api::core::v1::{Pod, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

/// A Service that selects the replicas.
#[derive(Clone, Debug, Default)]
pub struct Front {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// Its IP addresses and host names.
    pub addresses: Vec<String>,
    /// Each port and then each nodePort, with the pods' port that it leads to.
    pub ports: Vec<(u16, u16)>,
}

impl Front {
    /// `None` unless `service` selects `pod`.
    pub(super) fn of(service: &Service, pod: &Pod) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        let selector = spec.selector.as_ref().filter(|selector| !selector.is_empty())?;
        if !selector.iter().all(|(key, value)| pod.labels().get(key) == Some(value)) {
            return None;
        }
        let balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
        let ingress = balancer.and_then(|it| it.ingress.as_ref()).into_iter().flatten();
        let provided = ingress.filter_map(|it| it.ip.as_ref().or(it.hostname.as_ref()));
        let own = spec.external_ips.iter().chain(&spec.cluster_ips).flatten();

        let entries = || spec.ports.iter().flatten();
        let ports = entries().map(|entry| (Some(entry.port), entry));
        let node_ports = entries().map(|entry| (entry.node_port, entry));
        let pair = |(port, entry): (Option<i32>, &ServicePort)| {
            Some((port?.try_into().ok()?, target(entry, pod)?.try_into().ok()?))
        };
        Some(Self {
            name: format!("{}/{}", service.namespace()?, service.name_any()),
            addresses: provided.chain(own).cloned().collect(),
            ports: ports.chain(node_ports).filter_map(pair).collect(),
        })
    }
}

fn target(entry: &ServicePort, pod: &Pod) -> Option<i32> {
    let name = match &entry.target_port {
        None => return Some(entry.port),
        Some(IntOrString::Int(number)) => return Some(*number),
        Some(IntOrString::String(name)) => name,
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    Some(ports.find(|port| port.name.as_ref() == Some(name))?.container_port)
}

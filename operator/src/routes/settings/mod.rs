//! What the operator of a proxy has decided about its routes. It holds for the life of the process.

mod gateway_name;
mod host;
mod namespace_hosts;
mod ports;

use std::collections::BTreeSet;

use seedgate_core::config::{Origin, OriginKind};

pub use gateway_name::{BadGatewayName, GatewayName};
pub use host::Host;
pub(super) use namespace_hosts::Domains;
pub use namespace_hosts::{BadHostRule, NamespaceHosts};
pub use ports::{FixedPort, FixedPorts};

use super::annotations::DEFAULT_EXPOSE_KEY;
use super::digest::short_digest;
use crate::kube::object::Key;
use crate::kube::watch::Scope;

/// The DNS domain of most clusters.
pub const DEFAULT_CLUSTER_DOMAIN: &str = "cluster.local";

/// The settings that decide what becomes of a cluster's objects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The namespaces whose objects count; empty for all.
    pub namespaces: Vec<String>,
    /// The host names that each namespace may claim.
    pub namespace_hosts: NamespaceHosts,
    /// Whether annotated Services are served.
    pub annotated_services: bool,
    /// The Gateways to serve.
    pub gateways: BTreeSet<GatewayName>,
    /// The class of the Ingresses to serve.
    pub ingress_class: Option<String>,
    /// The addresses for the status of both, in place of the LoadBalancer's.
    pub publish_addresses: Vec<String>,
    /// The name of the route for unknown server names.
    pub default_route: Option<String>,
    /// The annotation that lists a Service's ways in.
    pub expose_key: String,
    /// The end of each CONNECT target's host name. The default domain is accepted beside it.
    pub cluster_domain: String,
    /// The addresses on which the proxy listens.
    pub host: Host,
    /// The proxy's own ports.
    pub ports: FixedPorts,
    /// Whether a load balancer tells the proxy each client's address in a PROXY header.
    pub proxy_protocol: bool,
    /// The LoadBalancer Service in front of the proxy, if it is known.
    pub load_balancer: Option<LoadBalancer>,
    /// The proxy's zone. `None` takes it from the LoadBalancer's endpoints.
    pub zone: Option<String>,
    /// Whether Endpoints are read where EndpointSlices are forbidden, as by an older Kubermatic.
    pub may_read_endpoints: bool,
}

/// The LoadBalancer Service in front of the proxy.
#[derive(Clone, Debug)]
pub struct LoadBalancer {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// No route's port is added once it has this many entries.
    pub max_ports: Option<usize>,
}

/// A seed's shared proxy on its usual ports, with no LoadBalancer named.
impl Default for Settings {
    fn default() -> Self {
        Self {
            namespaces: Vec::new(),
            namespace_hosts: NamespaceHosts::default(),
            annotated_services: true,
            gateways: BTreeSet::new(),
            ingress_class: None,
            publish_addresses: Vec::new(),
            default_route: None,
            expose_key: DEFAULT_EXPOSE_KEY.into(),
            cluster_domain: DEFAULT_CLUSTER_DOMAIN.into(),
            host: Host::default(),
            ports: FixedPorts {
                sni: Some(6443),
                tunneling: Some(8088),
                health: Some(8002),
                metrics: Some(9002),
                admin: Some(9001),
                ..FixedPorts::default()
            },
            proxy_protocol: false,
            load_balancer: None,
            zone: None,
            may_read_endpoints: false,
        }
    }
}

impl Settings {
    /// Whether there are routes that name any Service as their backend.
    pub(super) fn has_backend_refs(&self) -> bool {
        !self.gateways.is_empty() || self.ingress_class.is_some()
    }

    pub(super) fn serves(&self, gateway: &Key) -> bool {
        self.gateways.contains(gateway)
    }

    pub(super) fn watches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }

    /// Each watched namespace once, or a single `None` for all.
    pub(super) fn watched_namespaces(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() {
            return vec![None];
        }
        let mut namespaces: Vec<_> = self.namespaces.iter().map(|name| Some(&**name)).collect();
        namespaces.sort();
        namespaces.dedup();
        namespaces
    }
}

/// The Lease that elects the writer of these objects' statuses, where no LoadBalancer has a Lease.
pub(crate) fn status_lease_name<'a>(
    gateways: impl Iterator<Item = &'a str>,
    ingress_class: Option<&'a str>,
) -> Option<String> {
    let served = Vec::from_iter(gateways.chain(ingress_class).collect::<BTreeSet<_>>());
    (!served.is_empty()).then(|| format!("seedgate-status-{}", short_digest(&served)))
}

impl LoadBalancer {
    /// The Lease, in the same namespace, whose holder writes the ports.
    pub fn lease_name(&self) -> String {
        format!("{}-ports", self.name)
    }

    pub(super) fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// The Service as the subject of a warning. `uid` is empty if it is not known.
    pub(super) fn origin(&self, uid: &str) -> Origin {
        Origin::new(OriginKind::Service, &self.namespace, &self.name, uid)
    }

    /// Selects this Service alone in a list or a watch.
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope { namespace: Some(&self.namespace), name: Some(&self.name) }
    }
}

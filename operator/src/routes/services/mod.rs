//! From Services and EndpointSlices to routes and problems. Nothing here does I/O.
//!
//! [`Snapshot::parse`] and [`Snapshot::plan`] are the way in from outside. The running proxy feeds
//! the same planner one change at a time.

mod annotations;
mod backends;
mod catalog;
mod dump;
mod exposure;
mod grant;
mod holders;
mod hosts;
#[cfg(test)]
mod limit_tests;
mod limits;
mod objects;
mod snapshot;
mod stock;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use seedgate_core::spec::{Problem, RouteSpec};

pub(crate) use annotations::{ALLOW_FROM, PORT_MAPPING};
pub(crate) use backends::Slice;
pub(crate) use catalog::Catalog;
pub use dump::DumpError;
pub(crate) use exposure::{Exposure, Identity};
pub use hosts::{BadHostRule, NamespaceHosts};
pub(crate) use objects::{EndpointSlice, Port, Service};
pub use snapshot::Snapshot;
pub use stock::Difference;

pub(crate) use crate::kube::object::Key;
use crate::routes::load_balancer::{Balancer, Claim};
use crate::routes::loops::Host;

/// The annotation that exposes a Service on a seed's shared proxy.
pub const DEFAULT_EXPOSE_KEY: &str = "nodeport-proxy.k8s.io/expose";

/// The DNS domain of most clusters.
pub const DEFAULT_CLUSTER_DOMAIN: &str = "cluster.local";

/// The settings that decide what becomes of a Service.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The namespaces whose Services count; empty for all.
    pub namespaces: Vec<String>,
    /// The annotation that lists a Service's ways in.
    pub expose_key: String,
    /// The end of each CONNECT target's host name.
    pub cluster_domain: String,
    /// The proxy's own ports.
    pub ports: FixedPorts,
    /// Whether a balancer tells the proxy each client's address in a PROXY header.
    pub proxy_protocol: bool,
    /// The LoadBalancer Service in front of the proxy, if it is known.
    pub balancer: Option<Balancer>,
}

/// What keeps a Service from taking another's names, or from leading back to the proxy.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restrictions {
    /// The names that each namespace may claim.
    pub namespace_hosts: NamespaceHosts,
    /// Where the proxy listens.
    pub host: Host,
}

/// The ports that the proxy opens for itself. `None` is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FixedPorts {
    /// Routes by server name.
    pub sni: Option<u16>,
    /// Routes by CONNECT target.
    pub tunneling: Option<u16>,
    /// Answers health checks.
    pub health: Option<u16>,
    /// Answers scrapes.
    pub metrics: Option<u16>,
    /// Shows the status page.
    pub admin: Option<u16>,
}

/// What the proxy makes of a set of Services.
#[derive(Debug, Default)]
pub struct Plan {
    /// The routes, by Service. No two share a name or a way in.
    pub routes: Vec<Arc<RouteSpec>>,
    /// What is not served as it was asked for. Each subject is `<namespace>/<service>`.
    pub problems: Vec<Problem>,
    /// The routes' own ports, which belong on the LoadBalancer.
    pub(crate) claims: Vec<Claim>,
}

/// A seed's shared proxy on its usual ports, with no LoadBalancer named.
impl Default for Rules {
    fn default() -> Self {
        Self {
            namespaces: Vec::new(),
            expose_key: DEFAULT_EXPOSE_KEY.into(),
            cluster_domain: DEFAULT_CLUSTER_DOMAIN.into(),
            ports: FixedPorts {
                sni: Some(6443),
                tunneling: Some(8088),
                health: Some(8002),
                metrics: Some(9002),
                admin: Some(9001),
            },
            proxy_protocol: false,
            balancer: None,
        }
    }
}

impl Rules {
    fn watches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }
}

impl FixedPorts {
    /// The name of the listener that has `port`.
    pub fn user_of(&self, port: u16) -> Option<&'static str> {
        let Self { sni, tunneling, health, metrics, admin } = *self;
        let names = ["SNI", "tunneling", "health", "metrics", "admin"];
        let mut listeners = [sni, tunneling, health, metrics, admin].into_iter().zip(names);
        listeners.find_map(|(fixed, name)| (fixed == Some(port)).then_some(name))
    }
}

/// Whether Kubernetes would take `text` as the name of a namespace or a Service.
pub fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len()) && text.bytes().all(allowed) && text.trim_matches('-') == text
}

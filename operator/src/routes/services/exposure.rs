//! What one Service asks for, before any other Service is considered.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use seedgate_core::spec::{HostName, Problem, RouteSpec};

use super::annotations::{self, Fault, Ways};
use super::limits::{MAX_ALLOW_ENTRIES, MAX_ENDPOINTS, MAX_PORTS, MAX_PROBLEMS};
use super::{Key, NamespaceHosts, Port, Rules, Service};

/// One incarnation of a Service. The older of two is the lesser.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) key: Key,
    pub(crate) uid: Box<str>,
    created: Timestamp,
}

/// All that is kept of a Service that asks to be exposed.
#[derive(Debug, PartialEq)]
pub(crate) struct Exposure {
    pub(super) service: Arc<Identity>,
    /// Which address to use of a pod that has both.
    pub(super) prefers_ipv6: bool,
    pub(super) ports: Box<[ExposedPort]>,
    pub(super) faults: Box<[Fault]>,
    /// The number of faults that were left out of `faults`.
    pub(super) more_faults: usize,
    /// Whether a port has more endpoints or slices than its share.
    pub(super) has_too_many_endpoints: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct ExposedPort {
    pub(super) name: Box<str>,
    pub(super) number: u16,
    pub(super) route: Arc<RouteSpec>,
}

impl Exposure {
    /// The Service's routes, still without backends. `None` if it doesn't ask for any.
    pub(crate) fn of(service: &Service, rules: &Rules, hosts: &NamespaceHosts) -> Option<Self> {
        let ways = annotations::ways(&rules.expose_key, service.annotation(&rules.expose_key)?);
        let mut faults = Vec::new();
        let ports = match ways {
            Ok(ways) if ways == Ways::default() => return None,
            ways => ways.and_then(|ways| routes(service, ways, rules, hosts, &mut faults)),
        };
        let ports = ports.unwrap_or_else(|fault| {
            faults.push(fault);
            Box::default()
        });
        let more_faults = faults.len().saturating_sub(MAX_PROBLEMS);
        faults.truncate(MAX_PROBLEMS);
        Some(Self {
            service: Arc::new(Identity::of(service)),
            prefers_ipv6: service.spec.ip_families.first().is_some_and(|family| family == "IPv6"),
            ports,
            faults: faults.into(),
            more_faults,
            has_too_many_endpoints: false,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &HostName> {
        self.ports.iter().flat_map(|port| &port.route.sni)
    }

    pub(super) fn node_ports(&self) -> impl Iterator<Item = &u16> {
        self.ports.iter().flat_map(|port| &port.route.port)
    }

    pub(super) fn endpoints_per_port(&self) -> usize {
        MAX_ENDPOINTS / self.ports.len().max(1)
    }
}

/// An `Err` is a fault that leaves no route at all.
fn routes(
    service: &Service,
    ways: Ways,
    rules: &Rules,
    namespace_hosts: &NamespaceHosts,
    faults: &mut Vec<Fault>,
) -> Result<Box<[ExposedPort]>, Fault> {
    let key = service.metadata.key();
    // Its nodePorts would be published on itself, and so get nodePorts, until none is left.
    if rules.balancer.as_ref().is_some_and(|balancer| balancer.key() == key) {
        let cure = format!("remove {}", rules.expose_key);
        return Err(("ExposesItself", format!("this Service leads to the proxy itself: {cure}")));
    }
    if service.spec.ports.iter().all(|port| port.tcp_number().is_none()) {
        return Err(("NoTcpPort", "only TCP can be exposed: add a TCP port to spec.ports".into()));
    }
    let ways = available(ways, rules, faults);
    let mut policy = annotations::policy(service, faults);
    let allow_from = policy.allow_from.take();
    let allow_entries = allow_from.as_ref().map_or(0, |list| list.networks().len());
    let max_ports = (MAX_ALLOW_ENTRIES / allow_entries.max(1)).clamp(1, MAX_PORTS);
    let domains = namespace_hosts.domains_of(&service.metadata.namespace);
    let mut hosts =
        if ways.sni { annotations::host_names(service, &domains, faults) } else { <_>::default() };

    let (mut ports, mut seen) = (Vec::new(), HashSet::new());
    let mut node_ports = HashSet::new();
    for port in &service.spec.ports {
        let Some(number) = port.tcp_number().filter(|&number| seen.insert(number)) else {
            continue;
        };
        let mut route = RouteSpec { name: format!("{key}:{number}"), ..policy.clone() };
        route.envoy_name = Some(match port.name.as_str() {
            "" => key.to_string(),
            name => format!("{key}-{name}"),
        });
        route.sni = hosts.remove(port.name.as_str()).unwrap_or_default();
        route.sni.shrink_to_fit();
        if ways.tunneling {
            let (namespace, name) = key.parts();
            match format!("{name}.{namespace}.svc.{}:{number}", rules.cluster_domain).parse() {
                Ok(target) => route.tunnel = vec![target],
                Err(error) => faults.push(("BadTarget", format!("shorten a name: {error}"))),
            }
        }
        if ways.node_port {
            match node_port(port, rules, &mut node_ports) {
                Ok(node_port) => route.port = Some(node_port),
                Err(fault) => faults.push(fault),
            }
        }
        if !has_way_in(&route) {
            continue;
        }
        if ports.len() == max_ports {
            faults.push(too_many_ports(number, max_ports, allow_entries));
            break;
        }
        route.allow_from = allow_from.clone();
        ports.push(ExposedPort { name: port.name.as_str().into(), number, route: route.into() });
    }
    Ok(ports.into())
}

fn too_many_ports(first_left_out: u16, limit: usize, allow_entries: usize) -> Fault {
    let whose = match limit {
        MAX_PORTS => "a Service".into(),
        _ => format!("a Service with {allow_entries} entries in its allow-list"),
    };
    let message = format!(
        "{whose} may expose {limit} ports, so port {first_left_out} and those after it are not \
         exposed: split the Service"
    );
    ("TooManyPorts", message)
}

/// Drops the ways in whose listener is off.
fn available(mut ways: Ways, rules: &Rules, faults: &mut Vec<Fault>) -> Ways {
    for (asked, listener, word, flag) in [
        (&mut ways.sni, rules.ports.sni, "SNI", "--sni-port"),
        (&mut ways.tunneling, rules.ports.tunneling, "Tunneling", "--tunneling-port"),
    ] {
        if listener.is_none() && std::mem::take(asked) {
            let cure = format!("use another way in, or start the proxy with {flag}");
            faults.push(("ListenerOff", format!("this proxy has no port for {word}: {cure}")));
        }
    }
    ways
}

/// `taken` holds the nodePorts of the Service's earlier ports.
fn node_port(port: &Port, rules: &Rules, taken: &mut HashSet<u16>) -> Result<u16, Fault> {
    let Some(node_port) = port.allocated() else {
        let cure = "set the Service's type to NodePort";
        return Err(("NoNodePort", format!("port {} has no nodePort: {cure}", port.port)));
    };
    if !taken.insert(node_port) {
        let message = format!("two ports have the nodePort {node_port}: choose another nodePort");
        return Err(("PortTaken", message));
    }
    match rules.ports.user_of(node_port) {
        None => Ok(node_port),
        Some(listener) => Err((
            "PortTaken",
            format!("nodePort {node_port} is the proxy's {listener} port: choose another nodePort"),
        )),
    }
}

pub(super) fn has_way_in(route: &RouteSpec) -> bool {
    route.port.is_some() || !route.sni.is_empty() || !route.tunnel.is_empty()
}

impl Identity {
    pub(crate) fn of(service: &Service) -> Self {
        // A manifest that was never applied would be the newest of all.
        let created = service.metadata.creation_timestamp.unwrap_or(Timestamp::MAX);
        Self { key: service.metadata.key(), uid: service.metadata.uid.as_str().into(), created }
    }

    pub(crate) fn problem(&self, (reason, message): Fault) -> Problem {
        Problem { subject: self.key.to_string(), reason, message }
    }
}

impl Ord for Identity {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.created, &self.uid, &self.key).cmp(&(other.created, &other.uid, &other.key))
    }
}

impl PartialOrd for Identity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

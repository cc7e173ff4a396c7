//! A cluster's Services at one moment, and the preflight's questions about them.

use std::collections::BTreeMap;

use seedgate_core::spec::HostName;

use super::annotations::{self, PORT_MAPPING, quote};
use super::{Catalog, Difference, DumpError, Exposure, Key, Plan, Rules, Service, Slice};
use super::{EndpointSlice, dump, stock};
use crate::balancer::{self, Outcome};

/// Services and EndpointSlices, from a dump or from [`source::fetch`](crate::source::fetch).
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(crate) services: BTreeMap<Key, Service>,
    pub(crate) slices: Vec<EndpointSlice>,
}

impl Snapshot {
    /// Reads objects or lists of them, as YAML or JSON, in one document or several.
    ///
    /// Kinds other than Service and EndpointSlice are skipped. Of two objects of one name, the
    /// later counts, so a manifest can be tried out by appending it to a dump.
    pub fn parse(bytes: &[u8]) -> Result<Self, DumpError> {
        dump::parse(bytes)
    }

    /// The routes and problems that the running proxy would have.
    pub fn plan(&self, rules: &Rules) -> Plan {
        let mut catalog = Catalog::default();
        for slice in &self.slices {
            catalog.set_slice(&slice.metadata.key(), Slice::of(slice));
        }
        let exposures = self.watched(rules).filter_map(|service| Exposure::of(service, rules));
        catalog.replace_services(None, exposures.collect());
        catalog.hidden_sources = self.balancer(rules).is_some_and(Service::hides_sources);
        catalog.plan(rules)
    }

    /// What `plan` means for the ports of the LoadBalancer, if `rules` name one.
    pub fn port_changes(&self, rules: &Rules, plan: &Plan) -> Option<Outcome> {
        let wanted = rules.balancer.as_ref()?;
        Some(match self.balancer(rules) {
            None => Outcome::missing(wanted),
            Some(present) => balancer::reconcile(
                &present.spec.ports,
                rules.ports,
                &plan.claims,
                wanted.max_ports,
            ),
        })
    }

    /// Where Kubermatic's nodeport-proxy would treat a Service otherwise than `plan` does.
    pub fn differences(&self, rules: &Rules, plan: &Plan) -> Vec<Difference> {
        stock::differences(self.watched(rules), rules, plan)
    }

    /// The namespaces that have a Service called `name`.
    pub fn namespaces_with(&self, name: &str) -> Vec<&str> {
        let keys = self.services.keys().map(Key::parts);
        keys.filter_map(|(namespace, other)| (other == name).then_some(namespace)).collect()
    }

    /// Whether there is any EndpointSlice at all.
    pub fn has_slices(&self) -> bool {
        !self.slices.is_empty()
    }

    /// The Services that seem meant to answer to `wanted`, each with what it says about exposure.
    ///
    /// `wanted` is a host name, a CONNECT target, a nodePort, or a Service's or a route's name.
    pub fn suspects(&self, wanted: &str, rules: &Rules) -> Vec<(String, String)> {
        let wanted = wanted.to_ascii_lowercase();
        let host = wanted.split(':').next().unwrap_or_default().trim_end_matches('.');
        let services = self.services.iter().filter(|(key, service)| {
            let (namespace, name) = key.parts();
            let ports = &service.spec.ports;
            host == key.to_string()
                || format!("{host}.").starts_with(&format!("{name}.{namespace}."))
                || host
                    .parse()
                    .is_ok_and(|port| ports.iter().any(|it| it.allocated() == Some(port)))
                || maps(service, host)
        });
        services.map(|(key, service)| (key.to_string(), standing(service, rules))).collect()
    }

    fn watched(&self, rules: &Rules) -> impl Iterator<Item = &Service> {
        self.services.values().filter(|service| rules.watches(&service.metadata.namespace))
    }

    fn balancer(&self, rules: &Rules) -> Option<&Service> {
        self.services.get(&rules.balancer.as_ref()?.key())
    }
}

/// Whether the port mapping has `host`, or a wildcard for it, however broken it is otherwise.
fn maps(service: &Service, host: &str) -> bool {
    let text = service.annotation(PORT_MAPPING).unwrap_or_default();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.*".contains(c));
    words.filter_map(|word| word.parse::<HostName>().ok()).any(|name| {
        let below = |suffix| host.strip_suffix(suffix).is_some_and(|rest| rest.ends_with('.'));
        name.as_str() == host || name.wildcard_suffix().is_some_and(below)
    })
}

fn standing(service: &Service, rules: &Rules) -> String {
    let key = &rules.expose_key;
    match service.annotation(key) {
        _ if !rules.watches(&service.metadata.namespace) => "its namespace is not watched".into(),
        None => format!("it has no {key} annotation"),
        Some(value) => {
            let ways = annotations::ways(key, value).unwrap_or_default();
            let all =
                [(ways.node_port, "NodePort"), (ways.sni, "SNI"), (ways.tunneling, "Tunneling")];
            let absent: Vec<&str> = all.iter().filter(|way| !way.0).map(|way| way.1).collect();
            match absent.join(" or ") {
                absent if absent.is_empty() => format!("its {key} is {}", quote(value)),
                absent => format!("its {key} is {}, which gives no {absent}", quote(value)),
            }
        }
    }
}

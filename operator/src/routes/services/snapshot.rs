//! A cluster's Services at one moment, and the preflight's questions about them.

use std::collections::BTreeMap;

use seedgate_core::spec::HostName;

use super::annotations::{self, PORT_MAPPING, Ways, quote};
use super::objects::{Metadata, Port};
use super::{Catalog, Difference, DumpError, Exposure, Key, Plan, Rules, Service, Slice};
use super::{Restrictions, dump, stock};
use crate::routes::load_balancer::{self, Frontend, Outcome};

/// Services and EndpointSlices, from a dump or from [`source::fetch`](crate::routes::source::fetch).
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(crate) services: BTreeMap<Key, Box<Service>>,
    /// `None` stands for a slice that has nothing to dial.
    pub(crate) slices: BTreeMap<Key, Option<Slice>>,
}

impl Snapshot {
    /// The most bytes of a dump that should be read for [`Self::parse`].
    pub const MAX_SIZE: usize = 768 << 20;

    /// Reads objects or lists of them, as YAML or JSON, in one document or several.
    ///
    /// Kinds other than Service and EndpointSlice are skipped. Of two objects of one name, the
    /// later counts, so a manifest can be tried out by appending it to a dump.
    pub fn parse(bytes: &[u8]) -> Result<Self, DumpError> {
        dump::parse(bytes)
    }

    /// The routes and problems that the running proxy would have.
    pub fn plan(&self, rules: &Rules) -> Plan {
        self.plan_with(rules, &Restrictions::default())
    }

    /// Like [`Self::plan`], for a proxy that has these `restrictions`.
    ///
    /// The LoadBalancer's host names are not resolved, so a backend at their addresses stays.
    pub fn plan_with(&self, rules: &Rules, restrictions: &Restrictions) -> Plan {
        let mut catalog = Catalog::new(rules, restrictions.host.clone());
        let slices = self.slices.values().flatten();
        let slices = slices.filter(|slice| rules.watches(slice.key.parts().0));
        catalog.replace_slices(None, slices.cloned().collect());
        let exposure = |service| Exposure::of(service, rules, &restrictions.namespace_hosts);
        catalog.replace_services(None, self.watched(rules).filter_map(exposure).collect());
        let frontend = self.balancer(rules).map(Frontend::of).unwrap_or_default();
        catalog.hidden_sources = frontend.hides_sources;
        catalog.balancer_addresses = frontend.sockets(&[]);
        catalog.plan(rules)
    }

    /// What `plan` means for the ports of the LoadBalancer, if `rules` name one.
    pub fn port_changes(&self, rules: &Rules, plan: &Plan) -> Option<Outcome> {
        let wanted = rules.balancer.as_ref()?;
        Some(match self.balancer(rules) {
            None => Outcome::missing(wanted),
            Some(present) => load_balancer::reconcile(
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
        let suspect = |key: &Key, service: &Service| {
            let (namespace, name) = key.parts();
            let allocated = |port| service.spec.ports.iter().any(|it| it.allocated() == Some(port));
            let needs = if host == key.to_string() {
                None
            } else if format!("{host}.").starts_with(&format!("{name}.{namespace}.")) {
                Some("Tunneling")
            } else if host.parse().is_ok_and(allocated) {
                Some("NodePort")
            } else {
                Some(maps(service, host).then_some("SNI")?)
            };
            Some((key.to_string(), standing(service, needs, rules)))
        };
        self.services.iter().filter_map(|(key, service)| suspect(key, service)).collect()
    }

    fn watched(&self, rules: &Rules) -> impl Iterator<Item = &Service> {
        let services = self.services.values().map(Box::as_ref);
        services.filter(|service| rules.watches(&service.metadata.namespace))
    }

    fn balancer(&self, rules: &Rules) -> Option<&Service> {
        self.services.get(&rules.balancer.as_ref()?.key()).map(Box::as_ref)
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

/// What the Service says about exposure, where the question `needs` one way in.
fn standing(service: &Service, needs: Option<&str>, rules: &Rules) -> String {
    let key = &rules.expose_key;
    if !rules.watches(&service.metadata.namespace) {
        return "its namespace is not watched".into();
    }
    let Some(value) = service.annotation(key) else { return format!("it has no {key} annotation") };
    let (Ways { node_port, sni, tunneling }, value) =
        (annotations::ways(key, value).unwrap_or_default(), quote(value));
    match needs {
        Some("Tunneling") if tunneling => {
            let (Metadata { name, namespace, .. }, domain) =
                (&service.metadata, &rules.cluster_domain);
            let ports = service.spec.ports.iter().filter_map(Port::tcp_number);
            let ports: Vec<String> = ports.map(|port| port.to_string()).collect();
            format!("its target is {name}.{namespace}.svc.{domain}:{}", ports.join(" or :"))
        }
        Some("NodePort") if node_port => "it has this nodePort".into(),
        Some("SNI") if sni => "its port mapping has this name".into(),
        Some(way) => format!("its {key} is {value}, which does not give {way}"),
        None => format!("its {key} is {value}"),
    }
}

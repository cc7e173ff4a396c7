//! Where Kubermatic's nodeport-proxy, "stock", reads the same Service another way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use seedgate_core::spec::RouteSpec;

use super::annotations::{self, ALLOW_FROM, MAX_CONNECTIONS, SEND_PROXY_PROTOCOL, quote};
use super::{Key, Plan, Rules, Service};

/// One thing that changes for a Service when seedgate takes over from stock.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    /// `<namespace>/<service>`.
    pub subject: String,
    /// Whether something becomes reachable that was not.
    pub newly_exposed: bool,
    /// What stock does.
    pub message: String,
}

pub(super) fn differences<'a>(
    services: impl Iterator<Item = &'a Service>,
    rules: &Rules,
    plan: &Plan,
) -> Vec<Difference> {
    let mut routes: HashMap<Key, Vec<&Arc<RouteSpec>>> = HashMap::new();
    for route in &plan.routes {
        routes.entry(Key::of_subject(&route.name)).or_default().push(route);
    }
    let taken = plan.problems.iter().filter(|problem| problem.reason == "HostNameTaken");
    let losers: HashSet<Key> = taken.map(|problem| Key::of_subject(&problem.subject)).collect();

    let mut found = Vec::new();
    for service in services {
        let key = service.metadata.key();
        let routes = routes.remove(&key).unwrap_or_default();
        let value = service.annotation(&rules.expose_key).unwrap_or_default();
        let mut note = |newly_exposed, message| {
            found.push(Difference { subject: key.to_string(), newly_exposed, message });
        };
        for message in newly_exposed(service, value, &routes, losers.contains(&key)) {
            note(true, message);
        }
        if losers.contains(&key) {
            let when = "while its holder has no ready endpoint";
            note(false, format!("stock lends a contested host name to this Service {when}"));
        }
        for ours in [ALLOW_FROM, MAX_CONNECTIONS, SEND_PROXY_PROTOCOL] {
            if !routes.is_empty() && service.annotation(ours).is_some() {
                note(false, format!("stock ignores {ours}"));
            }
        }
    }
    found
}

fn newly_exposed(
    service: &Service,
    value: &str,
    routes: &[&Arc<RouteSpec>],
    lost_a_name: bool,
) -> Vec<String> {
    let known = |word: &str| ["NodePort", "SNI", "Tunneling"].contains(&word.trim());
    if !routes.is_empty() && value != "true" && !value.split(',').all(known) {
        return vec![format!("stock does not accept the spelling {}", quote(value))];
    }
    let mut messages = Vec::new();
    if routes.iter().any(|route| route.port.is_some()) {
        if !["true", "NodePort"].contains(&value) {
            let value = quote(value);
            messages.push(format!("stock puts no port on the LoadBalancer for {value}"));
        }
        if service.spec.r#type != "NodePort" {
            messages.push("stock opens a port only for a Service of type NodePort".into());
        }
    }
    if routes.iter().any(|route| !route.sni.is_empty()) {
        if lost_a_name {
            messages.push("stock drops all host names of a Service that loses one".into());
        } else if !accepts_mapping(service) {
            messages.push("stock drops the whole port mapping for one list or bad entry".into());
        }
    }
    messages
}

fn accepts_mapping(service: &Service) -> bool {
    let mut hosts = HashSet::new();
    let tcp_ports = service.spec.ports.iter().filter(|port| port.is_tcp());
    let port_names: HashSet<&String> = tcp_ports.map(|port| &port.name).collect();
    annotations::mapping(service).unwrap_or_default().iter().all(|(name, host)| {
        port_names.contains(name) && host.as_str().is_some_and(|host| hosts.insert(host.to_owned()))
    })
}

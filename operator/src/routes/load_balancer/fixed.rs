//! The entries that the LoadBalancer has whatever the routes are.

use crate::routes::objects::Port;
use crate::routes::settings::FixedPorts;

const HEALTH_ENTRY: &str = "healthz";
const SNI_ENTRY: &str = "sni-listener";
const TUNNELING_ENTRY: &str = "tunneling-listener";

/// An entry that the LoadBalancer should have.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) port: u16,
    /// The port of the pods.
    pub(crate) target: u16,
}

/// The entries for `fixed`. A Service needs a port, so the health port is published if neither
/// these nor the routes have another.
pub(crate) fn fixed_entries(fixed: &FixedPorts, routes_have_ports: bool) -> Vec<Entry> {
    let own = |name: &str, port| Entry { name: name.into(), port, target: port };
    let mut entries = Vec::new();
    entries.extend(fixed.sni.map(|port| own(SNI_ENTRY, port)));
    entries.extend(fixed.tunneling.map(|port| own(TUNNELING_ENTRY, port)));
    entries.extend(fixed.extra_sni.iter().map(|&port| own(&extra_sni_entry(port), port)));
    for (&port, &target) in &fixed.forwarded {
        entries.push(Entry { name: forwarded_entry(port), port, target });
    }
    let has_another = routes_have_ports || !entries.is_empty();
    if let Some(port) = fixed.health.filter(|_| !fixed.is_health_unpublished || !has_another) {
        entries.insert(0, own(HEALTH_ENTRY, port));
    }
    entries
}

/// The proxy's fixed ports, as far as the names of the `present` entries tell them.
pub(in crate::routes) fn fixed_ports(present: &[Port]) -> FixedPorts {
    let find = |name: &str| present.iter().find(|entry| entry.name == name)?.tcp_number();
    let numbers = present.iter().filter_map(Port::tcp_number);
    let forwarded = present.iter().filter_map(|entry| {
        let port = entry.tcp_number().filter(|&port| entry.name == forwarded_entry(port))?;
        Some((port, entry.target_port.as_ref()?.as_u64()?.try_into().ok()?))
    });
    FixedPorts {
        sni: find(SNI_ENTRY),
        extra_sni: numbers.filter(|&port| find(&extra_sni_entry(port)) == Some(port)).collect(),
        tunneling: find(TUNNELING_ENTRY),
        health: find(HEALTH_ENTRY),
        is_health_unpublished: find(HEALTH_ENTRY).is_none() && find(SNI_ENTRY).is_some(),
        forwarded: forwarded.collect(),
        ..FixedPorts::default()
    }
}

fn extra_sni_entry(port: u16) -> String {
    format!("{SNI_ENTRY}-{port}")
}

fn forwarded_entry(port: u16) -> String {
    format!("extra-{port}")
}

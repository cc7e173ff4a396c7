//! From the entries that the LoadBalancer has to those that it should have.
//!
//! Cloud load balancers break when an entry's name or nodePort changes, so an entry that is still
//! needed keeps both, whatever its name is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use seedgate_core::config::{OriginKind, Reason, Warning};

use super::fixed::{Entry, fixed_entries};
use super::names::{entry_name, legacy_entry_name, reserve};
use super::plan::{Action, PortPlan};
use crate::routes::merge::PortRequest;
use crate::routes::objects::Port;
use crate::routes::settings::FixedPorts;
use crate::routes::warnings::OriginWarning;

/// Plans the change from the `present` entries to those for the `fixed` ports and the `requests`.
///
/// No route's port is added once there are `max_ports` entries.
pub(in crate::routes) fn reconcile(
    present: &[Port],
    fixed: &FixedPorts,
    requests: &[PortRequest],
    max_ports: Option<usize>,
) -> PortPlan {
    let desired = desired_ports(fixed, requests);
    let matches = match_entries(present, &desired);
    let mut plan = PortPlan::default();
    plan.warnings.extend(requests.iter().filter_map(|request| forwarded_elsewhere(request, fixed)));
    let mut names: HashSet<String> =
        matches.keys().map(|&index| present[index].name.clone()).collect();

    for (index, entry) in present.iter().enumerate() {
        let Some(matched) = matches.get(&index) else {
            plan.record(Action::Remove, entry);
            continue;
        };
        let mut kept = entry.clone();
        // Only a Service's sole port may go without a name.
        if kept.name.is_empty() && desired.len() > 1 {
            kept.name = reserve(&matched.name, &mut names);
        }
        if kept.name != entry.name || !leads_to(entry, matched) {
            kept = pointed_at(matched, kept);
            plan.record(Action::Repair, &kept);
        }
        plan.ports.push(kept);
    }

    let with_entry: HashSet<u16> = matches.values().map(|matched| matched.port).collect();
    for missing in desired.iter().filter(|desired| !with_entry.contains(&desired.port)) {
        if let Some(request) = missing.request
            && let Some(max_ports) = max_ports
            && plan.ports.len() >= max_ports
        {
            plan.warnings.push(budget_exceeded(request, max_ports));
            continue;
        }
        let name = reserve(&missing.name, &mut names);
        let entry = pointed_at(missing, Port { name, ..Port::default() });
        plan.record(Action::Add, &entry);
        plan.ports.push(entry);
    }
    plan
}

/// A port that should have an entry.
struct DesiredPort<'a> {
    port: u16,
    target: u16,
    name: String,
    /// `None` for the proxy's fixed ports, which no limit holds back.
    request: Option<&'a PortRequest>,
}

/// Each port once, in the order in which they get entries: the fixed ones, then by age.
fn desired_ports<'a>(fixed: &FixedPorts, requests: &'a [PortRequest]) -> Vec<DesiredPort<'a>> {
    let mut desired = Vec::new();
    for Entry { name, port, target } in fixed_entries(fixed, !requests.is_empty()) {
        desired.push(DesiredPort { port, target, name, request: None });
    }
    let mut requests: Vec<&PortRequest> = requests.iter().collect();
    requests.sort_by_key(|request| (&request.claimant, request.port));
    for request in requests {
        let name = entry_name(request);
        desired.push(DesiredPort {
            port: request.port,
            target: request.port,
            name,
            request: Some(request),
        });
    }
    let mut seen = HashSet::new();
    desired.retain(|desired| seen.insert(desired.port));
    desired
}

/// Matches each desired port to the entry with its number, and returns them by the entry's index.
///
/// Failing that, it gets the entry with its name, whose number someone has changed.
fn match_entries<'a>(
    present: &[Port],
    desired: &'a [DesiredPort],
) -> HashMap<usize, &'a DesiredPort<'a>> {
    let mut by_number: HashMap<i64, usize> = HashMap::new();
    let mut by_name: HashMap<&str, usize> = HashMap::new();
    for (index, entry) in present.iter().enumerate() {
        if entry.is_tcp() || !by_number.contains_key(&entry.port) {
            by_number.insert(entry.port, index);
        }
        by_name.insert(&entry.name, index);
    }

    let mut matches = HashMap::new();
    let mut unmatched = Vec::new();
    for desired in desired {
        if let Some(&index) = by_number.get(&desired.port.into()) {
            matches.insert(index, desired);
        } else {
            unmatched.push(desired);
        }
    }
    for desired in unmatched {
        let legacy_name = desired.request.and_then(legacy_entry_name);
        let mut spellings = [&desired.name].into_iter().chain(&legacy_name);
        if let Some(&index) = spellings.find_map(|name| by_name.get(name.as_str())) {
            matches.entry(index).or_insert(desired);
        }
    }
    matches
}

fn leads_to(entry: &Port, desired: &DesiredPort) -> bool {
    let target = entry.target_port.clone().unwrap_or_else(|| entry.port.into());
    entry.tcp_number() == Some(desired.port) && target == desired.target
}

fn pointed_at(desired: &DesiredPort, entry: Port) -> Port {
    Port {
        port: desired.port.into(),
        target_port: Some(desired.target.into()),
        protocol: Some("TCP".into()),
        ..entry
    }
}

fn budget_exceeded(request: &PortRequest, max_ports: usize) -> OriginWarning {
    let origin = Arc::clone(&request.claimant.origin);
    let remedy = match origin.kind {
        OriginKind::Gateway => "use fewer ports",
        _ => "expose the Service by SNI or Tunneling",
    };
    let message = format!(
        "{} {} is not published, because the LoadBalancer may have only {max_ports} ports: \
         {remedy}, or raise --lb-max-ports",
        origin.kind.port_field(),
        request.port,
    );
    OriginWarning { origin, warning: Warning::new(Reason::PortBudgetExceeded, message) }
}

fn forwarded_elsewhere(request: &PortRequest, fixed: &FixedPorts) -> Option<OriginWarning> {
    let target = fixed.forwarded.get(&request.port).filter(|&&target| target != request.port)?;
    let origin = Arc::clone(&request.claimant.origin);
    let message = format!(
        "{} {} is not published, because --lb-extra-ports leads that port to {target}: use another",
        origin.kind.port_field(),
        request.port,
    );
    Some(OriginWarning { origin, warning: Warning::new(Reason::PortUnavailable, message) })
}

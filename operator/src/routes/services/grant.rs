//! What one Service gets, once the other Services and the proxy's own addresses are considered.

use std::collections::HashSet;
use std::sync::Arc;

use seedgate_core::spec::{HostName, Problem, RouteSpec};

use super::annotations::{ALLOW_FROM, Fault};
use super::exposure::has_way_in;
use super::holders::Holders;
use super::limits::{MAX_ENDPOINTS, MAX_PROBLEMS};
use super::{Exposure, Identity};
use crate::routes::load_balancer::Claim;
use crate::routes::loops::OwnAddresses;

/// One Service's part of a plan.
#[derive(Default)]
pub(super) struct Grant {
    pub(super) routes: Vec<Arc<RouteSpec>>,
    pub(super) claims: Vec<Claim>,
    pub(super) problems: Vec<Problem>,
}

/// All that a grant depends on, beside its own Service.
pub(super) struct Context<'a> {
    pub(super) names: &'a Holders<HostName>,
    pub(super) ports: &'a Holders<u16>,
    pub(super) own: &'a OwnAddresses,
    /// Whether the proxy sees nodes' addresses in place of clients'.
    pub(super) hidden_sources: bool,
}

impl Grant {
    pub(super) fn of(exposure: &Exposure, context: &Context<'_>) -> Self {
        let Exposure { service, ports, .. } = exposure;
        let mut grant = Self { routes: Vec::with_capacity(ports.len()), ..Self::default() };
        let mut faults = exposure.faults.to_vec();
        if exposure.has_too_many_endpoints {
            faults.push(too_many_endpoints(exposure.endpoints_per_port()));
        }
        for port in ports {
            let mut route = Arc::clone(&port.route);
            drop_taken_names(&mut route, service, context.names, &mut faults);
            drop_taken_port(&mut route, service, context.ports, &mut faults);
            if !has_way_in(&route) {
                continue;
            }
            faults.extend(context.own.drop_loops(&mut route));
            grant.claims.extend(route.port.map(|node_port| Claim {
                service: Arc::clone(service),
                service_port: port.number,
                port: node_port,
            }));
            grant.routes.push(route);
        }
        if context.hidden_sources && ports.iter().any(|port| port.route.allow_from.is_some()) {
            faults.push(hidden_sources());
        }
        let more = exposure.more_faults + faults.len().saturating_sub(MAX_PROBLEMS);
        faults.truncate(MAX_PROBLEMS);
        if more > 0 {
            faults.push(("MoreProblems", format!("{more} more: mend the others to see them")));
        }
        grant.problems.extend(faults.into_iter().map(|fault| service.problem(fault)));
        grant
    }

    /// Takes over the routes of `old` that are unchanged, so that they still compare by pointer.
    pub(super) fn reuse(&mut self, old: &Self) {
        for (new, old) in self.routes.iter_mut().zip(&old.routes) {
            if new == old {
                *new = Arc::clone(old);
            }
        }
    }
}

fn drop_taken_names(
    route: &mut Arc<RouteSpec>,
    service: &Identity,
    names: &Holders<HostName>,
    faults: &mut Vec<Fault>,
) {
    let asked = Arc::clone(route);
    let mut lost = HashSet::new();
    for name in &asked.sni {
        let Some(Identity { key, .. }) = names.other_than(service, name) else { continue };
        let fix = "choose another name, or remove it there";
        faults.push(("HostNameTaken", format!("{name} is held by the older Service {key}: {fix}")));
        lost.insert(name);
    }
    if !lost.is_empty() {
        Arc::make_mut(route).sni.retain(|name| !lost.contains(name));
    }
}

fn drop_taken_port(
    route: &mut Arc<RouteSpec>,
    service: &Identity,
    ports: &Holders<u16>,
    faults: &mut Vec<Fault>,
) {
    let Some(port) = route.port else { return };
    let Some(Identity { key, .. }) = ports.other_than(service, &port) else { return };
    Arc::make_mut(route).port = None;
    let fix = "choose another nodePort";
    faults
        .push(("PortTaken", format!("nodePort {port} is held by the older Service {key}: {fix}")));
}

fn too_many_endpoints(share: usize) -> Fault {
    let message = format!(
        "each port uses only the first {share} endpoints and EndpointSlices, because the exposed \
         ports of a Service share {MAX_ENDPOINTS}: expose fewer ports, or split the Service"
    );
    ("TooManyEndpoints", message)
}

fn hidden_sources() -> Fault {
    let message = format!(
        "{ALLOW_FROM} is checked against nodes' addresses, not clients': set \
         externalTrafficPolicy: Local on the proxy's LoadBalancer Service, or have the balancer \
         send PROXY headers and start the proxy with --proxy-protocol-from"
    );
    ("SourceAddressHidden", message)
}

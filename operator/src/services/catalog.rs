//! The exposed Services and all slices, kept up to date one change at a time.
//!
//! A change rebuilds only its own Service's routes. The others keep their `Arc`, so that whoever
//! takes a plan can tell them by pointer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use seedgate_core::spec::{HostName, RouteSpec};

use super::annotations::{ALLOW_FROM, Fault};
use super::exposure::has_way_in;
use super::{Exposure, Identity, Key, Plan, Rules, Slice, backends};
use crate::balancer::Claim;

/// Each problem is a log line and an Event, and one Service could have thousands.
const MOST_PROBLEMS: usize = 10;

/// The methods that take a change say whether it may have changed the plan.
#[derive(Default)]
pub(crate) struct Catalog {
    services: BTreeMap<Key, Exposure>,
    /// By their Service.
    slices: HashMap<Key, Vec<Slice>>,
    /// The Service of each slice. A slice may be relabelled.
    owners: HashMap<Key, Key>,
    /// Whether the LoadBalancer is known to replace the clients' addresses.
    pub(crate) hidden_sources: bool,
}

impl Catalog {
    pub(crate) fn set_service(&mut self, key: &Key, exposure: Option<Exposure>) -> bool {
        let old = self.services.remove(key);
        let Some(mut new) = exposure else { return old.is_some() };
        fill(&mut new, &self.slices);
        for (new, old) in new.ports.iter_mut().zip(old.iter().flat_map(|old| &old.ports)) {
            if new.route == old.route {
                new.route = Arc::clone(&old.route);
            }
        }
        let changed = old.as_ref() != Some(&new);
        self.services.insert(new.service.key.clone(), new);
        changed
    }

    pub(crate) fn set_slice(&mut self, key: &Key, slice: Option<Slice>) -> bool {
        let before = self.remove_slice(key);
        let after = slice.map(|slice| self.insert_slice(slice));
        let mut changed = false;
        for service in before.iter().chain(&after) {
            changed |= self.services.get_mut(service).is_some_and(|it| fill(it, &self.slices));
        }
        changed
    }

    /// Takes a complete list of one namespace, or of all.
    pub(crate) fn replace_services(&mut self, namespace: Option<&str>, list: Vec<Exposure>) {
        let listed: HashSet<&Key> = list.iter().map(|exposure| &exposure.service.key).collect();
        self.services.retain(|key, _| !key.is_in(namespace) || listed.contains(key));
        for exposure in list {
            self.set_service(&exposure.service.key.clone(), Some(exposure));
        }
    }

    /// Takes a complete list of one namespace, or of all.
    pub(crate) fn replace_slices(&mut self, namespace: Option<&str>, list: Vec<Slice>) {
        self.slices.retain(|service, _| !service.is_in(namespace));
        self.owners.retain(|slice, _| !slice.is_in(namespace));
        for slice in list {
            self.remove_slice(&slice.key);
            self.insert_slice(slice);
        }
        for (_, exposure) in self.services.iter_mut().filter(|(key, _)| key.is_in(namespace)) {
            fill(exposure, &self.slices);
        }
    }

    pub(crate) fn uid(&self, service: &Key) -> Option<&str> {
        self.services.get(service).map(|exposure| &*exposure.service.uid)
    }

    /// Settles who holds each name and port. It takes time linear in the exposed Services.
    pub(crate) fn plan(&self, rules: &Rules) -> Plan {
        let names = self.contests(|route| &route.sni);
        let ports = self.contests(|route| route.port.as_slice());
        let mut plan = Plan::default();
        for Exposure { service, ports: exposed, faults, .. } in self.services.values() {
            let mut faults = faults.to_vec();
            for port in exposed {
                let route = yield_to_elders(&port.route, &names, &ports, &mut faults);
                plan.claims.extend(route.port.map(|node_port| Claim {
                    service: Arc::clone(service),
                    service_port: port.number,
                    port: node_port,
                }));
                plan.routes.extend(has_way_in(&route).then_some(route));
            }
            let restricted = exposed.iter().any(|port| port.route.allow_from.is_some());
            if restricted && self.hidden_sources && !rules.proxy_protocol {
                faults.push(hidden_sources());
            }
            if faults.len() > MOST_PROBLEMS {
                let more = faults.drain(MOST_PROBLEMS..).count();
                faults.push(("MoreProblems", format!("{more} more: mend the others to see them")));
            }
            plan.problems.extend(faults.into_iter().map(|fault| service.problem(fault)));
        }
        plan
    }

    /// The holder of each key that several routes ask for.
    fn contests<K: Hash + Eq>(&self, keys: impl Fn(&RouteSpec) -> &[K]) -> Contests<'_, K> {
        let (mut holders, mut contests) = (Contests::new(), Contests::new());
        for Exposure { service, ports, .. } in self.services.values() {
            for route in ports.iter().map(|port| &port.route) {
                for key in keys(route) {
                    let rival = (&**service, route);
                    let holder = holders.entry(key).or_insert(rival);
                    if !Arc::ptr_eq(holder.1, route) {
                        *holder = std::cmp::min_by_key(*holder, rival, |(service, _)| *service);
                        contests.insert(key, *holder);
                    }
                }
            }
        }
        contests
    }

    fn insert_slice(&mut self, slice: Slice) -> Key {
        let service = slice.service.clone();
        self.owners.insert(slice.key.clone(), service.clone());
        // Most Services have one slice, and a growing Vec would start with room for four.
        self.slices.entry(service.clone()).or_insert_with(|| Vec::with_capacity(1)).push(slice);
        service
    }

    fn remove_slice(&mut self, key: &Key) -> Option<Key> {
        let service = self.owners.remove(key)?;
        let siblings = self.slices.get_mut(&service)?;
        siblings.retain(|slice| slice.key != *key);
        if siblings.is_empty() {
            self.slices.remove(&service);
        }
        Some(service)
    }
}

type Contests<'a, K> = HashMap<&'a K, (&'a Identity, &'a Arc<RouteSpec>)>;

/// Brings the backends of the Service's routes up to date, and says whether any changed.
fn fill(exposure: &mut Exposure, slices: &HashMap<Key, Vec<Slice>>) -> bool {
    let slices = slices.get(&exposure.service.key).map_or(&[][..], Vec::as_slice);
    let mut changed = false;
    for port in &mut exposure.ports {
        let backends = backends::select(slices, &port.name, exposure.prefers_ipv6);
        if backends != port.route.backends {
            Arc::make_mut(&mut port.route).backends = backends;
            changed = true;
        }
    }
    changed
}

/// The route without the names and the port that others hold.
fn yield_to_elders(
    asked: &Arc<RouteSpec>,
    names: &Contests<HostName>,
    ports: &Contests<u16>,
    faults: &mut Vec<Fault>,
) -> Arc<RouteSpec> {
    let (mut route, mut lost) = (Arc::clone(asked), HashSet::new());
    let elder = |&(service, holder): &(&Identity, &Arc<RouteSpec>)| {
        (!Arc::ptr_eq(holder, asked)).then(|| format!("the older Service {}", service.key))
    };
    for name in &asked.sni {
        if let Some(elder) = names.get(name).and_then(elder) {
            let cure = "choose another name, or remove it there";
            faults.push(("HostNameTaken", format!("{name} is held by {elder}: {cure}")));
            lost.insert(name);
        }
    }
    if !lost.is_empty() {
        Arc::make_mut(&mut route).sni.retain(|name| !lost.contains(name));
    }
    if let Some(port) = asked.port
        && let Some(elder) = ports.get(&port).and_then(elder)
    {
        Arc::make_mut(&mut route).port = None;
        let cure = "choose another nodePort";
        faults.push(("PortTaken", format!("nodePort {port} is held by {elder}: {cure}")));
    }
    route
}

fn hidden_sources() -> Fault {
    let message = format!(
        "{ALLOW_FROM} is checked against nodes' addresses, not clients': set \
         externalTrafficPolicy: Local on the proxy's LoadBalancer Service, or have the balancer \
         send PROXY headers and start the proxy with --proxy-protocol-from"
    );
    ("SourceAddressHidden", message)
}

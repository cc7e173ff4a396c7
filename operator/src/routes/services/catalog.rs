//! The exposed Services and all slices, kept up to date one change at a time.
//!
//! A change rebuilds only the routes of the Services that it affects. The others keep their `Arc`,
//! so that whoever takes a plan can tell them by pointer.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use seedgate_core::spec::HostName;

use super::grant::{Context, Grant};
use super::holders::Holders;
use super::{Exposure, Key, Plan, Rules, Slice, backends};
use crate::routes::loops::{Host, OwnAddresses};

/// The methods that take a change say whether it may have changed the plan.
#[derive(Default)]
pub(crate) struct Catalog {
    services: BTreeMap<Key, Entry>,
    /// By their Service. Each list is sorted by name.
    slices: HashMap<Key, Vec<Slice>>,
    /// The Service of each slice. A slice may be relabelled.
    owners: HashMap<Key, Key>,
    names: Holders<HostName>,
    ports: Holders<u16>,
    /// The LoadBalancer Service, whose endpoints are the proxy's replicas.
    balancer: Option<Key>,
    /// What the last plan took for the proxy's own addresses, and whether sources were hidden.
    planned_with: (OwnAddresses, bool),
    /// Whether the LoadBalancer is known to replace the clients' addresses.
    pub(crate) hidden_sources: bool,
    /// Each address of the LoadBalancer, with each of its ports.
    pub(crate) balancer_addresses: HashSet<SocketAddr>,
    pub(crate) host: Host,
}

struct Entry {
    exposure: Exposure,
    grant: Grant,
    /// Whether the next plan has to work the grant out again.
    stale: bool,
}

impl Catalog {
    pub(crate) fn new(rules: &Rules, host: Host) -> Self {
        let balancer = rules.balancer.as_ref().map(|balancer| balancer.key());
        Self { balancer, host, ..Self::default() }
    }

    pub(crate) fn set_service(&mut self, key: &Key, exposure: Option<Exposure>) -> bool {
        let Some(mut new) = exposure else { return self.remove_service(key).is_some() };
        fill(&mut new, &self.slices);
        if let Some(Entry { exposure: old, .. }) = self.services.get(key) {
            for (new, old) in new.ports.iter_mut().zip(&old.ports) {
                if new.route == old.route {
                    new.route = Arc::clone(&old.route);
                }
            }
            if new == *old {
                return false;
            }
        }
        let grant = self.remove_service(key).map(|old| old.grant).unwrap_or_default();
        new.names().for_each(|name| self.names.add(name, &new.service));
        new.node_ports().for_each(|port| self.ports.add(port, &new.service));
        self.services.insert(new.service.key.clone(), Entry { exposure: new, grant, stale: true });
        true
    }

    pub(crate) fn set_slice(&mut self, key: &Key, slice: Option<Slice>) -> bool {
        let before = self.remove_slice(key);
        let after = slice.map(|slice| self.insert_slice(slice));
        let mut changed = false;
        for service in before.iter().chain(after.iter().filter(|_| after != before)) {
            changed |= self.services.get_mut(service).is_some_and(|it| it.refill(&self.slices));
            changed |= self.balancer.as_ref() == Some(service);
        }
        changed
    }

    /// Takes a complete list of one namespace, or of all.
    pub(crate) fn replace_services(&mut self, namespace: Option<&str>, list: Vec<Exposure>) {
        let listed: HashSet<&Key> = list.iter().map(|exposure| &exposure.service.key).collect();
        let is_gone = |key: &&Key| key.is_in(namespace) && !listed.contains(key);
        let gone: Vec<Key> = self.services.keys().filter(is_gone).cloned().collect();
        for key in gone {
            self.remove_service(&key);
        }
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
        for (_, entry) in self.services.iter_mut().filter(|(key, _)| key.is_in(namespace)) {
            entry.refill(&self.slices);
        }
    }

    pub(crate) fn uid(&self, service: &Key) -> Option<&str> {
        self.services.get(service).map(|entry| &*entry.exposure.service.uid)
    }

    /// Settles who holds each name and port, and drops the backends that lead back to the proxy.
    ///
    /// A Service that no change has affected costs only a copy of its routes' pointers. A change
    /// to the proxy's own addresses or ports affects all.
    pub(crate) fn plan(&mut self, rules: &Rules) -> Plan {
        for service in self.names.take_affected().chain(self.ports.take_affected()) {
            if let Some(entry) = self.services.get_mut(&service.key) {
                entry.stale = true;
            }
        }
        let present = (self.own_addresses(rules), self.hidden_sources && !rules.proxy_protocol);
        let all_are_stale = present != self.planned_with;
        self.planned_with = present;
        let (own, hidden_sources) = &self.planned_with;
        let context = Context {
            names: &self.names,
            ports: &self.ports,
            own,
            hidden_sources: *hidden_sources,
        };

        let mut plan = Plan::default();
        for entry in self.services.values_mut() {
            if entry.stale || all_are_stale {
                let mut grant = Grant::of(&entry.exposure, &context);
                grant.reuse(&entry.grant);
                entry.grant = grant;
                entry.stale = false;
            }
            plan.routes.extend_from_slice(&entry.grant.routes);
            plan.claims.extend_from_slice(&entry.grant.claims);
            plan.problems.extend_from_slice(&entry.grant.problems);
        }
        plan
    }

    fn own_addresses(&self, rules: &Rules) -> OwnAddresses {
        let slices = self.balancer.as_ref().and_then(|balancer| self.slices.get(balancer));
        let replicas: BTreeSet<IpAddr> =
            slices.into_iter().flatten().flat_map(Slice::addresses).collect();
        OwnAddresses {
            fixed_ports: rules.ports,
            route_ports: self.ports.keys().copied().collect(),
            host: self.host.clone(),
            balancer: self.balancer_addresses.clone(),
            replicas,
        }
    }

    fn remove_service(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.services.remove(key)?;
        let old = &entry.exposure;
        old.names().for_each(|name| self.names.remove(name, &old.service));
        old.node_ports().for_each(|port| self.ports.remove(port, &old.service));
        Some(entry)
    }

    fn insert_slice(&mut self, slice: Slice) -> Key {
        let service = slice.service.clone();
        self.owners.insert(slice.key.clone(), service.clone());
        // Most Services have one slice, and a growing Vec would start with room for four.
        let siblings = self.slices.entry(service.clone()).or_insert_with(|| Vec::with_capacity(1));
        let place = siblings.partition_point(|sibling| sibling.key < slice.key);
        siblings.insert(place, slice);
        service
    }

    fn remove_slice(&mut self, key: &Key) -> Option<Key> {
        let service = self.owners.remove(key)?;
        let siblings = self.slices.get_mut(&service)?;
        let place = siblings.binary_search_by(|sibling| sibling.key.cmp(key)).ok()?;
        siblings.remove(place);
        if siblings.is_empty() {
            self.slices.remove(&service);
        }
        Some(service)
    }
}

impl Entry {
    fn refill(&mut self, slices: &HashMap<Key, Vec<Slice>>) -> bool {
        let changed = fill(&mut self.exposure, slices);
        self.stale |= changed;
        changed
    }
}

/// Brings the backends of the Service's routes up to date, and says whether anything changed.
fn fill(exposure: &mut Exposure, slices: &HashMap<Key, Vec<Slice>>) -> bool {
    let slices = slices.get(&exposure.service.key).map_or(&[][..], Vec::as_slice);
    let limit = exposure.endpoints_per_port();
    let mut changed = false;
    let mut too_many = false;
    for port in &mut exposure.ports {
        let selection = backends::select(slices, &port.name, exposure.prefers_ipv6, limit);
        too_many |= selection.is_partial;
        if selection.backends != port.route.backends {
            Arc::make_mut(&mut port.route).backends = selection.backends;
            changed = true;
        }
    }
    changed |= exposure.has_too_many_endpoints != too_many;
    exposure.has_too_many_endpoints = too_many;
    changed
}

//! Joins a cluster's sources of routes to the merge.
//!
//! The running proxy and the preflight both plan through this, so they can't disagree.

use std::net::IpAddr;

use super::endpoints::{Endpoints, Slice, Zone};
use super::load_balancer::LoadBalancerState;
use super::merge::{Environment, Merge, Plan};
use super::services::{ExposedService, Services};
use super::settings::{LoadBalancer, Settings};
use crate::kube::object::Key;

/// All that is known of a cluster. A method that returns a `bool` says whether the plan may have
/// changed.
pub(super) struct Planner {
    services: Services,
    endpoints: Endpoints,
    merge: Merge,
    environment: Environment,
    /// The LoadBalancer Service, whose endpoints are the proxy's replicas.
    load_balancer: Option<Key>,
    proxy_protocol: bool,
    /// The zone that the settings name.
    given_zone: Option<Zone>,
}

impl Planner {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            services: Services::default(),
            endpoints: Endpoints::default(),
            merge: Merge::default(),
            environment: Environment::new(settings.ports, settings.host.clone()),
            load_balancer: settings.load_balancer.as_ref().map(LoadBalancer::key),
            proxy_protocol: settings.proxy_protocol,
            given_zone: settings.zone.as_deref().map(Zone::of),
        }
    }

    pub(super) fn set_service(&mut self, key: &Key, service: Option<ExposedService>) -> bool {
        self.services.set(key, service, &self.endpoints, &mut self.merge)
    }

    /// Takes a complete list of one namespace, or of all.
    pub(super) fn replace_services(&mut self, namespace: Option<&str>, list: Vec<ExposedService>) {
        self.services.replace(namespace, list, &self.endpoints, &mut self.merge);
    }

    pub(super) fn set_slice(&mut self, key: &Key, slice: Option<Slice>) -> bool {
        let mut has_changed = false;
        for service in self.endpoints.set(key, slice) {
            has_changed |= self.update_backends(&service);
            has_changed |= self.load_balancer == Some(service);
        }
        has_changed
    }

    /// Takes a complete list of one namespace, or of all.
    pub(super) fn replace_slices(&mut self, namespace: Option<&str>, list: Vec<Slice>) {
        self.endpoints.replace(namespace, list);
        self.update_backends_in(namespace);
    }

    /// `resolved` are the addresses of the LoadBalancer's host names.
    pub(super) fn set_load_balancer(
        &mut self,
        state: &LoadBalancerState,
        resolved: &[IpAddr],
    ) -> bool {
        let addresses = state.socket_addresses(resolved);
        let hides_client_addresses = state.hides_client_addresses && !self.proxy_protocol;
        let has_changed = self.environment.load_balancer != addresses
            || self.environment.hides_client_addresses != hides_client_addresses;
        self.environment.load_balancer = addresses;
        self.environment.hides_client_addresses = hides_client_addresses;
        has_changed
    }

    /// Takes the present addresses of this machine.
    pub(super) fn read_interfaces(&mut self) -> bool {
        self.environment.host.read_interfaces()
    }

    pub(super) fn plan(&mut self) -> Plan {
        if let Some(load_balancer) = &self.load_balancer {
            self.environment.replicas = self.endpoints.addresses(load_balancer).collect();
        }
        if let Some(zone) = self.own_zone()
            && self.endpoints.zone != Some(zone)
        {
            self.endpoints.zone = Some(zone);
            self.update_backends_in(None);
        }
        self.merge.plan(&self.environment)
    }

    /// This replica is among the LoadBalancer's endpoints, and Kubernetes notes their zones. That
    /// spares the proxy the right to read Nodes.
    fn own_zone(&self) -> Option<Zone> {
        let is_own = |address| self.environment.host.listens_on(address);
        self.given_zone.or_else(|| self.endpoints.zone_of(self.load_balancer.as_ref()?, is_own))
    }

    fn update_backends_in(&mut self, namespace: Option<&str>) {
        let services: Vec<Key> = self.services.keys_in(namespace).collect();
        for service in &services {
            self.update_backends(service);
        }
    }

    fn update_backends(&mut self, service: &Key) -> bool {
        self.services.update_backends(service, &self.endpoints, &mut self.merge)
    }
}

//! The tunnel of one cluster, as its own pass and those of GlobalServices see it.

use std::sync::Arc;

use k8s_openapi::api::discovery::v1::Endpoint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::pods::{Holders, Pods};
use super::registry::Entry;
use crate::api::proxy::Proxy;
use crate::api::{Reason, TunnelStatus};
use crate::kube::conditions::Cause;
use crate::kube::object::Key;

/// The tunnel of a cluster that a hub admits.
pub(crate) struct Tunnel {
    pub(super) proxy: Arc<Proxy>,
    pub(super) entry: Arc<Entry>,
    holders: Holders,
}

impl Tunnel {
    pub(super) fn new(proxy: &Arc<Proxy>, entry: Arc<Entry>, pods: &Pods) -> Self {
        Self { proxy: Arc::clone(proxy), holders: pods.holders(&entry), entry }
    }

    /// The hub's pods to which the cluster's agents are connected.
    pub(crate) fn endpoints(&self) -> &[Endpoint] {
        &self.holders.endpoints
    }

    pub(crate) fn kubernetes_version(&self) -> Option<&str> {
        self.holders.kubernetes_version.as_deref()
    }

    /// It fails while no agent is connected.
    pub(crate) fn check(&self) -> Result<(), Cause> {
        if self.endpoints().is_empty() {
            let message = "no agent is connected: apply what `seedgate join` prints";
            return Err(Cause::new(Reason::NoAgent, message));
        }
        Ok(())
    }

    /// The port of a named service on the hub's pods, if it has one.
    pub(crate) fn service_port(&self, name: &str) -> Option<u16> {
        self.entry.services.get(name).copied()
    }

    /// The port of a named service that a connected agent lists, or why it can't be reached.
    pub(crate) fn listed_service(&self, name: &str) -> Result<u16, Cause> {
        let Some(port) = self.service_port(name) else {
            return Err(Cause::new(Reason::HubFull, "the hub has given it no port"));
        };
        self.check()?;
        if !self.holders.listed.contains(&port) {
            let message =
                format!("no connected agent lists it: join again with --service {name}=HOST:PORT");
            return Err(Cause::new(Reason::NotListed, message));
        }
        Ok(port)
    }

    /// The status, without the agents' name and the named services.
    pub(crate) fn status(&self, default_image: &str) -> TunnelStatus {
        let (hub, server_name) = self.address_and_name();
        TunnelStatus {
            proxy: Key::of(&*self.proxy).to_string(),
            hub,
            server_name,
            image: self.proxy.spec.image.as_deref().unwrap_or(default_image).into(),
            port: self.entry.port,
            agents: self.holders.most_agents,
            certificate_expires: self.entry.expires.map(Time),
            agent_name: None,
            agent_version: self.holders.agent_version.clone(),
            services: Vec::new(),
        }
    }

    /// The `host:port` that agents dial, and the name that they ask for.
    pub(super) fn address_and_name(&self) -> (String, String) {
        let Some(hub) = &self.proxy.spec.hub else { return Default::default() };
        let sni_port = self.proxy.spec.serve.sni().unwrap_or_default();
        let address = hub.address.clone().unwrap_or_else(|| format!("{}:{sni_port}", hub.hostname));
        (address, hub.hostname.clone())
    }
}

#[cfg(test)]
impl Tunnel {
    /// A tunnel on port 10000 of `endpoints`. Its agents list `shop`, and not `other`.
    pub(crate) fn held_by(endpoints: Vec<Endpoint>) -> Self {
        let services = [("shop".into(), 10_001), ("other".into(), 10_002)].into();
        Self {
            proxy: Arc::new(Proxy::new("door", Default::default())),
            entry: Arc::new(Entry { port: 10_000, services, ..Entry::default() }),
            holders: Holders { endpoints, listed: [10_001].into(), ..Holders::default() },
        }
    }
}

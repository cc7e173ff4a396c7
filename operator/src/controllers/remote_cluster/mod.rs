//! Publishes the API of a `RemoteCluster`, and writes its status.
//!
//! The endpoints are the cluster's own API servers if it has a kubeconfig, and otherwise the hub's
//! pods that hold its tunnel.

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

use k8s_openapi::api::discovery::v1::Endpoint;

use super::access::{AddressFilter, ProbeResult};
use super::context::Context;
use super::hub::{Tunnel, Tunnels};
use super::publish::{DesiredService, EndpointGroup, Port, ready_endpoint};
use crate::api::{ConditionType, Reason, RemoteCluster, RemoteClusterStatus};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::kube::object::Key;
use crate::kube::owned::uid;

const PORT_NAME: &str = "https";
const PORT: u16 = 443;

pub(super) async fn reconcile(
    context: &Context,
    cluster: &Arc<RemoteCluster>,
    tunnels: &Tunnels,
) -> Result<(), Cause> {
    let mut status = cluster.status.clone().unwrap_or_default();
    let last_addresses = status.addresses.clone();
    let backends = if let Some(probe) = context.latest_probe(cluster) {
        Backends::from_probe(probe, &context.address_filter, &mut status)
    } else if let Some(tunnel) = tunnels.get(uid(&**cluster)) {
        Backends::from_tunnel(tunnel, &mut status)
    } else {
        // Nothing is known yet, as after a restart, so what is published stays.
        return Ok(());
    };
    status.addresses = backends.addresses();

    let mut stored = Arc::clone(cluster);
    let record_addresses = |cluster: &mut RemoteCluster| {
        if status.addresses != last_addresses {
            cluster.status = Some(status.clone());
        }
    };
    let desired = backends.desired_service(cluster);
    let published =
        desired.publish(context, &context.clusters, &mut stored, record_addresses).await;

    let mut readiness = backends.readiness;
    if let Err(cause) = &published {
        match cause.reason {
            Reason::Stale => return published,
            Reason::NameTaken => status.addresses.clear(),
            _ => {}
        }
        readiness = ConditionStatus::False(cause.clone());
    }
    set_ready(cluster, &mut status, readiness);
    let recorded = context.clusters.update_status(&stored, |it| it.status = Some(status)).await;
    published.and(recorded.map(drop))
}

/// Where a cluster's connections go.
struct Backends {
    port: u16,
    endpoints: Vec<Endpoint>,
    readiness: ConditionStatus,
}

impl Backends {
    /// Also brings the version in `status` up to date.
    fn from_probe(
        probe: ProbeResult,
        filter: &AddressFilter,
        status: &mut RemoteClusterStatus,
    ) -> Self {
        if status.tunnel.is_some() {
            // The cluster has had a tunnel until now, so the last addresses are those of a hub.
            status.tunnel = None;
            status.addresses.clear();
        }
        if probe.version.is_some() {
            status.version = probe.version;
        }
        let addresses = probe.addresses.unwrap_or_else(|| {
            let last = status.addresses.iter().filter_map(|text| text.parse::<SocketAddr>().ok());
            last.filter(|address| filter.allows(address.ip())).collect()
        });
        Self {
            port: addresses.first().map_or(PORT, SocketAddr::port),
            endpoints: addresses.iter().map(|address| ready_endpoint(address.ip())).collect(),
            readiness: match probe.server {
                Ok(_) => ConditionStatus::yes(Reason::Reachable, "the cluster answers"),
                Err(cause) => ConditionStatus::False(cause),
            },
        }
    }

    /// Also brings the tunnel in `status` up to date.
    fn from_tunnel(tunnel: &Result<Tunnel, Cause>, status: &mut RemoteClusterStatus) -> Self {
        status.version = None;
        let tunnel = match tunnel {
            Ok(tunnel) => tunnel,
            Err(cause) => {
                // The rest of the last tunnel stays in the status, since it holds the port.
                if let Some(last) = &mut status.tunnel {
                    last.agents = 0;
                }
                let readiness = ConditionStatus::False(cause.clone());
                return Self { port: PORT, endpoints: Vec::new(), readiness };
            }
        };
        status.tunnel = Some(tunnel.status.clone());
        let readiness = if tunnel.endpoints.is_empty() {
            let message = "no agent is connected: apply what `seedgate join` prints";
            ConditionStatus::no(Reason::NoAgent, message)
        } else {
            ConditionStatus::yes(Reason::Connected, "the tunnel is open")
        };
        Self { port: tunnel.status.port, endpoints: tunnel.endpoints.clone(), readiness }
    }

    fn addresses(&self) -> Vec<String> {
        self.endpoints
            .iter()
            .flat_map(|endpoint| &endpoint.addresses)
            .filter_map(|ip| ip.parse().ok())
            .map(|ip| SocketAddr::new(ip, self.port).to_string())
            .collect()
    }

    fn desired_service<'a>(&self, cluster: &'a RemoteCluster) -> DesiredService<'a> {
        let port =
            Port { name: PORT_NAME.into(), number: PORT, hostnames: &cluster.spec.hostnames };
        let group = EndpointGroup {
            name: "api".into(),
            ports: vec![(PORT_NAME.into(), self.port)],
            endpoints: self.endpoints.clone(),
        };
        DesiredService {
            ports: vec![port],
            allow_from: cluster.spec.allow_from.as_deref(),
            health_check: cluster.spec.health_check.as_ref(),
            groups: vec![group],
        }
    }
}

/// Sets the condition, and logs it if its reason has changed.
fn set_ready(
    cluster: &RemoteCluster,
    status: &mut RemoteClusterStatus,
    readiness: ConditionStatus,
) {
    let (ConditionStatus::True(cause) | ConditionStatus::False(cause)) = &readiness;
    let last = conditions::find(&status.conditions, ConditionType::Ready);
    if !last.is_some_and(|last| conditions::has_reason(last, cause.reason)) {
        let cluster = Key::of(cluster).to_string();
        tracing::info!(cluster, reason = cause.reason.to_string(), "{cause}");
    }
    let generation = cluster.metadata.generation;
    status.observed_generation = generation;
    conditions::set(&mut status.conditions, ConditionType::Ready, readiness, generation);
}

//! Turns a probe or a tunnel into the endpoints and the readiness of a cluster, without I/O.

#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use k8s_openapi::api::discovery::v1::Endpoint;
use kube::ResourceExt;

use crate::api::{Reason, RemoteCluster, RemoteClusterStatus};
use crate::controllers::access::{AddressFilter, ProbeResult};
use crate::controllers::hub::Tunnel;
use crate::controllers::publish::{DesiredService, EndpointGroup, Port, ready_endpoint};
use crate::kube::conditions::{Cause, ConditionStatus};

const PORT_NAME: &str = "https";
const PORT: u16 = 443;

/// Where a cluster's connections go.
pub(super) struct Backends {
    port: u16,
    endpoints: Vec<Endpoint>,
    pub(super) readiness: ConditionStatus,
}

impl Backends {
    /// Also brings the version in `status` up to date.
    pub(super) fn from_probe(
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

    /// Also brings the tunnel and the version in `status` up to date. The last versions stay while
    /// no agent is connected.
    pub(super) fn from_tunnel(
        tunnel: &Result<Tunnel, Cause>,
        default_image: &str,
        status: &mut RemoteClusterStatus,
    ) -> Self {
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
        let mut next = tunnel.status(default_image);
        if let Some(last) = status.tunnel.take() {
            next.agent_name = last.agent_name;
            if tunnel.endpoints().is_empty() {
                next.agent_version = last.agent_version;
            }
        }
        if let Some(version) = tunnel.kubernetes_version() {
            status.version = Some(version.into());
        }
        let port = next.port;
        status.tunnel = Some(next);
        let readiness = match tunnel.check() {
            Ok(()) => ConditionStatus::yes(Reason::Connected, "the tunnel is open"),
            Err(cause) => ConditionStatus::False(cause),
        };
        Self { port, endpoints: tunnel.endpoints().into(), readiness }
    }

    pub(super) fn addresses(&self) -> Vec<String> {
        self.endpoints
            .iter()
            .flat_map(|endpoint| &endpoint.addresses)
            .filter_map(|ip| ip.parse().ok())
            .map(|ip| SocketAddr::new(ip, self.port).to_string())
            .collect()
    }

    pub(super) fn desired_service<'a>(&self, cluster: &'a RemoteCluster) -> DesiredService<'a> {
        let port =
            Port { name: PORT_NAME.into(), number: PORT, hostnames: &cluster.spec.hostnames };
        let group = EndpointGroup {
            name: "api".into(),
            ports: vec![(PORT_NAME.into(), self.port)],
            endpoints: self.endpoints.clone(),
        };
        DesiredService {
            name: cluster.name_any(),
            by_connect: true,
            ports: vec![port],
            allow_from: cluster.spec.allow_from.as_deref(),
            health_check: cluster.spec.health_check.as_ref(),
            groups: vec![group],
        }
    }
}

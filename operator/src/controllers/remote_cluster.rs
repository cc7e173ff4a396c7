//! Publishes a `RemoteCluster`, and writes its status.

use std::net::SocketAddr;
use std::sync::Arc;

use k8s_openapi::api::discovery::v1::Endpoint;

use super::hub::{Tunnel, Tunnels};
use super::probe::Sighting;
use super::publish::{Group, Port, Publication, ready_endpoint};
use super::world::{World, full_name};
use crate::api::{RemoteCluster, RemoteClusterStatus};
use crate::kube::apply::{NAME_TAKEN, STALE, uid};
use crate::kube::conditions::{Fault, Verdict, set_condition};

const PORT_NAME: &str = "https";
const PORT: u16 = 443;

/// Where a cluster's connections go.
struct Backends {
    port: u16,
    endpoints: Vec<Endpoint>,
    verdict: Verdict,
}

pub(super) async fn reconcile(
    world: &World,
    cluster: &Arc<RemoteCluster>,
    tunnels: &Tunnels,
) -> Result<(), Fault> {
    let mut status = cluster.status.clone().unwrap_or_default();
    let backends = match (world.sighting(cluster), tunnels.get(uid(&**cluster))) {
        (Some(sighting), _) => direct(world, sighting, &mut status),
        (None, Some(tunnel)) => tunnelled(tunnel, &mut status),
        // Nothing is known yet, as after a restart: what is published stays.
        (None, None) => return Ok(()),
    };
    let Backends { port, endpoints, mut verdict } = backends;
    let ips =
        endpoints.iter().flat_map(|endpoint| &endpoint.addresses).filter_map(|ip| ip.parse().ok());
    status.addresses = ips.map(|ip| SocketAddr::new(ip, port).to_string()).collect();

    let publication = Publication {
        ports: vec![Port {
            name: PORT_NAME.into(),
            number: PORT,
            hostnames: &cluster.spec.hostnames,
        }],
        allow_from: cluster.spec.allow_from.as_deref(),
        groups: vec![Group {
            name: "api".into(),
            ports: vec![(PORT_NAME.into(), port)],
            endpoints,
        }],
    };
    let mut stored = Arc::clone(cluster);
    let record = async {
        if cluster.status.as_ref().map_or(&[][..], |last| &last.addresses) != status.addresses {
            stored =
                world.clusters.put_status(cluster, |it| it.status = Some(status.clone())).await?;
        }
        Ok(())
    };
    let published = publication.write(world, &**cluster, record).await;
    if let Err(fault) = &published {
        match fault.reason {
            STALE => return published,
            NAME_TAKEN => status.addresses.clear(),
            _ => {}
        }
        verdict = Err(fault.clone());
    }

    let former = status.conditions.first().map(|ready| ready.reason.clone());
    status.observed_generation = cluster.metadata.generation;
    set_condition(&mut status.conditions, "Ready", verdict, cluster.metadata.generation);
    if let Some(ready) =
        status.conditions.first().filter(|ready| Some(&ready.reason) != former.as_ref())
    {
        tracing::info!(cluster = full_name(&*stored), reason = ready.reason, "{}", ready.message);
    }
    let recorded = world.clusters.put_status(&stored, |cluster| cluster.status = Some(status));
    published.and(recorded.await.map(drop))
}

fn direct(world: &World, sighting: Sighting, status: &mut RemoteClusterStatus) -> Backends {
    if status.tunnel.take().is_some() {
        status.addresses.clear();
    }
    let addresses = sighting.addresses.unwrap_or_else(|| {
        let last = status.addresses.iter().filter_map(|address| address.parse::<SocketAddr>().ok());
        last.filter(|address| world.guard.admits(address.ip())).collect()
    });
    status.version = sighting.version.or(status.version.take());
    Backends {
        port: addresses.first().map_or(PORT, SocketAddr::port),
        endpoints: addresses.iter().map(|address| ready_endpoint(address.ip())).collect(),
        verdict: sighting.access.map(|_| ("Reachable", "the cluster answers".into())),
    }
}

fn tunnelled(tunnel: &Result<Tunnel, Fault>, status: &mut RemoteClusterStatus) -> Backends {
    status.version = None;
    match tunnel {
        Ok(Tunnel { status: present, hubs }) => {
            status.tunnel = Some(present.clone());
            let verdict = match hubs.len() {
                0 => Err(Fault::new(
                    "NoAgent",
                    "no agent is connected: apply what `seedgate join` prints",
                )),
                _ => Ok(("Connected", "the tunnel is open".into())),
            };
            Backends { port: present.port, endpoints: hubs.clone(), verdict }
        }
        Err(fault) => {
            // The rest stays, since it holds the cluster's port.
            status.tunnel.iter_mut().for_each(|tunnel| tunnel.agents = 0);
            Backends { port: PORT, endpoints: Vec::new(), verdict: Err(fault.clone()) }
        }
    }
}

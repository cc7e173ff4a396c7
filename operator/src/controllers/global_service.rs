//! Publishes a `GlobalService`, and writes its status.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::guard::DENIED;
use super::member::{self, Offer};
use super::publish::{Group, Port, Publication, ready_endpoint};
use super::world::World;
use crate::api::{GlobalService, GlobalServiceStatus, MemberStatus, RemoteCluster};
use crate::kube::apply::{STALE, uid};
use crate::kube::conditions::{Fault, Verdict, set_condition};

pub(super) async fn reconcile(
    world: &World,
    global: &Arc<GlobalService>,
    clusters: &[Arc<RemoteCluster>],
) -> Result<(), Fault> {
    let mut status = global.status.clone().unwrap_or_default();
    let mut stored = Arc::clone(global);
    let (published, verdict) = match Selector::try_from(global.spec.cluster_selector.clone()) {
        // A slip in the selector changes nothing.
        Err(error) => (Ok(()), Err(Fault::new("InvalidSelector", error.to_string()))),
        Ok(selector) => {
            let chosen = clusters.iter().filter(|cluster| {
                cluster.metadata.namespace == global.metadata.namespace
                    && selector.matches(cluster.labels())
            });
            let mut members: Vec<_> =
                chosen.map(|cluster| member(world, global, cluster, &status)).collect();
            members.sort_by(|a, b| a.name.cmp(&b.name));
            status.members = members;
            let record = async {
                stored =
                    world.globals.put_status(global, |it| it.status = Some(status.clone())).await?;
                Ok(())
            };
            let published =
                publication(global, &status.members).write(world, &**global, record).await;
            (published.clone(), published.and_then(|()| verdict(&status.members)))
        }
    };
    if published.as_ref().is_err_and(|fault| fault.reason == STALE) {
        return published;
    }
    status.observed_generation = global.metadata.generation;
    set_condition(&mut status.conditions, "Ready", verdict, global.metadata.generation);
    let recorded = world.globals.put_status(&stored, |global| global.status = Some(status));
    published.and(recorded.await.map(drop))
}

/// The status is the memory of what is published, so that it outlasts the operator's restarts.
fn member(
    world: &World,
    global: &GlobalService,
    cluster: &RemoteCluster,
    status: &GlobalServiceStatus,
) -> MemberStatus {
    let service = &global.spec.service;
    let source = format!("{}/{}/{}", uid(cluster), service.namespace, service.name);
    let blank = MemberStatus {
        name: cluster.name_any(),
        reason: "Pending".into(),
        source,
        ..MemberStatus::default()
    };
    let mut last =
        status.members.iter().find(|last| last.source == blank.source).unwrap_or(&blank).clone();
    let is_published = |number: &u16| global.spec.ports.iter().any(|port| port.port == *number);
    last.addresses.retain(|address| address.parse().is_ok_and(|ip| world.guard.admits(ip)));
    last.ports.retain(is_published);

    let marked = |Fault { reason, message }, member| MemberStatus {
        ready: false,
        reason: reason.into(),
        message,
        ..member
    };
    match offer(world, global, cluster) {
        None => last,
        Some(Offer::Unknown(fault)) => marked(fault, last),
        Some(Offer::Nothing(fault)) => marked(fault, blank),
        Some(Offer::Serves { addresses, mut ports }) => {
            ports.retain(is_published);
            ports.sort_unstable();
            ports.dedup();
            if ports.is_empty() {
                return marked(
                    Fault::new("NoPort", "the Service has none of the ports, over TCP"),
                    blank,
                );
            }
            let addresses = addresses.iter().map(ToString::to_string).collect();
            MemberStatus { ready: true, reason: "Serving".into(), addresses, ports, ..blank }
        }
    }
}

fn offer(world: &World, global: &GlobalService, cluster: &RemoteCluster) -> Option<Offer> {
    if cluster.spec.kubeconfig_secret_ref.is_none() {
        let message = "the operator can't read the Services of a cluster behind a tunnel";
        return Some(Offer::Nothing(Fault::new("NoKubeconfig", message)));
    }
    let access = match world.sighting(cluster)?.access {
        Ok(access) => access,
        Err(fault) if fault.reason == DENIED => return Some(Offer::Nothing(fault)),
        Err(fault) => return Some(Offer::Unknown(fault)),
    };
    let service = global.spec.service.clone();
    world.members.ask((access.clone(), service.clone()), |reporter| {
        member::follow(
            access,
            service,
            world.guard.clone(),
            world.settings.probe_interval,
            reporter,
        )
    })
}

fn publication<'a>(global: &'a GlobalService, members: &[MemberStatus]) -> Publication<'a> {
    let name = |port: u16| format!("tcp-{port}");
    let ports = global.spec.ports.iter().map(|port| Port {
        name: name(port.port),
        number: port.port,
        hostnames: &port.hostnames,
    });
    let groups = members.iter().filter(|member| !member.ports.is_empty()).map(|member| Group {
        name: member.name.clone(),
        ports: member.ports.iter().map(|&port| (name(port), port)).collect(),
        endpoints: member
            .addresses
            .iter()
            .filter_map(|ip| ip.parse().ok())
            .map(ready_endpoint)
            .collect(),
    });
    Publication {
        ports: ports.collect(),
        allow_from: global.spec.allow_from.as_deref(),
        groups: groups.collect(),
    }
}

fn verdict(members: &[MemberStatus]) -> Verdict {
    let (ready, all) = (members.iter().filter(|member| member.ready).count(), members.len());
    let message = format!("{ready} of {all} ready");
    match ready {
        _ if all == 0 => Err(Fault::new("NoMembers", "no RemoteCluster matches")),
        _ if members.iter().all(|member| member.addresses.is_empty()) => {
            Err(Fault::new("NoEndpoints", message))
        }
        _ if ready < all => Ok(("Degraded", message)),
        _ => Ok(("Serving", message)),
    }
}

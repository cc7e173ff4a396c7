//! Publishes a `GlobalService`, and writes its status.
//!
//! Its members are the RemoteClusters that it selects. The endpoints are the addresses of one
//! LoadBalancer Service in each member, or for a member behind a tunnel the pods of its hub.

mod member;
mod status;
mod tunnelled;

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::access::ApiServer;
use super::context::{Context, is_live};
use super::hub::Hubs;
use super::monitor::Monitors;
use super::publish::{self, DesiredService, EndpointGroup, Port, ready_endpoint};
use crate::api::{ConditionType, GlobalService, MemberStatus, Reason, RemoteCluster, ServiceRef};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::kube::object::Key;
use member::{MemberState, MemberWatch};

/// The watches on the members' Services.
pub(super) type Members = Monitors<(ApiServer, ServiceRef), MemberState>;

/// What is published for one member.
struct Member {
    status: MemberStatus,
    group: EndpointGroup,
}

pub(super) async fn reconcile(
    context: &Context,
    hubs: &Hubs,
    members: &Members,
    key: &Key,
) -> Result<(), Cause> {
    let stored = context.global_services.at(key);
    let pruned = publish::prune(context, key, stored.as_deref(), |_| true).await;
    let published = match stored.filter(|service| is_live(&**service)) {
        Some(service) => publish(context, hubs, members, &service).await,
        None => Ok(()),
    };
    members.stop_unused(key);
    pruned.and(published)
}

async fn publish(
    context: &Context,
    hubs: &Hubs,
    members: &Members,
    service: &Arc<GlobalService>,
) -> Result<(), Cause> {
    let selector = match Selector::try_from(service.spec.cluster_selector.clone()) {
        Ok(selector) => selector,
        Err(error) => {
            // A mistake in the selector leaves all that is published as it is.
            let readiness = ConditionStatus::no(Reason::InvalidSelector, error.to_string());
            return write_status(context, service, None, readiness).await;
        }
    };

    let mut statuses = Vec::new();
    let mut groups = Vec::new();
    for cluster in context.clusters.starting_with(&service.namespace().unwrap_or_default(), "") {
        if !is_live(&*cluster) || !selector.matches(cluster.labels()) {
            continue;
        }
        let member = if cluster.spec.tunnel.is_some() {
            let pending = || Err(Cause::new(Reason::Pending, "its hub has not admitted it"));
            let tunnel = hubs.tunnel(context, &cluster).unwrap_or_else(pending);
            tunnelled::member(service, &cluster, tunnel)
        } else {
            let state = latest_state(context, members, service, &cluster);
            Member::direct(status::of_member(service, &cluster, state, &context.address_filter))
        };
        statuses.push(member.status);
        groups.push(member.group);
    }
    groups.retain(|group| !group.ports.is_empty());

    let mut stored = Arc::clone(service);
    let record_addresses = |service: &mut GlobalService| {
        service.status.get_or_insert_default().members = statuses.clone();
    };
    let published = desired_service(service, groups)
        .record_and_publish(context, &context.global_services, &mut stored, record_addresses)
        .await;
    let readiness = match &published {
        Ok(()) => status::readiness(&statuses),
        Err(cause) if cause.reason == Reason::Stale => return published,
        Err(cause) => ConditionStatus::False(cause.clone()),
    };
    let recorded = write_status(context, &stored, Some(statuses), readiness).await;
    published.and(recorded)
}

/// What is known of the Service in one member. It is `None` until the first answers have come.
fn latest_state(
    context: &Context,
    members: &Members,
    service: &GlobalService,
    cluster: &RemoteCluster,
) -> Option<MemberState> {
    let server = match context.peek_probe(cluster)?.server {
        Ok(server) => server,
        Err(cause) => return Some(MemberState::failed(cause)),
    };
    let watched = &service.spec.service;
    members.latest(&Key::of(service), (server.clone(), watched.clone()), |states| {
        let watch = MemberWatch {
            server,
            service: watched.clone(),
            address_filter: context.address_filter.clone(),
            interval: context.settings.probe_interval,
        };
        watch.run(states)
    })
}

impl Member {
    /// A member whose load balancer has the addresses and the ports in `status`.
    fn direct(status: MemberStatus) -> Self {
        let ips = status.addresses.iter().filter_map(|ip| ip.parse().ok());
        let group = EndpointGroup {
            name: status.name.clone(),
            ports: status.ports.iter().map(|&number| (port_name(number), number)).collect(),
            endpoints: ips.map(ready_endpoint).collect(),
        };
        Self { status, group }
    }
}

fn port_name(number: u16) -> String {
    format!("tcp-{number}")
}

fn desired_service(service: &GlobalService, groups: Vec<EndpointGroup>) -> DesiredService<'_> {
    let ports = service.spec.ports.iter().map(|port| Port {
        name: port_name(port.port),
        number: port.port,
        hostnames: &port.hostnames,
    });
    DesiredService {
        name: service.name_any(),
        by_connect: true,
        ports: ports.collect(),
        allow_from: service.spec.allow_from.as_deref(),
        health_check: service.spec.health_check.as_ref(),
        groups,
    }
}

/// Without `members`, the stored ones stay.
async fn write_status(
    context: &Context,
    service: &GlobalService,
    members: Option<Vec<MemberStatus>>,
    readiness: ConditionStatus,
) -> Result<(), Cause> {
    let generation = service.metadata.generation;
    let edit = |service: &mut GlobalService| {
        let status = service.status.get_or_insert_default();
        if let Some(members) = members {
            status.members = members;
        }
        status.observed_generation = generation;
        conditions::set(&mut status.conditions, ConditionType::Ready, readiness, generation);
    };
    context.global_services.update_status(service, edit).await?;
    Ok(())
}

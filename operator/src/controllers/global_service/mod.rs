//! Publishes a `GlobalService`, and writes its status.
//!
//! Its members are the RemoteClusters that it selects. The endpoints are the addresses of one
//! LoadBalancer Service in each member.

mod member;
mod status;

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::access::ApiServer;
use super::context::Context;
use super::monitor::Monitors;
use super::publish::{DesiredService, EndpointGroup, Port, ready_endpoint};
use crate::api::{ConditionType, GlobalService, MemberStatus, Reason, RemoteCluster, ServiceRef};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use member::{MemberState, MemberWatch};

/// The watches on the members' Services.
pub(super) type Members = Monitors<(ApiServer, ServiceRef), MemberState>;

pub(super) async fn reconcile(
    context: &Context,
    members: &Members,
    service: &Arc<GlobalService>,
    clusters: &[Arc<RemoteCluster>],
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
    for cluster in clusters {
        let is_member = cluster.metadata.namespace == service.metadata.namespace
            && selector.matches(cluster.labels());
        if is_member {
            let state = latest_state(context, members, cluster, &service.spec.service);
            statuses.push(status::of_member(service, cluster, state, &context.address_filter));
        }
    }
    statuses.sort_by(|a, b| a.name.cmp(&b.name));

    let mut stored = Arc::clone(service);
    let record_addresses = |service: &mut GlobalService| {
        service.status.get_or_insert_default().members = statuses.clone();
    };
    let published = desired_service(service, &statuses)
        .publish(context, &context.global_services, &mut stored, record_addresses)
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
    cluster: &RemoteCluster,
    service: &ServiceRef,
) -> Option<MemberState> {
    if cluster.spec.kubeconfig_secret_ref.is_none() {
        let message = "the operator can't read the Services of a cluster behind a tunnel";
        return Some(MemberState::NotServing(Cause::new(Reason::NoKubeconfig, message)));
    }
    let server = match context.latest_probe(cluster)?.server {
        Ok(server) => server,
        Err(cause) => return Some(MemberState::failed(cause)),
    };
    members.latest((server.clone(), service.clone()), |states| {
        let watch = MemberWatch {
            server,
            service: service.clone(),
            address_filter: context.address_filter.clone(),
            interval: context.settings.probe_interval,
        };
        watch.run(states)
    })
}

fn desired_service<'a>(service: &'a GlobalService, members: &[MemberStatus]) -> DesiredService<'a> {
    let port_name = |number: u16| format!("tcp-{number}");
    let ports = service.spec.ports.iter().map(|port| Port {
        name: port_name(port.port),
        number: port.port,
        hostnames: &port.hostnames,
    });
    let groups = members.iter().filter(|member| !member.ports.is_empty()).map(|member| {
        let ips = member.addresses.iter().filter_map(|ip| ip.parse().ok());
        EndpointGroup {
            name: member.name.clone(),
            ports: member.ports.iter().map(|&number| (port_name(number), number)).collect(),
            endpoints: ips.map(ready_endpoint).collect(),
        }
    });
    DesiredService {
        ports: ports.collect(),
        allow_from: service.spec.allow_from.as_deref(),
        health_check: service.spec.health_check.as_ref(),
        groups: groups.collect(),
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

//! Publishes the API of a `RemoteCluster`, and writes its status.
//!
//! The endpoints are the cluster's own API servers if it has a kubeconfig, and otherwise the hub's
//! pods that hold its tunnel.

mod backends;
mod named_services;

use std::sync::Arc;

use super::access::ProbeResult;
use super::context::{Context, is_live};
use super::hub::{Hubs, agent_secret};
use super::publish;
use crate::api::{ConditionType, Reason, RemoteCluster, RemoteClusterStatus};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::kube::object::Key;
use crate::manifests::join_record::JoinRecord;
use backends::Backends;

pub(super) async fn reconcile(context: &Context, hubs: &Hubs, key: &Key) -> Result<(), Cause> {
    let stored = context.clusters.at(key);
    let live = stored.as_ref().filter(|cluster| is_live(&***cluster));
    let probe = live.and_then(|cluster| context.latest_probe(cluster));
    context.probes.stop_unused(key);

    let pruned = prune(context, key, stored.as_deref()).await;
    let published = match (live, probe) {
        (Some(cluster), _) if cluster.spec.tunnel.is_some() => {
            with_tunnel(context, hubs, cluster).await
        }
        (Some(cluster), Some(probe)) => with_kubeconfig(context, cluster, probe).await,
        // The cluster is gone, or nothing is known yet, as after a restart. What is left stays.
        _ => Ok(()),
    };
    pruned.and(published)
}

/// Deletes the objects that neither `cluster` nor a predecessor of its name has any more use for.
async fn prune(context: &Context, key: &Key, cluster: Option<&RemoteCluster>) -> Result<(), Cause> {
    let is_wanted = |service: &str| {
        service == key.parts().1 || cluster.is_some_and(|it| named_services::includes(it, service))
    };
    let (published, secret) = tokio::join!(
        publish::prune(context, key, cluster, is_wanted),
        agent_secret::prune(context, key, cluster),
    );
    published.and(secret)
}

async fn with_kubeconfig(
    context: &Context,
    cluster: &Arc<RemoteCluster>,
    probe: ProbeResult,
) -> Result<(), Cause> {
    let mut status = cluster.status.clone().unwrap_or_default();
    let last_addresses = status.addresses.clone();
    let backends = Backends::from_probe(probe, &context.address_filter, &mut status);
    status.addresses = backends.addresses();

    let mut stored = Arc::clone(cluster);
    let record_addresses = |cluster: &mut RemoteCluster| {
        if status.addresses != last_addresses {
            cluster.status = Some(status.clone());
        }
    };
    let desired = backends.desired_service(cluster);
    let published =
        desired.record_and_publish(context, &context.clusters, &mut stored, record_addresses).await;
    write_status(context, &stored, status, backends.readiness, published).await
}

async fn with_tunnel(context: &Context, hubs: &Hubs, cluster: &RemoteCluster) -> Result<(), Cause> {
    let admitted = hubs.tunnel(context, cluster).and_then(Result::ok);
    let secret = agent_secret::apply(context, cluster, admitted.as_ref()).await;
    let tunnel = match &secret {
        Err(cause) if cause.reason == Reason::Stale => return secret.map(drop),
        Err(cause) if agent_secret::identity(context, cluster).is_none() => Err(cause.clone()),
        // The write may have been slow, so the hub is asked again.
        _ => match hubs.tunnel(context, cluster) {
            Some(tunnel) => tunnel,
            // The hub has yet to decide, so what is published stays.
            None => return secret.map(drop),
        },
    };
    // The status says that a cluster may join, so it waits for the pass that stores the certificate.
    let record = secret.as_deref().ok().and_then(JoinRecord::read);
    if tunnel.is_ok() && record.is_none() && cluster.tunnel_status().is_none() {
        let Err(cause) = secret else { return Ok(()) };
        let status = cluster.status.clone().unwrap_or_default();
        let readiness = ConditionStatus::False(cause.clone());
        return write_status(context, cluster, status, readiness, Err(cause)).await;
    }

    let mut status = cluster.status.clone().unwrap_or_default();
    let backends = Backends::from_tunnel(&tunnel, &context.settings.default_image, &mut status);
    status.addresses = backends.addresses();
    // The hub knows the addresses, so they need not be in the status before they are published.
    let published = backends.desired_service(cluster).publish(context, cluster).await;
    let (services, named) = named_services::publish(context, cluster, &tunnel).await;
    if let Some(last) = &mut status.tunnel {
        last.services = services;
        last.agent_name = record.map(|record| record.agent_name).or(last.agent_name.take());
    }
    let recorded = write_status(context, cluster, status, backends.readiness, published).await;
    recorded.and(secret.map(drop)).and(named)
}

/// A failure to publish takes the place of `readiness`, and is returned.
async fn write_status(
    context: &Context,
    cluster: &RemoteCluster,
    mut status: RemoteClusterStatus,
    mut readiness: ConditionStatus,
    published: Result<(), Cause>,
) -> Result<(), Cause> {
    if let Err(cause) = &published {
        match cause.reason {
            Reason::Stale => return published,
            Reason::NameTaken => status.addresses.clear(),
            _ => {}
        }
        readiness = ConditionStatus::False(cause.clone());
    }
    set_ready(cluster, &mut status, readiness);
    let recorded = context.clusters.update_status(cluster, |it| it.status = Some(status)).await;
    published.and(recorded.map(drop))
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
    status.has_been_ready |=
        matches!(readiness, ConditionStatus::True(_)) || last.is_some_and(conditions::is_true);
    let generation = cluster.metadata.generation;
    status.observed_generation = generation;
    conditions::set(&mut status.conditions, ConditionType::Ready, readiness, generation);
}

//! The series of each RemoteCluster.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use seedgate_core::metrics::Writer;
use seedgate_tunnel::services::MAX_SERVICES;

use super::labels::{bounded, readiness};
use crate::api::{ConditionType, RemoteCluster, TunnelStatus};
use crate::kube::conditions;
use crate::kube::object::Key;

type Clusters = [(Key, Arc<RemoteCluster>)];

pub(super) fn write(out: &mut Writer<'_>, clusters: &Clusters) -> fmt::Result {
    out.gauges(
        "seedgate_remote_cluster_ready",
        "Whether the RemoteCluster is ready.",
        clusters.iter().map(|(key, cluster)| ready(key, cluster)),
    )?;
    out.gauges(
        "seedgate_remote_cluster_unready_since_timestamp_seconds",
        "When a RemoteCluster that has been ready stopped being so.",
        by_cluster(clusters, unready_since),
    )?;
    out.gauges(
        "seedgate_remote_cluster_info",
        "Always 1; the labels name the versions of Kubernetes and of the agents.",
        clusters.iter().map(|(key, cluster)| (versions(key, cluster), 1)),
    )?;
    out.gauges(
        "seedgate_remote_cluster_agents",
        "The most agents that are connected to one hub pod.",
        by_cluster(clusters, |cluster| Some(tunnel(cluster)?.agents.into())),
    )?;
    out.gauges(
        "seedgate_remote_cluster_certificate_expiry_timestamp_seconds",
        "When the newest certificate that was issued for the agents expires.",
        by_cluster(clusters, |cluster| {
            Some(tunnel(cluster)?.certificate_expires.as_ref()?.0.as_second())
        }),
    )?;
    out.gauges(
        "seedgate_remote_cluster_service_ready",
        "Whether the named service is ready.",
        clusters.iter().flat_map(|(key, cluster)| services(key, cluster)),
    )
}

fn ready<'a>(key: &'a Key, cluster: &'a RemoteCluster) -> ([(&'static str, &'a str); 4], u64) {
    let (reason, value) = readiness(cluster.status.as_ref().map(|it| &*it.conditions));
    let access = if cluster.spec.tunnel.is_some() { "tunnel" } else { "kubeconfig" };
    let [name, proxy] = identity(key, cluster);
    ([name, proxy, ("access", access), ("reason", reason)], value)
}

fn unready_since(cluster: &RemoteCluster) -> Option<i64> {
    let status = cluster.status.as_ref().filter(|status| status.has_been_ready)?;
    let ready = conditions::find(&status.conditions, ConditionType::Ready)?;
    (!conditions::is_true(ready)).then(|| ready.last_transition_time.0.as_second())
}

fn versions<'a>(key: &'a Key, cluster: &'a RemoteCluster) -> [(&'static str, &'a str); 3] {
    let version = cluster.status.as_ref().and_then(|status| status.version.as_deref());
    [
        ("cluster", key.as_str()),
        ("version", bounded(version.unwrap_or_default())),
        ("agent_version", bounded(agent_version(cluster).unwrap_or_default())),
    ]
}

/// A status may list any number of services. The map keeps one that repeats a name from repeating a
/// series.
fn services<'a>(
    key: &'a Key,
    cluster: &'a RemoteCluster,
) -> BTreeMap<[(&'static str, &'a str); 3], u64> {
    let services = tunnel(cluster).into_iter().flat_map(|tunnel| &tunnel.services);
    let samples = services.take(MAX_SERVICES).map(|service| {
        let name = ("service", bounded(&service.name));
        let labels = [("cluster", key.as_str()), name, ("reason", bounded(&service.reason))];
        (labels, service.ready.into())
    });
    samples.collect()
}

/// One sample for each cluster that has a `value`.
fn by_cluster(
    clusters: &Clusters,
    value: fn(&RemoteCluster) -> Option<i64>,
) -> impl Iterator<Item = ([(&'static str, &str); 2], i64)> {
    clusters.iter().filter_map(move |(key, it)| Some((identity(key, it), value(it)?)))
}

/// The Proxy is empty for a cluster that no hub has registered.
fn identity<'a>(key: &'a Key, cluster: &'a RemoteCluster) -> [(&'static str, &'a str); 2] {
    let proxy = tunnel(cluster).map_or("", |tunnel| &tunnel.proxy);
    [("cluster", key.as_str()), ("proxy", proxy)]
}

fn agent_version(cluster: &RemoteCluster) -> Option<&str> {
    tunnel(cluster)?.agent_version.as_deref()
}

/// A cluster that has changed to a kubeconfig has its old tunnel in the status until it is probed.
fn tunnel(cluster: &RemoteCluster) -> Option<&TunnelStatus> {
    cluster.spec.tunnel.as_ref().and(cluster.tunnel_status())
}

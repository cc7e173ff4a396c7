//! Publishes each named service of a tunnel as a Service of its own.
//!
//! Such a service may have no authentication, so the proxy leads to it only if the RemoteCluster
//! says so.

use futures::future::join_all;
use kube::ResourceExt;

use crate::api::{Reason, RemoteCluster, TunnelService, TunnelServiceStatus};
use crate::controllers::context::Context;
use crate::controllers::hub::Tunnel;
use crate::controllers::publish::{DesiredService, EndpointGroup, Port};
use crate::kube::conditions::Cause;

/// Whether `service` is the Service of one of the cluster's named services.
pub(super) fn includes(cluster: &RemoteCluster, service: &str) -> bool {
    cluster.named_services().iter().any(|named| service_name(cluster, named) == service)
}

/// Returns the status of each, and the first failure. No failure touches the cluster's readiness.
pub(super) async fn publish(
    context: &Context,
    cluster: &RemoteCluster,
    tunnel: &Result<Tunnel, Cause>,
) -> (Vec<TunnelServiceStatus>, Result<(), Cause>) {
    let publish_one = async |service: &TunnelService| {
        let desired = desired_service(cluster, service, tunnel.as_ref().ok());
        let published = desired.publish(context, cluster).await;
        (status(cluster, service, tunnel, &published), published)
    };
    let results = join_all(cluster.named_services().iter().map(publish_one)).await;
    let (statuses, outcomes): (_, Vec<_>) = results.into_iter().unzip();
    (statuses, outcomes.into_iter().collect())
}

/// It has endpoints whether or not an agent lists it, so that refused connections are counted.
fn desired_service<'a>(
    cluster: &'a RemoteCluster,
    service: &'a TunnelService,
    tunnel: Option<&Tunnel>,
) -> DesiredService<'a> {
    let group = tunnel.and_then(|tunnel| {
        Some(EndpointGroup {
            name: "tunnel".into(),
            ports: vec![(service.name.clone(), tunnel.service_port(&service.name)?)],
            endpoints: tunnel.endpoints().into(),
        })
    });
    let port =
        Port { name: service.name.clone(), number: service.port, hostnames: &service.hostnames };
    DesiredService {
        name: service_name(cluster, service),
        by_connect: service.connect,
        ports: vec![port],
        allow_from: cluster.spec.allow_from.as_deref(),
        health_check: None,
        groups: group.into_iter().collect(),
    }
}

fn status(
    cluster: &RemoteCluster,
    service: &TunnelService,
    tunnel: &Result<Tunnel, Cause>,
    published: &Result<(), Cause>,
) -> TunnelServiceStatus {
    let name = service.name.clone();
    let mut stored = cluster.tunnel_status().into_iter().flat_map(|last| &last.services);
    let last = stored.find(|last| last.name == name);
    let (port, listed) = match tunnel {
        Ok(tunnel) => (tunnel.service_port(&name), tunnel.listed_service(&name).map(drop)),
        // The status holds the port for the time when the hub is back.
        Err(cause) => (last.and_then(|last| last.port), Err(cause.clone())),
    };
    let readiness = match published {
        Err(cause) if cause.reason != Reason::Stale => Err(cause.clone()),
        _ => listed,
    };
    let ready = readiness.is_ok();
    let Cause { reason, message } =
        readiness.err().unwrap_or_else(|| Cause::new(Reason::Connected, ""));
    TunnelServiceStatus { name, port, ready, reason: reason.to_string(), message }
}

fn service_name(cluster: &RemoteCluster, service: &TunnelService) -> String {
    format!("{}-{}", cluster.name_any(), service.name)
}

//! Follows the LoadBalancer Service of one member of a `GlobalService`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use tokio::sync::Notify;

use super::guard::{DENIED, Guard};
use super::observer::Reporter;
use super::probe::{Access, UNAUTHORIZED};
use crate::api::ServiceRef;
use crate::kube::cache::Cache;
use crate::kube::conditions::Fault;

/// The least time between two looks, however fast a member changes its Service.
const PACE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Offer {
    Serves {
        addresses: Vec<IpAddr>,
        ports: Vec<u16>,
    },
    /// The member has nothing that could be published.
    Nothing(Fault),
    /// There is no telling. Its load balancer may well work, so what was published stays.
    Unknown(Fault),
}

pub(super) async fn follow(
    access: Access,
    service: ServiceRef,
    guard: Guard,
    interval: Duration,
    reporter: Reporter<Offer>,
) {
    let client = match access.client() {
        Ok(client) => client,
        Err(fault) => return reporter.tell(Offer::Unknown(fault)),
    };
    let changed = Arc::new(Notify::new());
    let services = Cache::<Service>::one(&client, &service.namespace, &service.name, &changed);
    loop {
        // A balancer's host name moves without any change to the Service.
        _ = tokio::time::timeout(interval, changed.notified()).await;
        if let Some(outage) = services.outage() {
            let reason =
                if matches!(outage.code, Some(401 | 403)) { UNAUTHORIZED } else { "Unreachable" };
            reporter.tell(Offer::Unknown(Fault::new(reason, outage.cause)));
        } else if services.is_synced() {
            let found = services.get(&service.namespace, &service.name);
            reporter.tell(offer(found.as_deref(), &service, &guard).await);
        }
        tokio::time::sleep(PACE).await;
    }
}

async fn offer(
    service: Option<&Service>,
    ServiceRef { namespace, name }: &ServiceRef,
    guard: &Guard,
) -> Offer {
    let nothing = |reason, what| {
        Offer::Nothing(Fault::new(reason, format!("the Service {namespace}/{name} {what}")))
    };
    let Some(Service { spec: Some(spec), status, .. }) =
        service.filter(|found| found.metadata.deletion_timestamp.is_none())
    else {
        return nothing("ServiceNotFound", "does not exist");
    };
    if spec.type_.as_deref() != Some("LoadBalancer") {
        return nothing("NoAddress", "is not of type LoadBalancer");
    }
    let ingress =
        status.iter().flat_map(|status| &status.load_balancer).flat_map(|lb| &lb.ingress).flatten();
    let hosts: Vec<&str> =
        ingress.filter_map(|entry| entry.ip.as_deref().or(entry.hostname.as_deref())).collect();
    if hosts.is_empty() {
        return nothing("NoAddress", "has no address yet");
    }
    let tcp = spec
        .ports
        .iter()
        .flatten()
        .filter(|port| matches!(port.protocol.as_deref(), None | Some("TCP")));
    let ports = tcp.filter_map(|port| port.port.try_into().ok()).collect();
    match guard.resolve(&hosts).await {
        Ok(addresses) => Offer::Serves { addresses, ports },
        Err(fault) if fault.reason == DENIED => Offer::Nothing(fault),
        Err(fault) => Offer::Unknown(fault),
    }
}

//! Watches the LoadBalancer Service in one member of a `GlobalService`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::api::{Reason, ServiceRef};
use crate::controllers::access::{AddressFilter, ApiServer};
use crate::controllers::monitor::Sender;
use crate::kube::cache::Cache;
use crate::kube::conditions::Cause;

/// The least time between two looks at the Service, however fast the member changes it.
const MIN_INTERVAL: Duration = Duration::from_millis(250);

/// What is known of the Service in one member.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum MemberState {
    Serving {
        addresses: Vec<IpAddr>,
        ports: Vec<u16>,
    },
    /// The member has nothing that could be published.
    NotServing(Cause),
    /// The Service can't be read. Its load balancer may well work, so what was published stays.
    Unknown(Cause),
}

pub(super) struct MemberWatch {
    pub(super) server: ApiServer,
    pub(super) service: ServiceRef,
    pub(super) address_filter: AddressFilter,
    /// How often the load balancer's host name is resolved, since it moves without any change to
    /// the Service.
    pub(super) interval: Duration,
}

impl MemberState {
    /// Only a denied address withdraws what is published.
    pub(super) fn failed(cause: Cause) -> Self {
        match cause.reason {
            Reason::AddressDenied => Self::NotServing(cause),
            _ => Self::Unknown(cause),
        }
    }
}

impl MemberWatch {
    pub(super) async fn run(self, states: Sender<MemberState>) {
        let client = match self.server.client() {
            Ok(client) => client,
            Err(cause) => return states.send(MemberState::Unknown(cause)),
        };
        let ServiceRef { namespace, name } = &self.service;
        let changed = Arc::new(Notify::new());
        let services = Cache::<Service>::one(&client, namespace, name, &changed);
        loop {
            _ = timeout(self.interval, changed.notified()).await;
            if let Some(outage) = services.outage() {
                let reason = match outage.code {
                    Some(401 | 403) => Reason::Unauthorized,
                    _ => Reason::Unreachable,
                };
                states.send(MemberState::Unknown(Cause::new(reason, outage.cause)));
            } else if services.is_synced() {
                let service = services.get(namespace, name);
                states.send(self.state_of(service.as_deref()).await);
            }
            sleep(MIN_INTERVAL).await;
        }
    }

    async fn state_of(&self, service: Option<&Service>) -> MemberState {
        let service = service.filter(|service| service.metadata.deletion_timestamp.is_none());
        let Some(service @ Service { spec: Some(spec), .. }) = service else {
            return self.not_serving(Reason::ServiceNotFound, "does not exist");
        };
        if spec.type_.as_deref() != Some("LoadBalancer") {
            return self.not_serving(Reason::NoAddress, "is not of type LoadBalancer");
        }
        let hosts = load_balancer_hosts(service);
        if hosts.is_empty() {
            return self.not_serving(Reason::NoAddress, "has no address yet");
        }
        match self.address_filter.resolve(&hosts).await {
            Ok(addresses) => MemberState::Serving { addresses, ports: tcp_ports(spec) },
            Err(cause) => MemberState::failed(cause),
        }
    }

    fn not_serving(&self, reason: Reason, why: &str) -> MemberState {
        let ServiceRef { namespace, name } = &self.service;
        MemberState::NotServing(Cause::new(reason, format!("the Service {namespace}/{name} {why}")))
    }
}

/// The addresses and host names in the Service's status.
fn load_balancer_hosts(service: &Service) -> Vec<&str> {
    let load_balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    let ingress = load_balancer.and_then(|it| it.ingress.as_deref()).unwrap_or_default();
    ingress.iter().filter_map(|entry| entry.ip.as_deref().or(entry.hostname.as_deref())).collect()
}

fn tcp_ports(spec: &ServiceSpec) -> Vec<u16> {
    spec.ports
        .iter()
        .flatten()
        .filter(|port| matches!(port.protocol.as_deref(), None | Some("TCP")))
        .filter_map(|port| port.port.try_into().ok())
        .collect()
}

//! Publishes a RemoteCluster or a GlobalService as what the proxy routes to: a Service without a
//! selector, and its EndpointSlices.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::context::Context;
use crate::api::proxy::Cidr;
use crate::api::{HealthCheck, Hostname, Reason};
use crate::kube::cache::{Cache, Kind};
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::owned::{is_controlled_by, is_orphan};
use crate::routes::annotations::{ALLOW_FROM, HEALTH_CHECK, PORT_MAPPING};

/// On an EndpointSlice, it names the Service.
pub(super) const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

const SLICE_MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

/// The slices of one Service that are written at once, so that a slow write for one member of a
/// GlobalService holds up no other.
const SLICE_WRITES: usize = 8;

/// One Service that is to be published for a resource.
pub(super) struct DesiredService<'a> {
    /// It starts with the name of the resource.
    pub(super) name: String,
    /// Whether the proxy's tunneling port leads to it.
    pub(super) by_connect: bool,
    pub(super) ports: Vec<Port<'a>>,
    pub(super) allow_from: Option<&'a [Cidr]>,
    pub(super) health_check: Option<&'a HealthCheck>,
    pub(super) groups: Vec<EndpointGroup>,
}

pub(super) struct Port<'a> {
    pub(super) name: String,
    pub(super) number: u16,
    pub(super) hostnames: &'a [Hostname],
}

/// Endpoints with the same ports.
pub(super) struct EndpointGroup {
    /// A DNS label that is unique within the Service.
    pub(super) name: String,
    /// The name of each of the Service's ports, with the number that it has on the endpoints.
    pub(super) ports: Vec<(String, u16)>,
    pub(super) endpoints: Vec<Endpoint>,
}

impl DesiredService<'_> {
    /// Writes the Service, and then the slices.
    pub(super) async fn publish(&self, context: &Context, owner: &impl Kind) -> Result<(), Cause> {
        let service = self.write_service(context, owner).await;
        self.write_slices(context, owner, service).await
    }

    /// Like [`Self::publish`], and in between writes the status that `record_addresses` gives
    /// `owner`. `owner` is left as it is stored.
    ///
    /// While a cluster can't be read, its addresses are taken from the status. A status that lagged
    /// behind the slices would withdraw live addresses and bring back dead ones.
    pub(super) async fn record_and_publish<K: Kind>(
        &self,
        context: &Context,
        owners: &Cache<K>,
        owner: &mut Arc<K>,
        record_addresses: impl FnOnce(&mut K),
    ) -> Result<(), Cause> {
        let service = self.write_service(context, &**owner).await;
        if !is_taken(&service) {
            *owner = owners.update_status(owner, record_addresses).await?;
        }
        self.write_slices(context, &**owner, service).await
    }

    async fn write_service(&self, context: &Context, owner: &impl Kind) -> Result<(), Cause> {
        let expose_key = &context.settings.expose_annotation_key;
        let edit = |service: &mut Service| self.edit_service(service, expose_key);
        context.services.apply(owner, &self.name, edit).await.map(drop)
    }

    /// `service` is the outcome of the Service's write. It returns the first failure, from that on.
    async fn write_slices(
        &self,
        context: &Context,
        owner: &impl Kind,
        service: Result<(), Cause>,
    ) -> Result<(), Cause> {
        // A slice joins any Service of its name, so none may stay beside somebody else's Service.
        let is_taken = is_taken(&service);
        let slices = if is_taken { BTreeMap::new() } else { self.slices() };
        let written = match service {
            Ok(()) => apply_slices(context, owner, &slices).await,
            failed => failed,
        };
        let is_obsolete = |slice: &EndpointSlice| {
            // A slice without an owner is from a backup, if the Service is ours.
            let is_ours = is_controlled_by(slice, owner) || (!is_taken && is_orphan(slice));
            is_ours && !slices.contains_key(&slice.name_any())
        };
        let namespace = owner.namespace().unwrap_or_default();
        let prefix = format!("{}.", self.name);
        let pruned = context.slices.delete_if(&namespace, &prefix, is_obsolete).await;
        written.and(pruned)
    }

    fn edit_service(&self, service: &mut Service, expose_key: &str) {
        let mapping = self.port_mapping();
        let expose = match (mapping.is_some(), self.by_connect) {
            (true, true) => Some("SNI,Tunneling"),
            (true, false) => Some("SNI"),
            (false, true) => Some("Tunneling"),
            (false, false) => None,
        };
        set_annotation(service, expose_key, expose.map(Into::into));
        set_annotation(service, PORT_MAPPING, mapping);
        set_annotation(service, ALLOW_FROM, self.allow_from.map(comma_list));
        set_annotation(service, HEALTH_CHECK, self.health_check.map(|check| check.0.clone()));

        let spec = service.spec.get_or_insert_default();
        spec.type_ = Some("ClusterIP".into());
        spec.ip_family_policy = Some("PreferDualStack".into());
        spec.selector = None;
        // Each default is spelled out, or the stored Service would never equal the desired one.
        let ports = self.ports.iter().map(|port| ServicePort {
            name: Some(port.name.clone()),
            port: port.number.into(),
            protocol: Some("TCP".into()),
            target_port: Some(IntOrString::Int(port.number.into())),
            ..ServicePort::default()
        });
        spec.ports = Some(ports.collect());
    }

    /// `None` if no port has a host name.
    fn port_mapping(&self) -> Option<String> {
        let mut mapping = Map::new();
        for port in &self.ports {
            let hostnames = match port.hostnames {
                [] => continue,
                [only] => json!(only),
                several => json!(several),
            };
            mapping.insert(port.name.clone(), hostnames);
        }
        if mapping.is_empty() { None } else { Some(Value::Object(mapping).to_string()) }
    }

    /// One slice for each group and address family, by its name. No Service has a dot in its name,
    /// so the slices of different Services never collide.
    fn slices(&self) -> BTreeMap<String, EndpointSlice> {
        let service = &self.name;
        let mut slices = BTreeMap::new();
        for group in &self.groups {
            for endpoint in &group.endpoints {
                let is_ipv6 = endpoint.addresses.iter().any(|ip| ip.contains(':'));
                let family = if is_ipv6 { "IPv6" } else { "IPv4" };
                let name = format!("{service}.{}.{}", group.name, family.to_lowercase());
                let slice =
                    slices.entry(name).or_insert_with(|| group.empty_slice(service, family));
                slice.endpoints.push(endpoint.clone());
            }
        }
        slices
    }
}

impl EndpointGroup {
    fn empty_slice(&self, service: &str, family: &str) -> EndpointSlice {
        let ports = self.ports.iter().map(|(name, number)| EndpointPort {
            name: Some(name.clone()),
            port: Some((*number).into()),
            protocol: Some("TCP".into()),
            app_protocol: None,
        });
        let mut slice = EndpointSlice {
            address_type: family.into(),
            ports: Some(ports.collect()),
            ..EndpointSlice::default()
        };
        slice.labels_mut().insert(SERVICE_NAME_LABEL.into(), service.into());
        slice.labels_mut().insert(SLICE_MANAGER_LABEL.into(), "seedgate.io".into());
        slice
    }
}

/// Deletes the Services and slices of the `K` called `key` and of its predecessors, apart from
/// those of the present `owner` whose Service `is_wanted` by its name.
pub(super) async fn prune<K: Kind>(
    context: &Context,
    key: &Key,
    owner: Option<&K>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<(), Cause> {
    let services = context.services.prune::<K>(key, |service| {
        owner.is_some_and(|owner| is_controlled_by(service, owner))
            && is_wanted(&service.name_any())
    });
    let slices = context.slices.prune::<K>(key, |slice| {
        owner.is_some_and(|owner| is_controlled_by(slice, owner))
            && is_wanted(service_of(&slice.name_any()))
    });
    let (services, slices) = tokio::join!(services, slices);
    services.and(slices)
}

/// The name of the Service that a slice was published for.
pub(super) fn service_of(slice: &str) -> &str {
    slice.split_once('.').map_or(slice, |(service, _)| service)
}

pub(super) fn ready_endpoint(address: IpAddr) -> Endpoint {
    let conditions = EndpointConditions { ready: Some(true), ..EndpointConditions::default() };
    Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(conditions),
        ..Endpoint::default()
    }
}

/// Tries all slices, and returns the first failure.
async fn apply_slices(
    context: &Context,
    owner: &impl Kind,
    slices: &BTreeMap<String, EndpointSlice>,
) -> Result<(), Cause> {
    let mut writes = Vec::new();
    for (name, desired) in slices {
        let edit = |slice: &mut EndpointSlice| {
            slice.labels_mut().extend(desired.labels().clone());
            *slice = EndpointSlice { metadata: slice.metadata.clone(), ..desired.clone() };
        };
        writes.push(Box::pin(context.slices.apply(owner, name, edit)));
    }
    let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(SLICE_WRITES).collect().await;
    outcomes.into_iter().try_for_each(|applied| applied.map(drop))
}

fn is_taken(service: &Result<(), Cause>) -> bool {
    service.as_ref().is_err_and(|cause| cause.reason == Reason::NameTaken)
}

fn set_annotation(service: &mut Service, key: &str, value: Option<String>) {
    match value {
        Some(value) => service.annotations_mut().insert(key.into(), value),
        None => service.annotations_mut().remove(key),
    };
}

fn comma_list(networks: &[Cidr]) -> String {
    networks.iter().map(|cidr| cidr.0.as_str()).collect::<Vec<_>>().join(",")
}

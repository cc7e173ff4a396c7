//! What the proxy routes to: a selectorless Service and its EndpointSlices.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::World;
use crate::api::Hostname;
use crate::api::proxy::Cidr;
use crate::kube::apply::{self as owned, NAME_TAKEN};
use crate::kube::cache::Kind;
use crate::kube::conditions::Fault;
use crate::routes::services::{ALLOW_FROM, PORT_MAPPING};

pub(super) const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// All that is published for one resource, under its name.
pub(super) struct Publication<'a> {
    pub(super) ports: Vec<Port<'a>>,
    pub(super) allow_from: Option<&'a [Cidr]>,
    pub(super) groups: Vec<Group>,
}

pub(super) struct Port<'a> {
    pub(super) name: String,
    pub(super) number: u16,
    pub(super) hostnames: &'a [Hostname],
}

/// Endpoints with the same ports.
pub(super) struct Group {
    /// Unique in a publication, and a DNS label.
    pub(super) name: String,
    /// From the name of the Service's port to the endpoints' port.
    pub(super) ports: Vec<(String, u16)>,
    pub(super) endpoints: Vec<Endpoint>,
}

impl Publication<'_> {
    /// No slice changes until `record` has put the addresses into the owner's status.
    ///
    /// While a cluster can't be read, its addresses are taken from there. A status that lagged
    /// behind the slices would withdraw live addresses and bring back dead ones.
    pub(super) async fn write(
        &self,
        world: &World,
        owner: &impl Kind,
        record: impl Future<Output = Result<(), Fault>>,
    ) -> Result<(), Fault> {
        let name = owner.name_any();
        let key = &world.settings.expose_annotation_key;
        let service = world.services.put(owner, &name, |service| self.shape(service, key)).await;
        // A slice joins any Service of its name, so none may stay beside another's Service.
        let taken = service.as_ref().is_err_and(|fault| fault.reason == NAME_TAKEN);
        let wanted =
            if taken { BTreeMap::new() } else { record.await.map(|()| self.slices(&name))? };

        let mut outcome = service.map(drop);
        if outcome.is_ok() {
            for (slice_name, slice) in &wanted {
                let written = world.slices.put(owner, slice_name, |present| {
                    present.labels_mut().extend(slice.labels().clone());
                    *present =
                        EndpointSlice { metadata: present.metadata.clone(), ..slice.clone() };
                });
                outcome = outcome.and(written.await.map(drop));
            }
        }
        for slice in
            world.slices.starting_with(&owner.namespace().unwrap_or_default(), &format!("{name}."))
        {
            if owned::controller(&*slice) == Some(owned::uid(owner))
                && !wanted.contains_key(&slice.name_any())
            {
                outcome = outcome.and(world.slices.delete(&slice).await);
            }
        }
        outcome
    }

    fn shape(&self, service: &mut Service, expose_key: &str) {
        let named = self.ports.iter().filter_map(|port| match port.hostnames {
            [] => None,
            [only] => Some((port.name.clone(), json!(only))),
            several => Some((port.name.clone(), json!(several))),
        });
        let mapping: serde_json::Map<_, _> = named.collect();
        let ways = if mapping.is_empty() { "Tunneling" } else { "SNI,Tunneling" };
        for (key, value) in [
            (expose_key, Some(ways.into())),
            (PORT_MAPPING, (!mapping.is_empty()).then(|| Value::Object(mapping).to_string())),
            (
                ALLOW_FROM,
                self.allow_from.map(|networks| {
                    networks.iter().map(|cidr| &*cidr.0).collect::<Vec<_>>().join(",")
                }),
            ),
        ] {
            match value {
                Some(value) => service.annotations_mut().insert(key.into(), value),
                None => service.annotations_mut().remove(key),
            };
        }

        let spec = service.spec.get_or_insert_default();
        spec.type_ = Some("ClusterIP".into());
        spec.ip_family_policy = Some("PreferDualStack".into());
        spec.selector = None;
        // Each default is spelled out, or the stored Service would never equal the wanted one.
        let ports = self.ports.iter().map(|port| ServicePort {
            name: Some(port.name.clone()),
            port: port.number.into(),
            protocol: Some("TCP".into()),
            target_port: Some(IntOrString::Int(port.number.into())),
            ..ServicePort::default()
        });
        spec.ports = Some(ports.collect());
    }

    /// One slice for each group and address family. No Service has a dot in its name, so those of
    /// different Services never collide.
    fn slices(&self, service: &str) -> BTreeMap<String, EndpointSlice> {
        let mut slices = BTreeMap::new();
        for group in &self.groups {
            for endpoint in &group.endpoints {
                let family = if endpoint.addresses.iter().any(|ip| ip.contains(':')) {
                    "IPv6"
                } else {
                    "IPv4"
                };
                let name = format!("{service}.{}.{}", group.name, family.to_lowercase());
                let slice =
                    slices.entry(name).or_insert_with(|| group.empty_slice(service, family));
                slice.endpoints.push(endpoint.clone());
            }
        }
        slices
    }
}

impl Group {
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
        slice.labels_mut().insert(SERVICE_NAME.into(), service.into());
        slice
            .labels_mut()
            .insert("endpointslice.kubernetes.io/managed-by".into(), "seedgate.io".into());
        slice
    }
}

pub(super) fn ready_endpoint(address: IpAddr) -> Endpoint {
    let conditions = EndpointConditions { ready: Some(true), ..EndpointConditions::default() };
    Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(conditions),
        ..Endpoint::default()
    }
}

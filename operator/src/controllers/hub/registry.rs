//! One pass over a hub's Secret: its certificate, and the clusters that it admits.
//!
//! A hub's ports and certificates depend on all of its clusters at once. The pass reads those from
//! the caches, so its only write is that Secret.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use seedgate_tunnel::files::{CERTIFICATE, KEY};

use super::certificate::Certificate;
use super::secret::{HubSecret, Registration, by_id};
use super::signer::Signer;
use super::{agent_secret, choice, kept_secret};
use crate::api::proxy::Proxy;
use crate::api::{HubSpec, Reason, RemoteCluster};
use crate::controllers::context::{Context, is_live, live_oldest_first};
use crate::kube::conditions::{Cause, ConditionStatus};
use crate::kube::object::Key;
use crate::kube::owned::uid;
use crate::kube::secret::text;
use crate::manifests::hub::secret_key;
use crate::manifests::join_record::JoinRecord;

/// What a hub's Secret holds.
pub(super) struct Registered {
    /// A cluster of which the pass has learned nothing is left out.
    pub(super) clusters: HashMap<Key, Decision>,
    /// It is `None` before the first pass.
    pub(super) certificates: Option<ConditionStatus>,
}

/// Whether a hub admits the RemoteCluster with the UID `id`.
#[derive(PartialEq)]
pub(super) struct Decision {
    pub(super) id: String,
    pub(super) entry: Result<Arc<Entry>, Cause>,
}

/// A cluster that a hub admits.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Entry {
    pub(super) id: String,
    pub(super) port: u16,
    /// The port of each named service for which there is room.
    pub(super) services: BTreeMap<String, u16>,
    /// The agents' newest certificate, and the CAs that they are to trust, in PEM.
    pub(super) certificate: String,
    pub(super) trusted_cas: Arc<str>,
    pub(super) expires: Option<Timestamp>,
}

/// The part of a RemoteCluster that a pass depends on.
pub(crate) fn cluster_inputs(cluster: &RemoteCluster) -> impl PartialEq {
    let last_proxy = cluster.tunnel_status().map(|last| &last.proxy);
    (uid(cluster), is_live(cluster), &cluster.spec.tunnel, last_proxy)
}

/// The part of the agents' Secret that a pass depends on.
pub(crate) fn secret_inputs(secret: &Secret) -> impl PartialEq {
    let subject = Certificate::from_pem(&text(secret, CERTIFICATE)).map(|it| it.cluster_subject());
    let proxy = JoinRecord::read(secret).map(|record| record.proxy);
    (&secret.metadata.owner_references, text(secret, KEY), subject, proxy)
}

/// What the Secret of `proxy` holds before any pass.
pub(super) fn stored(context: &Context, proxy: &Key) -> Registered {
    let content = stored_content(context, proxy);
    let clusters = decisions(&clusters_of(context, proxy), &content, BTreeMap::new());
    Registered { clusters, certificates: None }
}

/// Returns what the Secret holds afterwards, and whether it could be written. It fails if a cache
/// was behind, since nothing can be built on an outdated view.
pub(super) async fn update(
    context: &Context,
    proxy: &Proxy,
    spec: &HubSpec,
    signer: &Result<Signer, Cause>,
) -> Result<(Registered, Result<(), Cause>), Cause> {
    stop_if_stale(signer)?;
    let key = Key::of(proxy);
    let clusters = clusters_of(context, &key);
    let registrations: Vec<_> =
        clusters.iter().filter_map(|cluster| registration(context, &key, cluster)).collect();
    let lifetime = spec.certificates.lifetime();
    let mut hub_names = vec![spec.hostname.clone()];
    hub_names.extend_from_slice(&spec.certificates.additional_sans);

    let mut content = HubSecret::default();
    let mut certificates = None;
    let mut refusals = BTreeMap::new();
    let edit = |secret: &mut Secret| {
        content = HubSecret::read(secret);
        content.registry.hubs = spec.replicas;
        let signing = content.signing(signer.as_ref(), lifetime, Timestamp::now());
        certificates = Some(match content.renew(&hub_names, signing) {
            Ok(()) => content.validity(signing),
            Err(cause) => ConditionStatus::False(cause),
        });
        refusals = content.register(&registrations, signing);
        content.write(secret);
    };
    let written = kept_secret::apply(context, &key, &secret_key(&key), edit).await.map(drop);
    stop_if_stale(&written)?;

    if let Err(cause) = &written {
        // The hub goes by what is stored. Only the clusters without a tunnel are told of the cause.
        content = stored_content(context, &key);
        let waiting = clusters.iter().filter(|cluster| cluster.tunnel_status().is_none());
        refusals = waiting.map(|cluster| (uid(&**cluster).into(), cause.clone())).collect();
        certificates = Some(ConditionStatus::False(cause.clone()));
    }
    Ok((Registered { clusters: decisions(&clusters, &content, refusals), certificates }, written))
}

fn stored_content(context: &Context, proxy: &Key) -> HubSecret {
    context.secrets.at(&secret_key(proxy)).as_deref().map(HubSecret::read).unwrap_or_default()
}

/// The clusters that the hub of `proxy` is to serve, oldest first.
fn clusters_of(context: &Context, proxy: &Key) -> Vec<Arc<RemoteCluster>> {
    let proxies = choice::proxies_with_hub(context);
    let mut clusters = context.clusters.list();
    clusters.retain(|cluster| {
        cluster.spec.tunnel.is_some()
            && choice::of(context, cluster, &proxies).is_ok_and(|it| Key::of(&**it) == *proxy)
    });
    live_oldest_first(clusters)
}

/// It is `None` while the cluster's agents have no key, so deleting their Secret revokes the old one.
fn registration(context: &Context, proxy: &Key, cluster: &RemoteCluster) -> Option<Registration> {
    let (key, subject) = agent_secret::identity(context, cluster)?;
    let last = cluster.tunnel_status().filter(|last| last.proxy == proxy.as_str());
    let last_port = |name: &str| last?.services.iter().find(|service| service.name == name)?.port;
    let services = cluster.named_services().iter();
    Some(Registration {
        id: uid(cluster).into(),
        name: Key::of(cluster).to_string(),
        key,
        subject,
        port: last.map(|last| last.port),
        services: services
            .map(|service| (service.name.clone(), last_port(&service.name)))
            .collect(),
    })
}

fn decisions(
    clusters: &[Arc<RemoteCluster>],
    content: &HubSecret,
    mut refusals: BTreeMap<String, Cause>,
) -> HashMap<Key, Decision> {
    let admitted = by_id(&content.registry.clusters);
    let mut service_ports = content.service_ports();
    let trusted_cas: Arc<str> = content.trusted_cas_pem().into();
    let mut decisions = HashMap::new();
    for cluster in clusters {
        let id = uid(&**cluster);
        let entry = if let Some(admitted) = admitted.get(id) {
            Ok(Arc::new(Entry {
                id: id.into(),
                port: admitted.port,
                services: service_ports.remove(id).unwrap_or_default(),
                certificate: admitted.certificate.clone(),
                trusted_cas: Arc::clone(&trusted_cas),
                expires: Certificate::from_pem(&admitted.certificate).map(|it| it.expires()),
            }))
        } else if let Some(cause) = refusals.remove(id) {
            Err(cause)
        } else {
            continue;
        };
        decisions.insert(Key::of(&**cluster), Decision { id: id.into(), entry });
    }
    decisions
}

fn stop_if_stale<T>(result: &Result<T, Cause>) -> Result<(), Cause> {
    match result {
        Err(cause) if cause.reason == Reason::Stale => Err(cause.clone()),
        _ => Ok(()),
    }
}

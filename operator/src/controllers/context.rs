//! What the controllers for remote clusters share: their settings, caches and probes.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Client, ResourceExt};
use seedgate_core::config::AllowList;
use tokio::sync::Notify;

use super::access::{AddressFilter, ProbeResult, Prober};
use super::monitor::Monitors;
use crate::api::proxy::Proxy;
use crate::api::{GlobalService, KubeconfigRef, RemoteCluster};
use crate::kube::cache::{Cache, Kind};
use crate::kube::object::Key;
use crate::kube::owned::{OWNED_LABEL, uid};
use crate::manifests;

/// The operator's settings for remote clusters.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Networks that no kubeconfig and no member may point into: the seed's own.
    pub denied: AllowList,
    /// How often each cluster is probed, and each name resolved again.
    pub probe_interval: Duration,
    /// The annotation by which the proxy picks up the published Services.
    pub expose_annotation_key: String,
    /// The image of a Proxy that names none, which is then the agents' too.
    pub default_image: String,
}

pub(super) struct Context {
    pub(super) client: Client,
    pub(super) settings: Settings,
    pub(super) address_filter: AddressFilter,
    /// Every cache and every monitor notifies it.
    pub(super) changed: Arc<Notify>,
    pub(super) proxies: Cache<Proxy>,
    pub(super) clusters: Cache<RemoteCluster>,
    pub(super) global_services: Cache<GlobalService>,
    pub(super) services: Cache<Service>,
    pub(super) slices: Cache<EndpointSlice>,
    pub(super) secrets: Cache<Secret>,
    /// The ConfigMaps in which the hubs' pods report their tunnels.
    pub(super) hub_reports: Cache<ConfigMap>,
    /// The slices that Kubernetes keeps for the hubs' own Services.
    pub(super) hub_slices: Cache<EndpointSlice>,
    /// By the RemoteCluster's UID and its kubeconfig.
    pub(super) probes: Monitors<(String, KubeconfigRef), ProbeResult>,
}

impl Context {
    /// Starts the watches.
    pub(super) fn new(client: Client, settings: Settings) -> Self {
        let changed = Arc::new(Notify::new());
        Self {
            address_filter: AddressFilter::new(settings.denied.clone()),
            proxies: Cache::all(&client, &changed).recording_changes(),
            clusters: Cache::all(&client, &changed).recording_changes(),
            global_services: Cache::all(&client, &changed).recording_changes(),
            services: Cache::labelled(&client, OWNED_LABEL, &changed).recording_changes(),
            slices: Cache::labelled(&client, OWNED_LABEL, &changed).recording_changes(),
            secrets: Cache::labelled(&client, OWNED_LABEL, &changed).recording_changes(),
            hub_reports: Cache::labelled(&client, OWNED_LABEL, &changed).recording_changes(),
            hub_slices: Cache::labelled(&client, manifests::hub::SERVICE_LABEL, &changed)
                .recording_changes(),
            probes: Monitors::new(&changed),
            client,
            settings,
            changed,
        }
    }

    pub(super) fn is_synced(&self) -> bool {
        self.proxies.is_synced()
            && self.clusters.is_synced()
            && self.global_services.is_synced()
            && self.services.is_synced()
            && self.slices.is_synced()
            && self.secrets.is_synced()
            && self.hub_reports.is_synced()
            && self.hub_slices.is_synced()
    }

    /// The latest probe of `cluster`, if it has a kubeconfig and the first probe has ended.
    pub(super) fn peek_probe(&self, cluster: &RemoteCluster) -> Option<ProbeResult> {
        let kubeconfig = cluster.spec.kubeconfig_secret_ref.clone()?;
        self.probes.peek(&Key::of(cluster), &(uid(cluster).into(), kubeconfig))
    }

    /// The same for the cluster's own pass, which starts the probes and keeps them going.
    pub(super) fn latest_probe(&self, cluster: &RemoteCluster) -> Option<ProbeResult> {
        let kubeconfig = cluster.spec.kubeconfig_secret_ref.as_ref()?;
        self.probes.latest(
            &Key::of(cluster),
            (uid(cluster).into(), kubeconfig.clone()),
            |results| {
                let prober = Prober {
                    client: self.client.clone(),
                    address_filter: self.address_filter.clone(),
                    interval: self.settings.probe_interval,
                    namespace: cluster.namespace().unwrap_or_default(),
                    kubeconfig: kubeconfig.clone(),
                };
                prober.run(results)
            },
        )
    }
}

/// A resource that is being deleted is left alone, with its objects, since the deletion may orphan
/// them.
pub(super) fn is_live(resource: &impl Kind) -> bool {
    resource.meta().deletion_timestamp.is_none()
}

/// The resources that are not being deleted. Those of the same second go by namespace and name.
pub(super) fn live_oldest_first<K: Kind>(mut resources: Vec<Arc<K>>) -> Vec<Arc<K>> {
    resources.retain(|resource| is_live(&**resource));
    resources.sort_by_cached_key(|it| (it.creation_timestamp(), it.namespace(), it.name_any()));
    resources
}

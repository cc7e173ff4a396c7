//! Everything that a pass reads, and the pass itself.
//!
//! One pass looks at all resources and writes what differs. A hub's ports and certificates depend
//! on all of its clusters at once, so reconciling them one by one would only add races.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Client, ResourceExt};
use tokio::sync::Notify;

use super::guard::Guard;
use super::member::Offer;
use super::observer::Observers;
use super::probe::{Access, Prober, Sighting};
use super::{Settings, global_service as global, hub, remote_cluster as cluster};
use crate::api::proxy::Proxy;
use crate::api::{GlobalService, KubeconfigRef, RemoteCluster, ServiceRef};
use crate::kube::apply::{LABEL, NAME_TAKEN, STALE, uid};
use crate::kube::cache::{Cache, Kind};
use crate::kube::conditions::Fault;
use crate::manifests::hub::SERVICE_LABEL;

/// Changes that arrive within this time share a pass.
const COALESCE: Duration = Duration::from_millis(50);
/// The longest rest. Nothing tells of a name that has become free, or of a certificate that is due.
const RESYNC: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// The most resources whose writes are under way at once.
const CONCURRENCY: usize = 16;

pub(super) struct World {
    pub(super) client: Client,
    pub(super) settings: Settings,
    pub(super) guard: Guard,
    pub(super) proxies: Cache<Proxy>,
    pub(super) clusters: Cache<RemoteCluster>,
    pub(super) globals: Cache<GlobalService>,
    pub(super) services: Cache<Service>,
    pub(super) slices: Cache<EndpointSlice>,
    pub(super) secrets: Cache<Secret>,
    pub(super) reports: Cache<ConfigMap>,
    /// The slices that Kubernetes keeps for the hubs' own Services.
    pub(super) hub_pods: Cache<EndpointSlice>,
    /// Users' CA Secrets, by namespace and name.
    pub(super) authorities: Observers<(String, String), hub::authority::Found>,
    pub(super) members: Observers<(Access, ServiceRef), Offer>,
    probes: Observers<(String, KubeconfigRef), Sighting>,
    changed: Arc<Notify>,
}

impl World {
    pub(super) fn watch(client: Client, settings: Settings) -> Self {
        let changed = Arc::new(Notify::new());
        Self {
            guard: Guard::new(settings.denied.clone()),
            proxies: Cache::all(&client, &changed),
            clusters: Cache::all(&client, &changed),
            globals: Cache::all(&client, &changed),
            services: Cache::labelled(&client, LABEL, &changed),
            slices: Cache::labelled(&client, LABEL, &changed),
            secrets: Cache::labelled(&client, LABEL, &changed),
            reports: Cache::labelled(&client, LABEL, &changed),
            hub_pods: Cache::labelled(&client, SERVICE_LABEL, &changed),
            authorities: Observers::new(&changed),
            members: Observers::new(&changed),
            probes: Observers::new(&changed),
            client,
            settings,
            changed,
        }
    }

    pub(super) async fn run(&self) -> ! {
        while !self.is_synced() {
            self.changed.notified().await;
        }
        tracing::info!("following remote clusters");
        let mut known = HashSet::new();
        loop {
            let mut faults = self.pass().await;
            faults.retain(|(_, fault)| fault.reason != NAME_TAKEN);
            let rest = if faults.is_empty() { RESYNC } else { RETRY };
            let rest = hub::patience(&self.proxies.list()).fold(rest, Duration::min);

            let faults = faults.into_iter().filter(|(_, fault)| fault.reason != STALE);
            let faults: HashSet<_> =
                faults.map(|(subject, fault)| (subject, fault.message)).collect();
            for (subject, message) in faults.difference(&known) {
                tracing::warn!(subject, "{message}");
            }
            known = faults;
            tokio::time::sleep(COALESCE).await;
            _ = tokio::time::timeout(rest, self.changed.notified()).await;
        }
    }

    /// What the probes of `cluster` have found, if it has a kubeconfig and they have run.
    pub(super) fn sighting(&self, cluster: &RemoteCluster) -> Option<Sighting> {
        let secret = cluster.spec.kubeconfig_secret_ref.as_ref()?;
        self.probes.ask((uid(cluster).into(), secret.clone()), |reporter| {
            let prober = Prober {
                client: self.client.clone(),
                guard: self.guard.clone(),
                interval: self.settings.probe_interval,
                namespace: cluster.namespace().unwrap_or_default(),
                secret: secret.clone(),
            };
            prober.run(reporter)
        })
    }

    /// On a partial view, a pass would delete what it can't see an owner for.
    fn is_synced(&self) -> bool {
        self.proxies.is_synced()
            && self.clusters.is_synced()
            && self.globals.is_synced()
            && self.services.is_synced()
            && self.slices.is_synced()
            && self.secrets.is_synced()
            && self.reports.is_synced()
            && self.hub_pods.is_synced()
    }

    /// Returns the writes that failed, each with the resource that it was for.
    async fn pass(&self) -> Vec<(String, Fault)> {
        let (proxies, clusters, globals) =
            (self.proxies.list(), self.clusters.list(), self.globals.list());
        self.guard.set_proxies(&proxies);
        let swept = self.sweep(&proxies, &clusters, &globals).await;
        let mut faults = Vec::from_iter(swept.err().map(|fault| ("clean-up".into(), fault)));
        let (proxies, clusters, globals) = (living(proxies), living(clusters), living(globals));

        let (tunnels, hub_faults) = hub::reconcile(self, &proxies, &clusters).await;
        faults.extend(hub_faults);
        let writes = clusters.iter().map(|cluster| cluster::reconcile(self, cluster, &tunnels));
        let outcomes = concurrently(writes.collect()).await;
        faults.extend(blame(&clusters, outcomes));
        let writes = globals.iter().map(|global| global::reconcile(self, global, &clusters));
        let outcomes = concurrently(writes.collect()).await;
        faults.extend(blame(&globals, outcomes));

        self.authorities.retire();
        self.members.retire();
        self.probes.retire();
        faults
    }

    /// A resource that is being deleted keeps its objects: the deletion may be one that orphans.
    async fn sweep(
        &self,
        proxies: &[Arc<Proxy>],
        clusters: &[Arc<RemoteCluster>],
        globals: &[Arc<GlobalService>],
    ) -> Result<(), Fault> {
        let published = clusters.iter().map(|cluster| uid(&**cluster));
        let published = published.chain(globals.iter().map(|global| uid(&**global))).collect();
        // A Proxy keeps its Secrets without a hub, so that agents can come back to the next.
        let tunnelled = clusters.iter().filter(|cluster| cluster.spec.tunnel.is_some());
        let keyed = tunnelled
            .map(|cluster| uid(&**cluster))
            .chain(proxies.iter().map(|proxy| uid(&**proxy)))
            .collect();
        let hubs = proxies
            .iter()
            .filter(|proxy| proxy.spec.hub.is_some())
            .map(|proxy| uid(&**proxy))
            .collect();

        let outcome = self.services.sweep(&published).await;
        let outcome = outcome.and(self.slices.sweep(&published).await);
        let outcome = outcome.and(self.secrets.sweep(&keyed).await);
        outcome.and(self.reports.sweep(&hubs).await)
    }
}

pub(super) async fn concurrently<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    // Unordered, so that one slow write holds up no other.
    let numbered: Vec<_> =
        work.into_iter().enumerate().map(|(at, work)| async move { (at, work.await) }).collect();
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect().await;
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, output)| output).collect()
}

/// `namespace/name`.
pub(super) fn full_name(resource: &impl Kind) -> String {
    format!("{}/{}", resource.namespace().unwrap_or_default(), resource.name_any())
}

/// Those that are not being deleted, oldest first.
fn living<K: Kind>(mut resources: Vec<Arc<K>>) -> Vec<Arc<K>> {
    resources.retain(|resource| resource.meta().deletion_timestamp.is_none());
    resources.sort_by_key(|resource| resource.creation_timestamp());
    resources
}

fn blame<K: Kind>(resources: &[Arc<K>], outcomes: Vec<Result<(), Fault>>) -> Vec<(String, Fault)> {
    let failed = resources
        .iter()
        .zip(outcomes)
        .filter_map(|(resource, outcome)| Some((resource, outcome.err()?)));
    failed.map(|(resource, fault)| (full_name(&**resource), fault)).collect()
}

//! Turns each change into passes for the resources that depend on it.

use std::collections::BTreeSet;
use std::convert::Infallible;

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};

use crate::api::proxy::Proxy;
use crate::api::{GlobalService, RemoteCluster};
use crate::controllers::context::{Context, is_live};
use crate::controllers::controller::Controller;
use crate::controllers::global_service::Members;
use crate::controllers::hub::{self, Hubs};
use crate::controllers::publish;
use crate::kube::cache::{Change, Kind};
use crate::kube::object::Key;
use crate::kube::owned::{controller_key, uid};
use crate::manifests::hub::SecretOwner;

pub(super) struct Dispatcher<'a> {
    pub(super) context: &'a Context,
    pub(super) hubs: &'a Hubs,
    pub(super) members: &'a Members,
    /// These two go by the Proxy.
    pub(super) registries: Controller,
    pub(super) hub_statuses: Controller,
    pub(super) clusters: Controller,
    pub(super) global_services: Controller,
}

/// What one round of changes has left out of date, beyond single resources.
#[derive(Default)]
struct Stale {
    /// Some hub may have other clusters now.
    registries: bool,
    /// Any cluster may have another hub now.
    tunnels: bool,
    /// The namespaces in which a hub's pods, or their reports, have changed.
    hub_pods: BTreeSet<String>,
    /// The namespaces in which a possible member of a GlobalService has changed.
    members: BTreeSet<String>,
}

impl Dispatcher<'_> {
    pub(super) async fn run(&self) -> Infallible {
        loop {
            let mut stale = Stale::default();
            self.on_resources(&mut stale);
            self.on_objects(&mut stale);
            self.on_background_results(&mut stale);
            self.push_all(stale);
            self.context.changed.notified().await;
        }
    }

    fn on_resources(&self, stale: &mut Stale) {
        let proxies = self.context.proxies.take_changes();
        if !proxies.is_empty() {
            let mut running = self.context.proxies.list();
            running.retain(|proxy| !proxy.spec.template);
            self.context.address_filter.set_proxies(&running);
        }
        for change in proxies {
            let has_hub = change.versions().any(|proxy| proxy.spec.hub.is_some());
            if has_hub && alters_spec(&change) {
                stale.tunnels = true;
                self.registries.push(change.key.clone());
            }
            self.hub_statuses.push(change.key);
        }

        for change in self.context.clusters.take_changes() {
            let has_tunnel = change.versions().any(|cluster| cluster.spec.tunnel.is_some());
            stale.registries |= has_tunnel && change.alters(hub::cluster_inputs);
            if alters_spec(&change) || change.alters(ResourceExt::labels) {
                stale.members.insert(namespace(&change.key));
            }
            self.clusters.push(change.key);
        }

        for change in self.context.global_services.take_changes() {
            self.global_services.push(change.key);
        }
    }

    fn on_objects(&self, stale: &mut Stale) {
        for change in self.context.services.take_changes() {
            self.on_published(&change);
        }
        for change in self.context.slices.take_changes() {
            self.on_published(&change);
        }
        for change in self.context.secrets.take_changes() {
            self.on_secret(&change, stale);
        }
        for change in self.context.hub_reports.take_changes() {
            stale.hub_pods.insert(namespace(&change.key));
            for proxy in change.versions().filter_map(controller_key::<Proxy>) {
                self.hub_statuses.push(proxy);
            }
        }
        for change in self.context.hub_slices.take_changes() {
            stale.hub_pods.insert(namespace(&change.key));
        }
    }

    /// The owner of a Service or a slice has to look, and so has a resource that wants its name.
    fn on_published<K: Resource>(&self, change: &Change<K>) {
        let (namespace, name) = change.key.parts();
        let namesake = Key::new(namespace, publish::service_of(name));
        self.clusters.push(namesake.clone());
        self.global_services.push(namesake);
        for object in change.versions() {
            if let Some(owner) = controller_key::<RemoteCluster>(object) {
                self.clusters.push(owner);
            }
            if let Some(owner) = controller_key::<GlobalService>(object) {
                self.global_services.push(owner);
            }
        }
    }

    fn on_secret(&self, change: &Change<Secret>, stale: &mut Stale) {
        match SecretOwner::of(&change.key) {
            Some(SecretOwner::Cluster(cluster)) => {
                stale.registries |= change.alters(hub::secret_inputs);
                self.clusters.push(cluster);
            }
            Some(SecretOwner::Proxy(proxy)) => {
                // Clusters wait for a deleted Proxy for as long as one of its Secrets exists.
                stale.tunnels |= change.before.is_none() || change.after.is_none();
                self.registries.push(proxy);
            }
            None => {}
        }
    }

    fn on_background_results(&self, stale: &mut Stale) {
        for cluster in
            self.context.probes.take_changes().into_iter().chain(self.hubs.changed_tunnels.take())
        {
            stale.members.insert(namespace(&cluster));
            self.clusters.push(cluster);
        }
        for proxy in self.hubs.changed_conditions.take() {
            self.hub_statuses.push(proxy);
        }
        for proxy in self.hubs.ca_secrets.take_changes() {
            self.registries.push(proxy);
        }
        for service in self.members.take_changes() {
            self.global_services.push(service);
        }
    }

    fn push_all(&self, mut stale: Stale) {
        if stale.tunnels {
            for cluster in self.context.clusters.list() {
                if cluster.spec.tunnel.is_some() {
                    stale.members.extend(cluster.namespace());
                    self.clusters.push(Key::of(&*cluster));
                }
            }
        }
        for proxy in hub::proxies_with_hub(self.context) {
            self.hubs.load(self.context, &proxy);
            if stale.registries || stale.tunnels {
                self.registries.push(Key::of(&*proxy));
            }
            if stale.hub_pods.contains(proxy.namespace_or_default()) {
                self.hubs.update_pods(self.context, &proxy);
                self.hub_statuses.push(Key::of(&*proxy));
            }
        }
        for namespace in stale.members {
            for service in self.context.global_services.starting_with(&namespace, "") {
                self.global_services.push(Key::of(&*service));
            }
        }
    }
}

/// Whether a resource has come or gone, or has another spec.
fn alters_spec<K: Kind>(change: &Change<K>) -> bool {
    change.alters(|resource| (uid(resource), resource.meta().generation, is_live(resource)))
}

fn namespace(key: &Key) -> String {
    key.parts().0.into()
}

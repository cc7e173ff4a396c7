//! Publishes each RemoteCluster as a ClusterProfile, whose access provider leads through a Proxy.
//!
//! The watches of both kinds keep only names, and each pass reads its objects from the API server.
//! So the profiles of other managers cost no memory, and one that can't be parsed fails only the
//! pass for its own name.

mod access_provider;
mod profile;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use tokio::sync::Notify;

use super::access::ServerIdentity;
use super::context::is_live;
use super::controller::{Controller, Outcome};
use crate::api::RemoteCluster;
use crate::api::proxy::Proxy;
use crate::kube::apply::Writer;
use crate::kube::cache::Cache;
use crate::kube::conditions::Cause;
use crate::kube::event;
use crate::kube::object::Key;
use crate::kube::watch::{Query, Update, follow};
use crate::routes::digest::short_digest;
use access_provider::Listeners;

/// How often a kubeconfig is read again for its CA. A second watch of each Secret would hold a
/// further connection for each cluster.
const REREAD_KUBECONFIG: Duration = Duration::from_secs(60);

/// Keeps a ClusterProfile for each RemoteCluster until it is dropped. Only the leader may.
///
/// `expose_annotation_key` is the annotation by which the clusters' Services are exposed.
pub async fn run(client: Client, expose_annotation_key: &str) {
    let changed = Arc::default();
    let proxies = Cache::<Proxy>::all(&client, &changed);
    // Without the Proxies, a pass would withdraw its access provider.
    while !proxies.is_synced() {
        changed.notified().await;
    }
    let current_listeners = || Listeners::of_all(proxies.list(), expose_annotation_key);
    let profiles = Profiles {
        client,
        controller: Controller::new("cluster_profile"),
        listeners: Mutex::new(current_listeners()),
        clusters: Mutex::default(),
        kind_is_served: AtomicBool::new(false),
    };
    let follow_proxies = async {
        loop {
            changed.notified().await;
            profiles.set_listeners(current_listeners());
        }
    };
    tokio::select! {
        () = follow_proxies => {}
        never = profiles.follow_clusters() => match never {},
        never = profiles.follow_profiles() => match never {},
        never = profiles.controller.run(|key| profiles.pass(key)) => match never {},
    }
}

struct Profiles {
    client: Client,
    /// A RemoteCluster and its profile have the same key.
    controller: Controller,
    listeners: Mutex<Vec<Listeners>>,
    clusters: Mutex<BTreeSet<Key>>,
    /// Whether the profiles have been listed, and their definition has not been deleted since.
    kind_is_served: AtomicBool,
}

/// All that the watches read of an object.
#[derive(Deserialize)]
struct Watched {
    metadata: WatchedMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WatchedMetadata {
    namespace: String,
    name: String,
    owner_references: Vec<OwnerReference>,
}

impl Watched {
    fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.name)
    }
}

impl Profiles {
    async fn follow_clusters(&self) -> Infallible {
        let apply = |update| match update {
            Update::Listed(keys, _) => {
                // Some of the earlier ones may have been deleted while the watch was down.
                self.push_clusters();
                *self.clusters.lock().unwrap() = BTreeSet::from_iter(keys);
                self.push_clusters();
            }
            Update::Changed(key, Some(_), _) => {
                self.clusters.lock().unwrap().insert(key.clone());
                self.controller.push(key);
            }
            Update::Changed(key, None, _) => {
                self.clusters.lock().unwrap().remove(&key);
                self.controller.push(key);
            }
            _ => {}
        };
        let query = Query::all(&ApiResource::erase::<RemoteCluster>(&()));
        follow(&self.client, query, &Notify::new(), |it: Watched| Some(it.key()), apply).await
    }

    async fn follow_profiles(&self) -> Infallible {
        let key_if_owned = |watched: Watched| {
            let WatchedMetadata { name, owner_references, .. } = &watched.metadata;
            profile::is_owned(name, owner_references).then(|| watched.key())
        };
        let apply = |update| match update {
            Update::Listed(owned, _) => {
                if !self.kind_is_served.swap(true, Relaxed) {
                    tracing::info!("publishing ClusterProfiles");
                }
                self.push_clusters();
                for key in owned {
                    self.controller.push(key);
                }
            }
            Update::Changed(key, owned, _)
                if owned.is_some() || self.clusters.lock().unwrap().contains(&key) =>
            {
                self.controller.push(key);
            }
            Update::Failed(error) if error.code() == Some(404) => {
                self.kind_is_served.store(false, Relaxed);
            }
            _ => {}
        };
        let query = Query::all(&profile::kind());
        follow(&self.client, query, &Notify::new(), key_if_owned, apply).await
    }

    fn set_listeners(&self, current: Vec<Listeners>) {
        let mut listeners = self.listeners.lock().unwrap();
        if *listeners != current {
            *listeners = current;
            self.push_clusters();
        }
    }

    fn push_clusters(&self) {
        for key in &*self.clusters.lock().unwrap() {
            self.controller.push(key.clone());
        }
    }

    async fn pass(&self, key: Key) -> Outcome {
        if !self.kind_is_served.load(Relaxed) {
            return Ok(None);
        }
        let (namespace, name) = key.parts();
        let kind = profile::kind();
        let api = Api::namespaced_with(self.client.clone(), namespace, &kind);
        let writer = Writer::<DynamicObject>::new(api, &kind.kind, name);
        // The profile is read first. If a deletion has orphaned it, the next read then shows that.
        let stored = writer.read().await?;
        let cluster = Writer::<RemoteCluster>::namespaced(&self.client, namespace, name);
        let Some(cluster) = cluster.read().await? else {
            if let Some(stored) = stored.filter(|it| profile::is_owned(name, it.owner_references()))
            {
                let resource_version = stored.resource_version();
                writer.delete(Preconditions { uid: stored.uid(), resource_version }).await?;
                tracing::info!(kind = kind.kind, namespace, name, "deleted");
            }
            return Ok(None);
        };
        if !is_live(&*cluster) {
            return Ok(None);
        }

        let plan = match profile::plan(&cluster, stored) {
            Ok(plan) => plan,
            Err(taken) => {
                // The watch shows when the name has become free.
                self.report_taken(&cluster, &taken).await;
                return Ok(None);
            }
        };
        let identity = self.server_identity(&cluster).await?;
        let stored = writer.carry_out(plan).await?.object;
        let provider = {
            let listeners = self.listeners.lock().unwrap();
            access_provider::describe(&cluster, identity.as_ref(), &listeners, &stored)
        };
        let edited = profile::with_status(&stored, &cluster, provider);
        if edited != *stored {
            writer.update_status(edited).await?;
        }
        Ok(cluster.spec.kubeconfig_secret_ref.is_some().then_some(REREAD_KUBECONFIG))
    }

    /// `None` if the kubeconfig is missing or broken, which the RemoteCluster's status reports.
    async fn server_identity(
        &self,
        cluster: &RemoteCluster,
    ) -> Result<Option<ServerIdentity>, Cause> {
        let Some(reference) = &cluster.spec.kubeconfig_secret_ref else {
            return Ok(Some(access_provider::tunnelled_server(cluster)));
        };
        let namespace = cluster.namespace().unwrap_or_default();
        let secret = Writer::<Secret>::namespaced(&self.client, &namespace, &reference.name);
        Ok(secret.read().await?.and_then(|found| ServerIdentity::read(&found, reference).ok()))
    }

    async fn report_taken(&self, cluster: &RemoteCluster, cause: &Cause) {
        let key = Key::of(cluster);
        let reason = cause.reason.to_string();
        let digest = short_digest(&[&cluster.uid().unwrap_or_default(), &cause.message]);
        let event = event::warning(cluster.object_ref(&()), &reason, &cause.message, &digest);
        if let Err(error) = event::create(&self.client, key.parts().0, &event).await
            && !error.is_conflict()
        {
            tracing::warn!(cluster = key.as_str(), "cannot create an Event: {error}");
        }
    }
}

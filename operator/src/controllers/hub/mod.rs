//! The operator's side of the reverse tunnel.
//!
//! For each Proxy with a hub, it issues the certificates, gives each cluster its ports, and finds
//! out which of the hub's pods hold whose tunnel. The passes of the clusters read the result from
//! [`Hubs`].

pub(super) mod agent_secret;
mod ca;
mod certificate;
mod choice;
mod kept_secret;
mod pods;
mod registry;
mod renewal;
mod secret;
mod signer;
mod status;
mod tunnel;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::context::Context;
use super::monitor::{Changes, Monitors};
use crate::api::RemoteCluster;
use crate::api::proxy::Proxy;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::owned::uid;
use ca::CaSecrets;
pub(super) use choice::proxies_with_hub;
use pods::Pods;
use registry::Registered;
pub(super) use registry::{cluster_inputs, secret_inputs};
pub(super) use tunnel::Tunnel;

/// Certificates go by the calendar and timers don't, so a hub has a pass at least this often.
const LONGEST_RESYNC: Duration = Duration::from_secs(600);

/// What is known of all hubs.
pub(super) struct Hubs {
    /// By the Proxy.
    known: Mutex<HashMap<Key, Hub>>,
    pub(super) ca_secrets: CaSecrets,
    /// The RemoteClusters for which [`Self::tunnel`] has something new.
    pub(super) changed_tunnels: Changes,
    /// The Proxies whose conditions may be out of date.
    pub(super) changed_conditions: Changes,
}

#[derive(Clone)]
struct Hub {
    registered: Arc<Registered>,
    pods: Arc<Pods>,
}

impl Hubs {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            known: Mutex::default(),
            ca_secrets: Monitors::new(&context.changed),
            changed_tunnels: Changes::new(&context.changed),
            changed_conditions: Changes::new(&context.changed),
        }
    }

    /// The tunnel of `cluster`, or why it has none. It is `None` while its hub has yet to decide.
    pub(super) fn tunnel(
        &self,
        context: &Context,
        cluster: &RemoteCluster,
    ) -> Option<Result<Tunnel, Cause>> {
        let proxies = proxies_with_hub(context);
        let proxy = match choice::of(context, cluster, &proxies) {
            Ok(proxy) => proxy,
            Err(cause) => return Some(Err(cause)),
        };
        let hub = self.get(&Key::of(&**proxy))?;
        let decision = hub.registered.clusters.get(&Key::of(cluster))?;
        if decision.id != uid(cluster) {
            return None;
        }
        Some(decision.entry.clone().map(|entry| Tunnel::new(proxy, entry, &hub.pods)))
    }

    /// Goes by the stored Secret of a hub that has had no pass yet. It makes no request.
    pub(super) fn load(&self, context: &Context, proxy: &Proxy) {
        let key = Key::of(proxy);
        if self.get(&key).is_none() {
            let registered = Arc::new(registry::stored(context, &key));
            self.replace(&key, Hub { registered, pods: Arc::new(Pods::find(context, proxy)) });
        }
    }

    /// Brings the Secrets of the Proxy `key` up to date. Returns when to do so again.
    pub(super) async fn update_registry(
        &self,
        context: &Context,
        key: &Key,
    ) -> Result<Option<Duration>, Cause> {
        let proxies = proxies_with_hub(context);
        let proxy = proxies.iter().find(|proxy| Key::of(&***proxy) == *key);
        let Some((proxy, spec)) = proxy.and_then(|proxy| Some((proxy, proxy.spec.hub.as_ref()?)))
        else {
            self.ca_secrets.stop_unused(key);
            self.known.lock().unwrap().remove(key);
            return kept_secret::release_all(context, key).await.map(|()| None);
        };

        let signer = ca::signer(context, &self.ca_secrets, proxy, spec).await;
        self.ca_secrets.stop_unused(key);
        let Some(signer) = signer else { return Ok(None) };
        let (registered, written) = registry::update(context, proxy, spec, &signer).await?;
        let pods =
            self.get(key).map_or_else(|| Arc::new(Pods::find(context, proxy)), |hub| hub.pods);
        self.replace(key, Hub { registered: Arc::new(registered), pods });
        self.changed_conditions.add(key.clone());

        // A CA of the operator's may be left from before the Proxy named another.
        written.and(kept_secret::release_all(context, key).await)?;
        ca::retry_if_unwritten(signer)?;
        Ok(Some(LONGEST_RESYNC.min(spec.certificates.lifetime() / 16)))
    }

    /// Takes up a change of the hub's pods or their reports. It makes no request.
    pub(super) fn update_pods(&self, context: &Context, proxy: &Proxy) {
        let key = Key::of(proxy);
        if let Some(hub) = self.get(&key) {
            self.replace(&key, Hub { pods: Arc::new(Pods::find(context, proxy)), ..hub });
        }
    }

    /// Writes the conditions of the Proxy `key`, and the ConfigMap in which its hub reports.
    pub(super) async fn update_status(&self, context: &Context, key: &Key) -> Result<(), Cause> {
        let hub = self.get(key);
        let known =
            hub.as_ref().and_then(|hub| Some((&*hub.pods, hub.registered.certificates.as_ref()?)));
        status::update(context, key, known).await
    }

    fn get(&self, proxy: &Key) -> Option<Hub> {
        self.known.lock().unwrap().get(proxy).cloned()
    }

    /// Stores `next`, and notes the clusters for which it differs.
    fn replace(&self, proxy: &Key, next: Hub) {
        let former = self.known.lock().unwrap().insert(proxy.clone(), next.clone());
        let former_clusters = former.iter().flat_map(|former| former.registered.clusters.keys());
        for cluster in former_clusters.filter(|&it| !next.registered.clusters.contains_key(it)) {
            self.changed_tunnels.add(cluster.clone());
        }
        for (cluster, decision) in &next.registered.clusters {
            let is_unchanged = former.as_ref().is_some_and(|former| {
                let has_same_pods = |entry| former.pods.holders(entry) == next.pods.holders(entry);
                former.registered.clusters.get(cluster) == Some(decision)
                    && decision.entry.as_deref().ok().is_none_or(has_same_pods)
            });
            if !is_unchanged {
                self.changed_tunnels.add(cluster.clone());
            }
        }
    }
}

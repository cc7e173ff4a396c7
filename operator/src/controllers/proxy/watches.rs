//! Turns changes in the cluster into the keys of the Proxies that they concern.
//!
//! Only names are kept here, since each pass reads what it needs from the API server.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Mutex;

use futures::future::select_all;
use k8s_openapi::api::core::v1::Service;
use kube::Client;
use kube::api::ApiResource;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Notify;

use super::cleanup::Cleanup;
use super::objects;
use crate::api::proxy::Proxy;
use crate::kube::lean::Lean;
use crate::kube::object::Key;
use crate::kube::reconcile::Queue;
use crate::kube::watch::{Query, Update, follow};

/// Watches the Proxies, all Services, and the objects that carry the operator's labels.
pub(super) async fn run(client: &Client, queue: &Queue<Key>, cleanup: &Cleanup<'_>) -> Infallible {
    let watches = Watches { client, queue, cleanup, load_balancers: Mutex::default() };
    let owned = objects::kinds().map(|kind| Box::pin(watches.watch_owned(kind)));
    tokio::select! {
        never = watches.watch_proxies() => never,
        never = watches.watch_services() => never,
        (never, ..) = select_all(owned) => never,
    }
}

struct Watches<'a> {
    client: &'a Client,
    queue: &'a Queue<Key>,
    cleanup: &'a Cleanup<'a>,
    /// Each Proxy that exists, and its LoadBalancer Service.
    load_balancers: Mutex<HashMap<Key, Key>>,
}

/// An object of any kind, of which only the name and the labels are read.
#[derive(Deserialize)]
struct Labelled {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    labels: BTreeMap<String, String>,
}

impl Watches<'_> {
    async fn watch_proxies(&self) -> Infallible {
        let query = Query::all(&ApiResource::erase::<Proxy>(&()));
        let trim = |Lean::<Proxy>(proxy)| {
            let service = Key::new(proxy.namespace_or_default(), &proxy.service_name());
            Some((Key::of(&proxy), service))
        };
        follow(self.client, query, &Notify::new(), trim, |update| match update {
            Update::Listed(proxies, _) => {
                *self.load_balancers.lock().unwrap() = proxies.into_iter().collect();
                self.push_all();
                self.cleanup.request();
            }
            Update::Changed(_, Some((proxy, service)), _) => {
                self.load_balancers.lock().unwrap().insert(proxy.clone(), service);
                self.queue.push(proxy);
            }
            Update::Changed(proxy, None, _) => {
                self.load_balancers.lock().unwrap().remove(&proxy);
                self.cleanup.request();
            }
            Update::Quiet(_) | Update::Failed(_) => {}
        })
        .await
    }

    /// An adopted LoadBalancer Service has none of the operator's labels, so all are watched.
    async fn watch_services(&self) -> Infallible {
        let query = Query::all(&ApiResource::erase::<Service>(&()));
        let trim = |_: IgnoredAny| None::<()>;
        follow(self.client, query, &Notify::new(), trim, |update| match update {
            Update::Listed(..) => self.push_all(),
            Update::Changed(changed, ..) => self.push_where(|_, service| *service == changed),
            Update::Quiet(_) | Update::Failed(_) => {}
        })
        .await
    }

    async fn watch_owned(&self, kind: ApiResource) -> Infallible {
        let query = Query::all(&kind).with_labels(&objects::selector_of_all());
        let trim = |Labelled { metadata }| {
            let proxy = objects::proxy_of(&metadata.labels)?;
            Some((Key::new(&metadata.namespace, &metadata.name), proxy))
        };
        // The update for a deletion holds no labels, so each object's Proxy is remembered.
        let mut proxies: HashMap<Key, Key> = HashMap::new();
        follow(self.client, query, &Notify::new(), trim, |update| match update {
            Update::Listed(objects, _) => {
                proxies = objects.into_iter().collect();
                self.push_all();
            }
            Update::Changed(object, labelled, _) => {
                let before = proxies.remove(&object);
                proxies.extend(labelled);
                let concerned = [before.as_ref(), proxies.get(&object)];
                self.push_where(|proxy, _| concerned.contains(&Some(proxy)));
            }
            Update::Quiet(_) | Update::Failed(_) => {}
        })
        .await
    }

    /// A list doesn't say what has changed since the watch before it ended.
    fn push_all(&self) {
        self.push_where(|_, _| true);
    }

    /// Pushes the Proxies that `is_concerned` picks by their key and that of their Service.
    fn push_where(&self, is_concerned: impl Fn(&Key, &Key) -> bool) {
        for (proxy, service) in self.load_balancers.lock().unwrap().iter() {
            if is_concerned(proxy, service) {
                self.queue.push(proxy.clone());
            }
        }
    }
}

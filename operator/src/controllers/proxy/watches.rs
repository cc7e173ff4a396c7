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
            Update::Quiet(_) | Update::Failed(_) | Update::Resumed => {}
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
            Update::Quiet(_) | Update::Failed(_) | Update::Resumed => {}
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
            Update::Quiet(_) | Update::Failed(_) | Update::Resumed => {}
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::{Value, json};
    use tokio::time::{Instant, timeout};

    use super::super::{QUEUE, RESYNC};
    use super::*;
    use crate::kube::fake_api::{FakeApi, Reply, secs};
    use crate::kube::reconcile::Requeue;

    /// A cluster with the Proxies `a` and `b`, of which `b` has adopted the Service `stock`.
    ///
    /// The first watch whose URI holds `path` sends `event` after 10 s.
    fn cluster(path: &'static str, event: Value) -> FakeApi {
        let mut event = Some((10, event));
        FakeApi::new(move |request| {
            if request.uri.contains("watch=true") {
                let events = event.take_if(|_| request.uri.contains(path)).into_iter().collect();
                return Reply::Watch { events, ends_at: None };
            }
            let items = if request.uri.contains("/proxies") {
                json!([
                    proxy("a", json!({})),
                    proxy("b", json!({ "service": { "name": "stock" } }))
                ])
            } else if request.uri.contains("/deployments") {
                json!([deployment_of_a()])
            } else {
                json!([])
            };
            Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
        })
    }

    fn proxy(name: &str, spec: Value) -> Value {
        json!({ "metadata": { "namespace": "ns", "name": name }, "spec": spec })
    }

    fn deployment_of_a() -> Value {
        let labels =
            json!({ "app.kubernetes.io/instance": "a", "seedgate.io/proxy-namespace": "ns" });
        json!({ "metadata": { "namespace": "ns", "name": "any", "labels": labels } })
    }

    /// The passes of the first 30 s, each after its second. The first passes are left out.
    async fn later_passes(api: &FakeApi) -> Vec<String> {
        let started = Instant::now();
        let passes = RefCell::new(Vec::new());
        let record = |key: Key| {
            passes.borrow_mut().push(format!("{}s {key}", started.elapsed().as_secs()));
            async { Requeue::Never }
        };
        let queue = Queue::new(QUEUE);
        let cleanup = Cleanup::new(&api.client, QUEUE, RESYNC);
        let all = async {
            tokio::join!(run(&api.client, &queue, &cleanup), queue.run(record), cleanup.run())
        };
        _ = timeout(secs(30), all).await;

        let mut passes = passes.into_inner();
        let later = passes.split_off(2);
        assert_eq!(passes, ["0s ns/a", "0s ns/b"]);
        later
    }

    #[tokio::test(start_paused = true)]
    async fn a_deleted_object_is_a_change_for_the_proxy_that_it_belonged_to() {
        let api =
            cluster("/deployments", json!({ "type": "DELETED", "object": deployment_of_a() }));
        assert_eq!(later_passes(&api).await, ["10s ns/a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_of_an_adopted_service_is_one_for_its_proxy_and_of_another_service_for_none() {
        for (name, expected) in [("stock", &["10s ns/b"][..]), ("other", &[])] {
            let service = json!({ "metadata": { "namespace": "ns", "name": name } });
            let event = json!({ "type": "MODIFIED", "object": service });
            // The watch of all Services has no selector.
            let api = cluster("/services?&watch=true&timeoutSeconds=60&allow", event);
            assert_eq!(later_passes(&api).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_list_is_a_change_for_all_proxies() {
        let expired = json!({ "status": "Failure", "code": 410, "metadata": {} });
        let api = cluster("/roles", json!({ "type": "ERROR", "object": expired }));
        assert_eq!(later_passes(&api).await, ["10s ns/a", "10s ns/b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_deleted_proxy_is_cleaned_up_after_at_once_and_again_five_seconds_later() {
        let api =
            cluster("/proxies", json!({ "type": "DELETED", "object": proxy("a", json!({})) }));
        assert!(later_passes(&api).await.is_empty());

        let requests = api.requests();
        let lists = requests.iter().filter(|request| request.uri.contains("/clusterroles?"));
        let seconds: Vec<u64> = lists.map(|list| list.at.as_secs()).filter(|&at| at > 0).collect();
        assert_eq!(seconds, [5, 10, 15]);
    }
}

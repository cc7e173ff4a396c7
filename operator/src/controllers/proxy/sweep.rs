//! Removes what a deleted Proxy has left outside its namespace, where it can own nothing.

use std::collections::HashSet;
use std::pin::pin;

use futures::{StreamExt, future};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::{Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use super::objects::{self, Listing};
use super::status::Finding;
use super::{RESYNC, RETRY, ask, watch};
use crate::api::proxy::Proxy;
use crate::kube::lean::Lean;

/// Sweeps at the start, after each deletion and now and then. It never returns.
pub(super) async fn run(client: Client) {
    let events = watcher(Api::<Lean<Proxy>>::all(client.clone()), watch()).default_backoff();
    let mut causes = pin!(events.filter(|event| {
        future::ready(matches!(event, Ok(Event::Delete(_) | Event::InitDone)))
    }));
    let mut pause = RESYNC;
    loop {
        // A pass that was under way at the deletion may still create something: look once more.
        let caused = timeout(pause, causes.next()).await.is_ok();
        let failures = sweep(&client).await;
        if let Some(first) = failures.first() {
            let failures = failures.len();
            tracing::warn!(failures, "cannot clean up after deleted Proxies: {}", first.message);
        }
        pause = if caused || !failures.is_empty() { RETRY } else { RESYNC };
    }
}

/// Tries every object, and returns the requests that failed.
async fn sweep(client: &Client) -> Vec<Finding> {
    let Listing { objects, mut failures, lacks_workloads } = objects::list(client, None).await;
    // `kubectl delete --cascade=orphan` leaves pods that still need their permissions. Without the
    // workloads, there is no telling which permissions those are.
    if lacks_workloads {
        return failures;
    }
    let orphaned: HashSet<_> =
        objects.iter().filter(|object| is_orphaned(object)).filter_map(objects::proxy_of).collect();
    for object in objects.iter().filter(|object| !is_at_home(object)) {
        let Some(proxy) = objects::proxy_of(object) else { continue };
        if !orphaned.contains(&proxy) {
            failures.extend(remove_if_left_over(client, object, &proxy).await.err());
        }
    }
    failures
}

async fn remove_if_left_over(
    client: &Client,
    object: &DynamicObject,
    proxy: &ObjectRef<Lean<Proxy>>,
) -> Result<(), Finding> {
    let namespace = proxy.namespace.as_deref().unwrap_or_default();
    let api = Api::<Lean<Proxy>>::namespaced(client.clone(), namespace);
    match ask(api.get_opt(&proxy.name)).await {
        Ok(Some(_)) => Ok(()),
        Ok(None) => objects::remove(client, object).await,
        Err(error) => {
            Err(Finding::failed(&format!("read Proxy {namespace}/{}", proxy.name), &error))
        }
    }
}

/// A workload outside its Proxy's namespace only has copies of the labels, and doesn't count.
fn is_orphaned(object: &DynamicObject) -> bool {
    objects::is_workload(object) && is_at_home(object) && object.owner_references().is_empty()
}

fn is_at_home(object: &DynamicObject) -> bool {
    objects::proxy_of(object).is_some_and(|proxy| proxy.namespace == object.namespace())
}

//! Removes what a deleted Proxy has left outside its namespace, where it can own nothing.

use std::pin::pin;

use futures::{StreamExt, future};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use super::{RESYNC, RETRY, ask, objects, watch};
use crate::api::proxy::Proxy;
use crate::client::RequestError;
use crate::lean::Lean;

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
        let outcome = sweep(&client).await;
        if let Err(error) = &outcome {
            tracing::warn!("cannot clean up after deleted Proxies: {error}");
        }
        pause = if caused || outcome.is_err() { RETRY } else { RESYNC };
    }
}

async fn sweep(client: &Client) -> Result<(), RequestError> {
    let all = objects::list(client, None).await?;
    for object in all.iter().filter(|object| !is_at_home(object)) {
        let Some(proxy) = objects::proxy_of(object) else { continue };
        // `kubectl delete --cascade=orphan` leaves pods that still need their permissions.
        let orphaned = all.iter().any(|other| {
            objects::is_workload(other)
                && other.owner_references().is_empty()
                && objects::proxy_of(other).as_ref() == Some(&proxy)
        });
        let api = Api::<Lean<Proxy>>::namespaced(
            client.clone(),
            proxy.namespace.as_deref().unwrap_or_default(),
        );
        if !orphaned && ask(api.get_opt(&proxy.name)).await?.is_none() {
            objects::remove(client, object).await?;
        }
    }
    Ok(())
}

fn is_at_home(object: &DynamicObject) -> bool {
    objects::proxy_of(object).is_some_and(|proxy| proxy.namespace == object.namespace())
}

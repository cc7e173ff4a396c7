//! Keeps each [`Proxy`]'s objects as [`Installation`] describes them.
//!
//! A Proxy has no finalizer. `helm uninstall` removes the operator along with it, and a finalizer
//! would then hang for ever. Kubernetes collects the objects in the Proxy's namespace, and the
//! `cleanup` module deletes the others.

mod checksum;
mod cleanup;
mod load_balancer;
mod objects;
mod owned;
mod status;
#[cfg(test)]
mod tests;
mod watches;

use std::time::Duration;

use kube::{Client, ResourceExt};

use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::kube::apply::{WriteError, Writer};
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::reconcile::{self, Queue, Requeue};
use crate::manifests::Installation;
use cleanup::Cleanup;
use owned::OwnedObjects;
use status::StatusBuilder;

/// Changes arrive by watch. A pass after this long only bounds the harm of one that was missed.
const RESYNC: Duration = Duration::from_secs(300);

/// For whoever has edited one of a Proxy's objects.
const REMEDY: &str = "Make the change in the Proxy.";

const QUEUE: reconcile::Config = reconcile::Config {
    controller: "proxy",
    // It gathers the bursts of a rollout, and slows a fight with another controller.
    debounce: Duration::from_millis(250),
    // No watch shows the end of some failures, such as a namespace that doesn't exist yet.
    first_retry: Duration::from_secs(1),
    longest_retry: Duration::from_secs(5),
    concurrency: 8,
};

const CLEANUP_QUEUE: reconcile::Config = reconcile::Config { controller: "proxy_cleanup", ..QUEUE };

/// Reconciles all Proxies until it is dropped. Those that name no image get `default_image`.
pub async fn run(client: Client, default_image: String) {
    let controller = Controller { client: &client, default_image: &default_image };
    let queue = Queue::new(QUEUE);
    let cleanup = Cleanup::new(&client, CLEANUP_QUEUE, RESYNC);
    tokio::select! {
        never = watches::run(&client, &queue, &cleanup) => match never {},
        never = queue.run(|key| controller.reconcile(key)) => match never {},
        never = cleanup.run() => match never {},
    }
}

struct Controller<'a> {
    client: &'a Client,
    default_image: &'a str,
}

impl Controller<'_> {
    async fn reconcile(&self, key: Key) -> Requeue {
        let (namespace, name) = key.parts();
        match self.try_reconcile(namespace, name).await {
            Ok(requeue) => requeue,
            Err(WriteError { source: error, .. }) => {
                // A conflict only means that the Proxy has changed during the pass.
                if !error.is_conflict() {
                    tracing::warn!(namespace, proxy = name, "cannot reconcile: {error}");
                }
                Requeue::WithBackoff
            }
        }
    }

    async fn try_reconcile(&self, namespace: &str, name: &str) -> Result<Requeue, WriteError> {
        // A cache could lag behind a deletion, or behind the status that the last pass wrote.
        let writer = Writer::<Proxy>::namespaced(self.client, namespace, name);
        let Some(proxy) = writer.read_live().await? else { return Ok(Requeue::Never) };

        let mut status = StatusBuilder::new(&proxy);
        let outcome = self.install(&proxy, &mut status).await;
        let status = Some(status.finish(&outcome));
        if status != proxy.status {
            if let Err(Cause { reason, message }) = &outcome {
                tracing::warn!(namespace, proxy = name, reason = reason.to_string(), "{message}");
            }
            writer.update_status(Proxy { status, ..Proxy::clone(&proxy) }).await?;
        }
        Ok(match outcome {
            Ok(()) => Requeue::After(RESYNC),
            Err(_) => Requeue::WithBackoff,
        })
    }

    async fn install(&self, proxy: &Proxy, status: &mut StatusBuilder<'_>) -> Result<(), Cause> {
        let desired = Installation::new(proxy, self.default_image)
            .map_err(|error| Cause::new(Reason::InvalidSpec, error.to_string()))?;

        if proxy.spec.template {
            return Ok(());
        }

        let service = load_balancer::apply(self.client, proxy, desired.service.as_ref()).await;
        status.set_service(service.as_deref());
        // The pods would write the ports of a Service that is somebody else's.
        if let Err(cause @ Cause { reason: Reason::NameTaken, .. }) = service {
            return Err(cause);
        }

        let owned = OwnedObjects::new(self.client, proxy).await?;
        let mut is_rolled_out = false;
        let mut outcome = Ok(());
        for object in &desired.owned {
            match owned.apply(object).await {
                Ok(stored)
                    if objects::is_workload(object) && object.name_any() == proxy.name_any() =>
                {
                    status.set_workload(&stored);
                    is_rolled_out = status.is_rolled_out();
                }
                Ok(_) => {}
                // Without its account, a pod would run under one that belongs to somebody else.
                Err(cause) if cause.reason == Reason::NameTaken => return Err(cause),
                Err(cause) => outcome = outcome.and(Err(cause)),
            }
        }
        outcome?;
        owned.prune(&desired.owned, is_rolled_out).await?;

        // Any other failure of the Service needs the user, and shows in `ServiceReady` alone.
        match service {
            Err(cause) if cause.reason == Reason::RequestFailed => Err(cause),
            _ => Ok(()),
        }
    }
}

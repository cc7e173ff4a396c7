//! Keeps each [`Proxy`]'s objects as [`Installation`] describes them.
//!
//! A Proxy has no finalizer: `helm uninstall` removes the operator along with it, and a finalizer
//! would then hang for ever. Kubernetes collects the objects in the Proxy's namespace, and
//! [`sweep`] the others.

mod front;
mod objects;
mod seal;
mod status;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};

use crate::api::proxy::Proxy;
use crate::kube::client::{RequestError, send};
use crate::kube::lean::Lean;
use crate::manifests::Installation;
use objects::Keeper;
use status::{Finding, Report};

/// Changes arrive by watch. This only bounds the harm of one that was missed.
const RESYNC: Duration = Duration::from_secs(300);

/// For faults whose end no watch shows, such as a namespace that doesn't exist yet.
const RETRY: Duration = Duration::from_secs(5);

/// Gathers the bursts of a rollout, and slows a fight with another controller.
const DEBOUNCE: Duration = Duration::from_millis(250);

/// A watch that has died silently is replaced after this many seconds.
const WATCH_SECONDS: u32 = 60;

/// Reconciles all Proxies until it is dropped. Those that name no image get `default_image`.
pub async fn run(client: Client, default_image: String) {
    let proxies = Controller::new(Api::<Lean<Proxy>>::all(client.clone()), watch())
        .with_config(controller::Config::default().debounce(DEBOUNCE).concurrency(8));

    let known = proxies.store();
    let services = Api::<Lean<Service>>::all(client.clone());
    let mut proxies = proxies.watches(services, watch(), move |Lean(service)| {
        let fronted = |proxy: &&Arc<Lean<Proxy>>| {
            proxy.namespace() == service.namespace() && proxy.0.service_name() == service.name_any()
        };
        known
            .state()
            .iter()
            .filter(fronted)
            .map(|it| ObjectRef::from_obj(&**it))
            .collect::<Vec<_>>()
    });
    for kind in objects::kinds() {
        let api = Api::all_with(client.clone(), &kind);
        let ours = watch().labels(&objects::selector(None));
        proxies = proxies.watches_with(api, kind, ours, |Lean(object)| objects::proxy_of(&object));
    }

    let context = Arc::new(Context { client: client.clone(), default_image });
    let passes = proxies.run(reconcile, retry, context).for_each(async |outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("cannot watch: {error}");
        }
    });
    tokio::join!(passes, sweep::run(client));
}

struct Context {
    client: Client,
    default_image: String,
}

async fn reconcile(seen: Arc<Lean<Proxy>>, context: Arc<Context>) -> Result<Action, RequestError> {
    // Not from the cache, which may lag behind a deletion or behind the last pass's status.
    let api = Api::<Lean<Proxy>>::namespaced(context.client.clone(), seen.0.home());
    let proxy = ask(api.get_opt(&seen.name_any())).await?;
    let Some(Lean(proxy)) = proxy.filter(|it| it.0.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };

    let mut report = Report::new(&proxy);
    let outcome = install(&context, &proxy, &mut report).await;
    let next = if outcome.is_ok() { RESYNC } else { RETRY };
    report.write(&api, outcome).await?;
    Ok(Action::requeue(next))
}

async fn install(context: &Context, proxy: &Proxy, report: &mut Report<'_>) -> Result<(), Finding> {
    let wanted = Installation::new(proxy, &context.default_image)
        .map_err(|error| Finding::new("InvalidSpec", error))?;

    let service = front::keep(&context.client, proxy, wanted.service).await;
    report.service(&service);
    // The pods would write the ports of a Service that is somebody else's.
    if let Err(taken @ Finding { reason: status::NAME_TAKEN, .. }) = service {
        return Err(taken);
    }

    let keeper = Keeper::new(&context.client, proxy).await?;
    let (mut rolled_out, mut fault) = (false, None);
    for object in &wanted.owned {
        match keeper.keep(object).await {
            Ok(live) if objects::is_workload(object) && object.name_any() == proxy.name_any() => {
                rolled_out = report.workload(&live);
            }
            Ok(_) => {}
            // Without its account, a pod would run under one that belongs to somebody else.
            Err(taken @ Finding { reason: status::NAME_TAKEN, .. }) => return Err(taken),
            Err(finding) => fault = fault.or(Some(finding)),
        }
    }
    fault.map_or(Ok(()), Err)?;
    keeper.prune(&wanted.owned, rolled_out).await?;
    match service {
        Err(failed @ Finding { reason: status::REQUEST_FAILED, .. }) => Err(failed),
        _ => Ok(()),
    }
}

fn retry(proxy: Arc<Lean<Proxy>>, error: &RequestError, _: Arc<Context>) -> Action {
    if error.code() == Some(409) {
        return Action::requeue(DEBOUNCE);
    }
    tracing::warn!(
        namespace = proxy.0.home(),
        proxy = proxy.name_any(),
        "cannot reconcile: {error}"
    );
    Action::requeue(RETRY)
}

fn watch() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, RequestError> {
    send(request).await
}

/// Runs a read and the write that depends on it, again if another writer came in between.
async fn despite_conflicts<T, F: Future<Output = Result<T, RequestError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, RequestError> {
    for _ in 0..3 {
        match attempt().await {
            Err(error) if error.code() == Some(409) => {}
            done => return done,
        }
    }
    attempt().await
}

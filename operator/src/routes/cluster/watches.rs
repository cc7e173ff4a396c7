//! The watches of the objects that routes come from, each of which updates the planner.

use std::convert::Infallible;

use futures::future::select_all;

use super::progress::{NamespaceProgress, WatchProgress};
use super::report::Report;
use super::state::State;
use crate::kube::object::Key;
use crate::kube::watch::{Scope, Update, follow};
use crate::routes::endpoints::Slice;
use crate::routes::objects::{EndpointSlice, Service};
use crate::routes::planner::Planner;
use crate::routes::services::ExposedService;

pub(super) async fn run(state: &State<'_>) -> Infallible {
    let namespaces = state.progress.namespaces.iter();
    let watches = namespaces.map(|progress| Box::pin(watch_namespace(state, progress)));
    let (never, ..) = select_all(watches).await;
    never
}

async fn watch_namespace(state: &State<'_>, progress: &NamespaceProgress<'_>) -> Infallible {
    let namespace = progress.namespace;
    tokio::select! {
        never = watch_services(state, namespace, &progress.services) => never,
        never = watch_slices(state, namespace, &progress.slices) => never,
    }
}

async fn watch_services(
    state: &State<'_>,
    namespace: Option<&str>,
    progress: &WatchProgress,
) -> Infallible {
    let trim = |service: Service| ExposedService::of(&service, state.settings);
    let replace = |planner: &mut Planner, list| planner.replace_services(namespace, list);
    let on_update = |update| apply(state, progress, update, replace, Planner::set_service);
    follow(state.client, Scope { namespace, name: None }, &progress.relist, trim, on_update).await
}

async fn watch_slices(
    state: &State<'_>,
    namespace: Option<&str>,
    progress: &WatchProgress,
) -> Infallible {
    let trim = |slice: EndpointSlice| Slice::of(&slice);
    let replace = |planner: &mut Planner, list| planner.replace_slices(namespace, list);
    let on_update = |update| apply(state, progress, update, replace, Planner::set_slice);
    follow(state.client, Scope { namespace, name: None }, &progress.relist, trim, on_update).await
}

/// Hands a list to `replace` or one object to `set`, and records how far the watch has come.
fn apply<T>(
    state: &State<'_>,
    progress: &WatchProgress,
    update: Update<T>,
    replace: impl FnOnce(&mut Planner, Vec<T>),
    set: impl FnOnce(&mut Planner, &Key, Option<T>) -> bool,
) {
    let version = match update {
        Update::Listed(list, version) => {
            state.update(|planner| {
                replace(planner, list);
                true
            });
            set_failure(state, progress, None);
            version
        }
        Update::Changed(key, object, version) => {
            state.update(|planner| set(planner, &key, object));
            version
        }
        Update::Quiet(version) => version,
        Update::Failed(error) => return set_failure(state, progress, Some(error.public())),
        Update::Resumed => return set_failure(state, progress, None),
    };
    progress.version.send_replace(Some(version));
}

fn set_failure(state: &State<'_>, progress: &WatchProgress, failure: Option<String>) {
    *progress.failure.lock().unwrap() = failure;
    state.report(Report::Outage(state.progress.outage()));
}

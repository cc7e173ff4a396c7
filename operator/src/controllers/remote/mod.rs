//! Reconciles the hubs, the RemoteClusters and the GlobalServices.
//!
//! Each remote cluster becomes an ordinary Service with EndpointSlices, so the proxy knows nothing
//! of remote clusters.
//!
//! Each resource has passes of its own, and reads what it needs of the others from memory. So no
//! pass waits for the write of another, and a revocation waits only for the hub's own Secret.

mod dispatch;

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
pub use super::context::Settings;
use super::controller::Controller;
use super::hub::Hubs;
use super::monitor::Monitors;
use super::{global_service, metrics, remote_cluster};
use dispatch::Dispatcher;

/// A revocation may be waiting, and the shortest certificates last ten seconds.
const LONGEST_REGISTRY_RETRY: Duration = Duration::from_secs(1);

/// Reconciles RemoteClusters, GlobalServices and hubs until it is dropped. Only the leader may.
pub async fn run(client: kube::Client, settings: Settings) {
    let context = &Arc::new(Context::new(client, settings));
    metrics::report_on(context);
    // On a partial view, a pass would delete the objects whose owners it can't see.
    while !context.is_synced() {
        context.changed.notified().await;
    }
    tracing::info!("following remote clusters");

    let hubs = &Hubs::new(context);
    let members = &Monitors::new(&context.changed);
    let dispatcher = Dispatcher {
        context,
        hubs,
        members,
        registries: Controller::retrying_within("hub", LONGEST_REGISTRY_RETRY),
        hub_statuses: Controller::new("hub_status"),
        clusters: Controller::new("remote_cluster"),
        global_services: Controller::new("global_service"),
    };
    let registries =
        dispatcher.registries.run(|key| async move { hubs.update_registry(context, &key).await });
    let hub_statuses = dispatcher
        .hub_statuses
        .run(|key| async move { hubs.update_status(context, &key).await.map(|()| None) });
    let clusters = dispatcher.clusters.run(|key| async move {
        remote_cluster::reconcile(context, hubs, &key).await.map(|()| None)
    });
    let global_services = dispatcher.global_services.run(|key| async move {
        global_service::reconcile(context, hubs, members, &key).await.map(|()| None)
    });
    tokio::select! {
        never = dispatcher.run() => match never {},
        never = registries => match never {},
        never = hub_statuses => match never {},
        never = clusters => match never {},
        never = global_services => match never {},
    }
}

//! Clusters that are hosted elsewhere.
//!
//! Each becomes an ordinary Service with EndpointSlices, so the proxy knows nothing of them.

mod global_service;
mod guard;
pub(crate) mod hub;
mod kubeconfig;
mod member;
mod observer;
mod probe;
pub mod proxy;
mod publish;
mod remote_cluster;
mod world;

use std::time::Duration;

use seedgate_core::spec::AllowList;

/// The operator's settings for remote clusters.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Networks that no kubeconfig and no member may point into: the seed's own.
    pub denied: AllowList,
    /// How often each cluster is probed, and each name resolved again.
    pub probe_interval: Duration,
    /// The annotation by which the proxy picks up the published Services.
    pub expose_annotation_key: String,
    /// The image of a Proxy that names none, which is then the agents' too.
    pub default_image: String,
}

/// Reconciles RemoteClusters, GlobalServices and hubs until it is dropped. Only the leader may.
pub async fn run(client: kube::Client, settings: Settings) {
    world::World::watch(client, settings).run().await
}

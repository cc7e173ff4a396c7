//! The controllers of seedgate's own resources. They run in `seedgate operator`.
//!
//! [`proxy`] installs each Proxy, and [`gateway`] creates one for each Gateway. [`remote`] runs
//! the controllers for clusters that are hosted elsewhere: `hub`, `remote_cluster` and
//! `global_service`. [`cluster_profile`] publishes those clusters for other tools.

mod access;
pub mod cluster_profile;
mod context;
mod controller;
pub mod gateway;
mod global_service;
mod hub;
// The command uses this one. It is not a stable interface.
#[doc(hidden)]
pub mod metrics;
mod monitor;
pub mod proxy;
mod publish;
pub mod remote;
mod remote_cluster;
mod reverted;

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{proxy, remote};
    use crate::kube::fake_api::{FakeApi, Reply, secs};

    /// On a partial view, a controller would delete the objects whose owners it can't see.
    #[tokio::test(start_paused = true)]
    async fn nothing_is_written_while_the_owners_cannot_be_listed() {
        let api = FakeApi::new(|request| {
            if request.uri.contains("/seedgate.io/") {
                return Reply::error(403);
            }
            if request.uri.contains("watch=true") {
                return Reply::Watch { events: Vec::new(), ends_at: Some(20) };
            }
            Reply::ok(serde_json::json!({
                "metadata": { "resourceVersion": "1" },
                "items": [{ "addressType": "IPv4", "endpoints": [], "metadata": {
                    "namespace": "ns",
                    "name": "a",
                    "labels": {
                        "app.kubernetes.io/instance": "a",
                        "seedgate.io/proxy-namespace": "other",
                    },
                    "ownerReferences": [{
                        "apiVersion": "seedgate.io/v1alpha1",
                        "kind": "RemoteCluster",
                        "name": "a",
                        "uid": "1",
                        "controller": true,
                    }],
                }}],
            }))
        });
        let settings = remote::Settings {
            denied: Default::default(),
            probe_interval: Duration::from_secs(15),
            expose_annotation_key: "expose".into(),
            default_image: "image".into(),
        };
        tokio::spawn(proxy::run(api.client.clone(), "image".into()));
        tokio::spawn(remote::run(api.client.clone(), settings));
        tokio::time::sleep(secs(60)).await;

        let requests = api.requests();
        assert!(requests.iter().any(|request| request.uri.contains("secrets?&watch=true")));
        assert!(requests.iter().all(|request| request.method == http::Method::GET));
    }
}

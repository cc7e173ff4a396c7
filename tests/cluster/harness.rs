//! What the other tests take for granted of a test cluster, whose apiserver lags behind its replies.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::api::{Api, WatchEvent, WatchParams};
use seedgate_harness::net;
use seedgate_kube_harness::cluster::Cluster;

use crate::support::*;

#[test]
fn a_grant_is_in_force_and_a_write_is_on_record_at_once() {
    net::isolated(async {
        let cluster = Cluster::start().await;
        let alice = cluster.user("alice").client();
        let all = Api::<Service>::all(cluster.client());
        let version = all.list(&<_>::default()).await.unwrap().metadata.resource_version.unwrap();
        let params = WatchParams::default().disable_bookmarks();
        let mut changes = all.watch(&params, &version).await.unwrap().boxed();
        for round in 1..=20 {
            let namespace = format!("n{round}");
            let web =
                serde_json::from_value(service(&format!("{namespace}/web"), None, &[])).unwrap();
            let services = Api::<Service>::namespaced(alice.clone(), &namespace);
            cluster.grant("alice", &namespace, &[rule("", "services", "create")]).await;
            tokio::join!(async { services.create(&<_>::default(), &web).await.unwrap() }, async {
                let change = changes.next().await;
                assert!(matches!(change, Some(Ok(WatchEvent::Added(_)))), "{change:?}");
                assert_eq!(writes(&cluster, "alice", "services").len(), round);
            });
        }
    });
}

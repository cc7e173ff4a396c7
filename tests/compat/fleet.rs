//! A cluster that has joined with the release, through an upgrade of the seed and then of its agents.

use rustix::process::Signal;
use seedgate_harness::net;
use seedgate_kube_harness::fleet::{EDGE, Nat, PROXY, Release, get, secret_text, until};
use serde_json::json;

use crate::release::released;

const SECRETS: [&str; 3] =
    ["Secret seed/public-hub-ca", "Secret seed/public-hub", "Secret edge-agent"];

#[test]
fn a_cluster_that_joined_with_the_release_stays_reachable_through_the_upgrade() {
    net::isolated(async {
        let mut nat = Nat::start_with(released(), "endpointslice").await;
        nat.seed.set_hub(json!({})).await;
        nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
        let (mut old_hub, name) = tokio::join!(nat.seed.start_hub(1), nat.join("edge"));
        assert_eq!(name, "seedgate-agent");
        let mut old_agent = nat.start_agent(&name).await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;

        the_operator_migrates_the_secrets_and_cuts_no_tunnel(&mut nat).await;
        old_hub.until_metric(r#"seedgate_hub_handshakes_total{outcome="accepted"} 1"#).await;

        let hub = nat.seed.start_hub(2).await;
        old_hub.process.signal(Signal::TERM);
        assert!(old_hub.process.exit().await.success());
        nat.seed.kubectl(&format!("-n seed delete pod {} --force", old_hub.name)).await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;

        // The API server would refuse another selector, and another name would leave these running.
        assert_eq!(nat.join("edge").await, name);
        let _agent = nat.start_agent(&name).await;
        hub.until_metric(r#"seedgate_hub_agents{cluster="default/edge"} 2"#).await;
        old_agent.signal(Signal::TERM);
        assert!(old_agent.exit().await.success());
        assert!(nat.is_reachable().await);
        until(&nat.seed, EDGE, |edge| edge["status"]["tunnel"]["agentVersion"].is_string()).await;

        // The name also outlasts a new key, and the release's own command still works.
        nat.seed.kubectl("delete secret edge-agent").await;
        nat.seed.reports(EDGE, "Ready", "NoAgent").await;
        assert_eq!(nat.join("edge").await, name);
        nat.seed.release = released();
        assert_eq!(nat.join("edge").await, name);
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
    });
}

async fn the_operator_migrates_the_secrets_and_cuts_no_tunnel(nat: &mut Nat) {
    let mut stored = Vec::new();
    for name in SECRETS {
        stored.push(get(&nat.seed, name).await);
    }
    let hub = get(&nat.seed, PROXY).await["spec"]["hub"].take();
    nat.seed.upgrade(Release::current()).await;
    assert_eq!(get(&nat.seed, PROXY).await["spec"]["hub"], hub);

    until(&nat.seed, EDGE, |edge| edge["status"]["tunnel"]["agentName"] == "seedgate-agent").await;
    for name in &SECRETS[..2] {
        until(&nat.seed, name, |secret| secret["metadata"]["ownerReferences"].is_null()).await;
    }
    for (name, before) in SECRETS.into_iter().zip(stored) {
        assert!(before["metadata"]["ownerReferences"].is_array());
        let after = get(&nat.seed, name).await;
        for key in before["data"].as_object().unwrap().keys() {
            assert!(
                secret_text(&after, key) == secret_text(&before, key),
                "{key} of {name} has changed"
            );
        }
    }
    assert!(nat.is_reachable().await);
}

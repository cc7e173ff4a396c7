//! The two ways to install, upgrade and uninstall, each with both workloads and as the guides say.

use seedgate_harness::wait;
use seedgate_kube_harness::node::isolated;

use crate::guide::{INSTALL, UPGRADE, blocks, commands};
use crate::seed::{LOAD_BALANCER, Seed};
use crate::traffic::Traffic;

/// What the install guide builds and pushes.
const REGISTRY_IMAGE: &str = concat!("registry.example.com/seedgate:", env!("CARGO_PKG_VERSION"));

#[test]
fn the_plain_manifests_serve_and_restart_without_a_failed_connection() {
    isolated(async {
        let seed = Seed::start().await;
        let mut first = None;
        for workload in ["deployment", "daemonset"] {
            let rollout =
                format!("kubectl -n seedgate rollout status {workload}/seedgate --timeout=5m");
            let printed = |page, heading| blocks(page, heading)[0].replace("deployment", workload);
            seed.shell(&(printed(INSTALL, "With plain manifests") + &rollout)).await;
            seed.provide_address("seedgate", "seedgate").await;
            seed.kubectl_gets_through().await;
            seed.assert_nothing_was_forbidden("seedgate").await;
            let identity = seed.identity("seedgate", "seedgate").await;
            assert_eq!(first.get_or_insert(identity.clone()), &identity);

            let traffic = Traffic::start(&seed);
            seed.shell(&printed(UPGRADE, "Upgrading")).await;
            seed.shell(&format!(
                "old=$(kubectl -n seedgate get pods -o name)
                 kubectl -n seedgate rollout restart {workload}/seedgate
                 {rollout}
                 kubectl -n seedgate wait --for=delete $old --timeout=3m"
            ))
            .await;
            traffic.assert_none_failed(&format!("a rolling restart of the {workload}"));

            seed.shell(&printed(UPGRADE, "Uninstalling")).await;
            let pods = "kubectl -n seedgate get pods -o name";
            wait::until("the pods are gone", async || seed.shell(pods).await.is_empty()).await;
        }
        printed_manifests_run(&seed).await;
    });
}

async fn printed_manifests_run(seed: &Seed) {
    let proxy = "{apiVersion: seedgate.io/v1alpha1, kind: Proxy, metadata: {name: own}, spec: {replicas: 1}}";
    let printed = blocks(INSTALL, "With plain manifests")[1];
    seed.shell(&format!(
        "IMAGE={REGISTRY_IMAGE}
         echo '{proxy}' >proxy.yaml
         {printed}
         kubectl -n edge rollout status daemonset/seedgate --timeout=5m
         kubectl -n seedgate rollout status deployment/own --timeout=5m"
    ))
    .await;
}

#[test]
fn the_chart_serves_changes_its_workload_under_traffic_and_leaves_the_service() {
    isolated(async {
        let seed = Seed::start().await;
        let ready = "kubectl -n seedgate wait --for=condition=Ready proxy/seedgate --timeout=5m";
        seed.shell(
            "kubectl create namespace seedgate
             kubectl label namespace seedgate pod-security.kubernetes.io/enforce=restricted",
        )
        .await;
        seed.shell(&commands(INSTALL, "With Helm")).await;
        assert_eq!(pods_after_the_notes(&seed).await, concat!("3 ", env!("CARGO_PKG_VERSION")));
        seed.provide_address("seedgate", "seedgate").await;
        let table = seed.shell(&format!("{ready}; kubectl -n seedgate get proxy")).await;
        assert!(table.contains("3/3") && table.contains(&LOAD_BALANCER.to_string()), "{table}");
        seed.kubectl_gets_through().await;
        seed.assert_nothing_was_forbidden("seedgate").await;
        let identity = seed.identity("seedgate", "seedgate").await;

        let traffic = Traffic::start(&seed);
        a_scale_holds_through_an_upgrade(&seed).await;
        // A port below 1024 must work without a capability.
        seed.shell(&format!(
            "old=$(kubectl -n seedgate get pods -l app.kubernetes.io/name=seedgate -o name)
             helm -n seedgate upgrade seedgate deploy/chart --reuse-values \
                 --set proxy.spec.workload=DaemonSet,proxy.spec.serve.metricsPort=902
             kubectl -n seedgate wait --for=delete deployment/seedgate $old --timeout=5m
             {ready}"
        ))
        .await;
        seed.shell(concat!(
            "ctr -n k8s.io images tag registry.example.com/seedgate:{",
            env!("CARGO_PKG_VERSION"),
            ",next}
             helm -n seedgate upgrade seedgate deploy/chart --reuse-values --set image.tag=next --wait"
        ))
        .await;
        assert_eq!(pods_after_the_notes(&seed).await, "1 next");
        traffic.assert_none_failed("a scale, the change to a DaemonSet, and then of the image");
        seed.kubectl_gets_through().await;
        seed.assert_nothing_was_forbidden("seedgate").await;

        seed.shell(blocks(UPGRADE, "Uninstalling")[1]).await;
        seed.shell(
            "kubectl -n seedgate wait --for=delete --timeout=3m \
                 daemonset/seedgate {clusterrole,clusterrolebinding}/seedgate:seedgate:seedgate",
        )
        .await;
        assert_eq!(seed.identity("seedgate", "seedgate").await, identity);
    });
}

async fn a_scale_holds_through_an_upgrade(seed: &Seed) {
    let upgrade = blocks(UPGRADE, "Upgrading");
    seed.shell(&format!(
        "kubectl -n seedgate scale proxy seedgate --replicas=4
         kubectl -n seedgate wait proxy/seedgate --for=jsonpath={{.status.pods}}=4/4 --timeout=5m
         {}",
        upgrade[1]
    ))
    .await;
    assert_eq!(pods_after_the_notes(seed).await, concat!("4 ", env!("CARGO_PKG_VERSION")));
    let status = seed.shell(upgrade[2]).await;
    assert_eq!(status.matches(env!("CARGO_PKG_VERSION")).count(), 4, "{status}");
}

/// Runs the commands that the chart's notes give for waiting. Returns how many of the proxy's pods
/// are then ready and stay, and their image's tag.
async fn pods_after_the_notes(seed: &Seed) -> String {
    let script = r#"
        eval "$(helm -n seedgate get notes seedgate | grep -e --timeout)"
        kubectl -n seedgate get pods -l app.kubernetes.io/name=seedgate -o json | jq -r '.items[]
            | select(.metadata.deletionTimestamp == null and .status.containerStatuses[0].ready)
            | .spec.containers[0].image | split(":")[1]' | uniq -c"#;
    let output = seed.shell(script).await;
    output.lines().last().unwrap().trim().into()
}

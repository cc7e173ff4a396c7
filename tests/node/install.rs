//! The two ways to install, each with both workloads.

use seedgate_kube_harness::node::isolated;

use crate::seed::{LOAD_BALANCER, Seed};
use crate::traffic::Traffic;

#[test]
fn the_plain_manifests_serve_and_restart_without_a_failed_connection() {
    isolated(async {
        let seed = Seed::start().await;
        let mut first = None;
        for workload in ["deployment", "daemonset"] {
            let rollout =
                format!("kubectl -n seedgate rollout status {workload}/seedgate --timeout=5m");
            seed.shell(&format!("kubectl apply -k $DEPLOY/{workload}; {rollout}")).await;
            seed.provide_address("seedgate", "seedgate").await;
            seed.kubectl_gets_through().await;
            seed.assert_nothing_was_forbidden("seedgate").await;
            let identity = seed.identity("seedgate", "seedgate").await;
            assert_eq!(first.get_or_insert(identity.clone()), &identity);

            let traffic = Traffic::start(&seed);
            seed.shell(&format!(
                "old=$(kubectl -n seedgate get pods -o name)
                 kubectl -n seedgate rollout restart {workload}/seedgate
                 {rollout}
                 kubectl -n seedgate wait --for=delete $old --timeout=3m"
            ))
            .await;
            traffic.assert_none_failed(&format!("a rolling restart of the {workload}"));

            seed.shell(&format!(
                "kubectl delete -k $DEPLOY/{workload} -l app.kubernetes.io/name=seedgate --cascade=foreground"
            ))
            .await;
        }
    });
}

#[test]
fn the_chart_serves_changes_its_workload_under_traffic_and_leaves_the_service() {
    isolated(async {
        let seed = Seed::start().await;
        let ready = "kubectl -n seedgate wait --for=condition=Ready proxy/seedgate --timeout=5m";
        seed.shell(
            "kubectl create namespace seedgate
             kubectl label namespace seedgate pod-security.kubernetes.io/enforce=restricted
             helm -n seedgate install seedgate $DEPLOY/chart",
        )
        .await;
        assert_eq!(pods_after_the_notes(&seed).await, concat!("3 ", env!("CARGO_PKG_VERSION")));
        seed.provide_address("seedgate", "seedgate").await;
        let table = seed.shell(&format!("{ready}; kubectl -n seedgate get proxy")).await;
        assert!(table.contains("3/3") && table.contains(&LOAD_BALANCER.to_string()), "{table}");
        seed.kubectl_gets_through().await;
        seed.assert_nothing_was_forbidden("seedgate").await;
        let identity = seed.identity("seedgate", "seedgate").await;

        // A port below 1024 must work without a capability.
        let traffic = Traffic::start(&seed);
        seed.shell(&format!(
            "old=$(kubectl -n seedgate get pods -l app.kubernetes.io/name=seedgate -o name)
             helm -n seedgate upgrade seedgate $DEPLOY/chart \
                 --set proxy.spec.workload=DaemonSet,proxy.spec.serve.metricsPort=902
             kubectl -n seedgate wait --for=delete deployment/seedgate $old --timeout=5m
             {ready}"
        ))
        .await;
        seed.shell(concat!(
            "ctr -n k8s.io images tag docker.io/library/seedgate:{",
            env!("CARGO_PKG_VERSION"),
            ",next}
             helm -n seedgate upgrade seedgate $DEPLOY/chart --reuse-values --set image.tag=next --wait"
        ))
        .await;
        assert_eq!(pods_after_the_notes(&seed).await, "1 next");
        traffic.assert_none_failed("the change to a DaemonSet, and then of the image");
        seed.kubectl_gets_through().await;
        seed.assert_nothing_was_forbidden("seedgate").await;

        seed.shell(
            "helm -n seedgate uninstall seedgate
             kubectl -n seedgate wait --for=delete --timeout=3m \
                 daemonset/seedgate {clusterrole,clusterrolebinding}/seedgate:seedgate:seedgate",
        )
        .await;
        assert_eq!(seed.identity("seedgate", "seedgate").await, identity);
    });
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

//! Runs the commands of docs/migration.md as they are printed there.

use seedgate_kube_harness::node::isolated;

use crate::seed::Seed;
use crate::traffic::Traffic;

const GUIDE: &str = include_str!("../../docs/migration.md");

#[test]
fn the_guide_and_its_rollback_fail_no_connection_and_keep_the_service() {
    isolated(async {
        let seed = Seed::start().await;
        let stock =
            include_str!("stock.yaml").replace("APISERVER_PORT", &seed.address.port().to_string());
        seed.apply(&stock).await;
        seed.serves("seeds.kubermatic.k8c.io").await;
        seed.shell(
            "kubectl -n kubermatic create -f - <<<'{apiVersion: kubermatic.k8c.io/v1, kind: Seed, metadata: {name: europe}}'
             kubectl -n kubermatic wait --for=condition=Available deployments --all --timeout=5m",
        )
        .await;
        seed.provide_address("kubermatic", "nodeport-proxy").await;
        seed.kubectl_gets_through().await;
        let identity = seed.identity("kubermatic", "nodeport-proxy").await;

        for (section, gone, serving) in [
            ("Steps", "nodeport-proxy-envoy", "seedgate"),
            ("Rollback", "seedgate", "nodeport-proxy-envoy"),
        ] {
            let traffic = Traffic::start(&seed);
            seed.shell(&format!(
                "SEED=europe IMAGE=seedgate:{} PAUSE=10\n{}
                 kubectl -n kubermatic wait --for=delete pods -l app.kubernetes.io/name={gone} --timeout=3m",
                env!("CARGO_PKG_VERSION"),
                commands(section),
            ))
            .await;
            seed.kubectl_gets_through().await;
            traffic.assert_none_failed(section);

            let pods = seed.kubectl("-n kubermatic get pods -o name").await;
            assert!(pods.lines().any(|pod| pod.starts_with(&format!("pod/{serving}-"))), "{pods}");
            assert!(!pods.contains(gone), "{pods}");
            assert_eq!(seed.identity("kubermatic", "nodeport-proxy").await, identity);
            if serving == "seedgate" {
                seed.assert_nothing_was_forbidden("kubermatic").await;
                a_new_tenant_gets_its_port(&seed).await;
            }
        }
    });
}

/// Shows that seedgate has taken over from stock's updater, and leaves the ports as they were.
async fn a_new_tenant_gets_its_port(seed: &Seed) {
    seed.shell(
        r#"ports() { kubectl -n kubermatic get service nodeport-proxy -o jsonpath='{.spec.ports[*].name}'; }
        kubectl -n cluster-a create service nodeport new --tcp=443 --node-port=30444
        kubectl -n cluster-a annotate service new nodeport-proxy.k8s.io/expose=true
        until [[ $(ports) == *cluster-a-new-30444* ]]; do sleep 1; done
        kubectl -n cluster-a delete service new
        while [[ $(ports) == *cluster-a-new-30444* ]]; do sleep 1; done"#,
    )
    .await;
}

/// The shell blocks under one heading of the guide.
fn commands(heading: &str) -> String {
    let section = GUIDE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let blocks = section.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    blocks.collect()
}

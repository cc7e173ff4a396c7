//! The preflight on a cluster in which seedgate is installed.

use seedgate_harness::process;
use seedgate_harness::proxy::seedgate;
use serde_json::json;

use crate::{SEED, report};

const TENANT: &str = "---
kind: Service
metadata:
  name: api
  annotations: {nodeport-proxy.k8s.io/expose: Tunneling, seedgate.io/allow-from: 192.0.2.0/24}
spec: {ports: [{port: 443}]}
";

async fn installation(spec: &str) -> String {
    let proxy = format!(
        "{{apiVersion: seedgate.io/v1alpha1, kind: Proxy, metadata: {{name: door}}, spec: {spec}}}"
    );
    process::output(seedgate("").args(["manifests", "-f-"]), proxy.as_bytes()).await.stdout
}

#[tokio::test]
async fn it_finds_the_installation_and_its_ports_and_says_nothing_of_kubermatic() {
    for spec in ["{}", "{serve: {sniPort: 443, healthPort: 8003}}", "{serve: {sniPort: 0}}"] {
        let report = report("-f -", installation(spec).await + TENANT).await;
        assert_eq!(report["loadBalancer"], json!({ "service": "seedgate/door", "changes": [] }));
        assert_eq!(report["problems"][0]["reason"], "SourceAddressHidden");
        assert_eq!(report["differences"], json!([]));
        assert!(report["notes"].to_string().contains("pass its other flags"), "{report}");
    }
}

#[tokio::test]
async fn beside_kubermatics_proxy_it_still_checks_that_one() {
    let both = format!("{SEED}---\n{}", installation("{}").await);
    assert_eq!(report("-f -", both).await, report("-f -", SEED).await);
}

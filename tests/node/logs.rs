//! The docs' commands that read the logs of all replicas, as they are printed there.

use seedgate_kube_harness::node::isolated;

use crate::seed::Seed;

const PAGES: [&str; 2] =
    [include_str!("../../docs/migration.md"), include_str!("../../docs/troubleshooting.md")];

/// A replica that never starts. To kubectl it is like one that has just gone, or lost its node.
const UNREADABLE: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: unreadable
  namespace: seedgate
  labels: {app.kubernetes.io/name: seedgate, app.kubernetes.io/component: proxy}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: seedgate
      image: localhost/missing
      imagePullPolicy: Never
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
";

#[test]
fn a_replica_whose_log_cannot_be_read_is_named_and_hides_no_other() {
    isolated(async {
        let seed = Seed::start().await;
        seed.shell(
            "kubectl apply -k $DEPLOY/deployment
             kubectl -n seedgate rollout status deployment/seedgate --timeout=5m",
        )
        .await;
        seed.provide_address("seedgate", "seedgate").await;
        seed.kubectl_gets_through().await;
        seed.apply(UNREADABLE).await;
        seed.shell("while kubectl -n seedgate logs unreadable; do sleep 1; done").await;

        for page in PAGES {
            let command = logs_command(page)
                .replace("-n kubermatic", "-n seedgate")
                .replace("CLUSTER_ID", "cluster-a");
            let shown = seed.shell(&command).await;
            assert!(shown.contains(r#""route":"cluster-a/apiserver"#), "{command}\n{shown}");
            assert!(shown.contains(r#"pod "unreadable""#), "{command}\n{shown}");
        }
    });
}

/// The page's `kubectl logs -l` command, with the lines that continue it.
fn logs_command(page: &str) -> String {
    let joined = page.replace("|\n ", "|").replace("\\\n", "");
    joined.lines().find(|line| line.contains(" logs -l ")).unwrap().to_owned()
}

//! The pods of the reverse tunnel. The seed stands in for the remote cluster too.

use seedgate_kube_harness::cluster::Access;
use seedgate_kube_harness::node::isolated;

use crate::seed::{LOAD_BALANCER, REMOTE_NAME, Seed};

#[test]
fn the_hub_and_agent_pods_carry_kubectl_to_a_joined_cluster() {
    isolated(async {
        let seed = Seed::start().await;
        seed.shell(&format!(
            "kubectl create namespace seedgate
             kubectl label namespace seedgate pod-security.kubernetes.io/enforce=restricted
             helm -n seedgate install seedgate $DEPLOY/chart --set proxy.spec.replicas=1 \
                 --set proxy.spec.hub.hostname=hub.example.com,proxy.spec.hub.address={LOAD_BALANCER}:6443"
        ))
        .await;
        seed.provide_address("seedgate", "seedgate").await;
        seed.apply(&format!(
            "apiVersion: seedgate.io/v1alpha1\nkind: RemoteCluster\n\
             metadata: {{name: edge, namespace: seedgate}}\n\
             spec: {{hostnames: [{REMOTE_NAME}], tunnel: {{}}}}"
        ))
        .await;
        seed.shell(
            "kubectl -n seedgate wait --for=condition=HubReady proxy/seedgate --timeout=3m
             seedgate join edge --namespace seedgate | kubectl apply -f -
             kubectl -n seedgate wait --for=condition=Ready remotecluster/edge --timeout=3m",
        )
        .await;
        seed.kubectl_reaches(&Access {
            server: format!("https://{LOAD_BALANCER}:6443"),
            tls_server_name: Some(REMOTE_NAME.into()),
            ..seed.admin()
        })
        .await;
    });
}

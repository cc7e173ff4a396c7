//! The pods of the reverse tunnel. The seed stands in for the remote cluster too.

use seedgate_kube_harness::cluster::Access;
use seedgate_kube_harness::node::isolated;

use crate::gateways;
use crate::seed::{LOAD_BALANCER, REMOTE_NAME, Seed};

/// The Gateways share this node and its chart, because starting those takes longer than either check.
#[test]
fn kubectl_gets_through_the_hub_and_agent_pods_and_through_gateways() {
    isolated(async {
        let seed = Seed::start().await;
        seed.shell(&format!(
            "kubectl create namespace seedgate
             kubectl label namespace seedgate pod-security.kubernetes.io/enforce=restricted
             helm -n seedgate install seedgate deploy/chart --set proxy.spec.replicas=1 \
                 --set proxy.spec.hub.hostname=hub.example.com,proxy.spec.hub.address={LOAD_BALANCER}:6443"
        ))
        .await;
        tokio::join!(a_joined_cluster_answers(&seed), gateways::each_has_its_own_address(&seed));
    });
}

async fn a_joined_cluster_answers(seed: &Seed) {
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
}

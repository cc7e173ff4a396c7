//! An operator that stops between two writes, and a successor that can't read the cluster.

use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::Access;
use serde_json::json;

use seedgate_kube_harness::fleet::{Seed, forward};

const EDGE: &str = "RemoteCluster edge";
const SHOP: &str = "GlobalService shop";

/// Updates that the seed's API refuses for a while.
struct Freeze {
    resources: &'static str,
    /// One of them, as `kubectl patch` names it.
    sample: &'static str,
    /// What the operator then says of the RemoteCluster.
    edge: &'static str,
    /// What it says of the GlobalService.
    shop: &'static str,
}

const STATUSES: Freeze = Freeze {
    resources: "remoteclusters/status, globalservices/status",
    sample: "remotecluster edge --subresource=status",
    edge: "cannot update the status of the RemoteCluster edge",
    shop: "cannot update the status of the GlobalService shop",
};

const SLICES: Freeze = Freeze {
    resources: "endpointslices",
    sample: "endpointslice edge.api.ipv4",
    edge: "cannot update the EndpointSlice edge.api",
    shop: "cannot update the EndpointSlice shop.edge",
};

#[test]
fn a_successor_never_goes_back_to_older_addresses() {
    net::isolated(async {
        // The seed is its own remote cluster, and the only member of its GlobalService.
        let mut seed = Seed::start(None).await;
        seed.kubectl("create service loadbalancer front --tcp=80").await;
        let service = json!({ "namespace": "default", "name": "front" });
        let spec = json!({ "clusterSelector": {}, "service": service, "ports": [{ "port": 80 }] });
        seed.apply_resource(SHOP, spec).await;

        settle_at(&seed, "10.250.0.7").await;
        interrupt_a_move(&mut seed, "10.250.0.8", &STATUSES).await;
        let left_behind = published(&seed).await;
        seed.start_operator().await;
        seed.reports(EDGE, "Ready", "SecretNotFound").await;
        seed.reports(SHOP, "Ready", "Degraded").await;
        assert_eq!(published(&seed).await, left_behind);

        settle_at(&seed, "10.250.0.9").await;
        interrupt_a_move(&mut seed, "10.250.0.10", &SLICES).await;
        seed.start_operator().await;
        let finished = async || published(&seed).await == [["10.250.0.10"]; 2];
        wait::until("the successor finishes the move", finished).await;
    });
}

async fn settle_at(seed: &Seed, ip: &str) {
    move_the_balancer(seed, ip).await;
    move_the_api(seed, ip).await;
    seed.reports(EDGE, "Ready", "Reachable").await;
    seed.reports(SHOP, "Ready", "Serving").await;
    assert_eq!(published(seed).await, [[ip]; 2]);
}

async fn move_the_balancer(seed: &Seed, ip: &str) {
    let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": ip }] } } });
    seed.kubectl(&format!("patch service front --subresource=status --type=merge -p {status}"))
        .await;
}

async fn move_the_api(seed: &Seed, ip: &str) {
    forward(&format!("{ip}:7443"), seed.address).await;
    let tls_server_name = Some("kubernetes.default.svc".into());
    let access = Access { server: format!("https://{ip}:7443"), tls_server_name, ..seed.admin() };
    seed.register("edge", &access).await;
}

/// Stops the operator when it has got as far as the frozen writes, and takes the kubeconfig away.
async fn interrupt_a_move(seed: &mut Seed, ip: &str, freeze: &Freeze) {
    seed.apply(&freeze.policy()).await;
    wait::until("the policy is in force", async || freeze.holds(seed).await).await;
    move_the_api(seed, ip).await;
    seed.operator.until_output(freeze.edge).await;
    move_the_balancer(seed, ip).await;
    seed.operator.until_output(freeze.shop).await;
    seed.stop_operator().await;
    seed.kubectl("delete secret/edge validatingadmissionpolicybinding/frozen").await;
    wait::until("the policy is lifted", async || !freeze.holds(seed).await).await;
}

async fn published(seed: &Seed) -> [Vec<String>; 2] {
    [seed.endpoints("edge").await, seed.endpoints("shop").await]
}

impl Freeze {
    fn policy(&self) -> String {
        let resources = self.resources;
        format!(
            "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: frozen}}
spec:
  matchConstraints:
    resourceRules:
      - {{apiGroups: ['*'], apiVersions: ['*'], operations: [UPDATE], resources: [{resources}]}}
  validations: [{{expression: 'false'}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: frozen}}
spec: {{policyName: frozen, validationActions: [Deny]}}
"
        )
    }

    async fn holds(&self, seed: &Seed) -> bool {
        let words = format!("patch {} --type=merge -p {{}} --dry-run=server", self.sample);
        seed.try_kubectl(&seed.admin(), &words).await.stderr.contains("frozen")
    }
}

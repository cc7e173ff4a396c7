//! Acts in the seed after which a cluster behind NAT must be reachable, with nothing done inside it.

use http::Method;
use seedgate_harness::net::{self, LOCAL};
use seedgate_harness::process::{self, Process};
use seedgate_harness::{proxy, tools, wait};
use seedgate_kube_harness::cluster::{Access, collection_path};
use seedgate_kube_harness::fleet::{
    EDGE, HubPod, Nat, PROXY, Release, Seed, by_connect, get, resource, secret_text, until,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

const CONTROLLERS: &str = "endpointslice,garbagecollector";
const SECOND: &str = "RemoteCluster second";

#[test]
fn a_second_join_a_pruned_proxy_and_a_restore_lock_nobody_out() {
    net::isolated(async {
        let mut nat = Nat::start_with(Release::current(), CONTROLLERS).await;
        nat.seed.set_hub(json!({})).await;
        nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
        let (hub, name) = tokio::join!(nat.seed.start_hub(1), nat.join("edge"));

        let agents = a_second_join_leaves_the_first_agents_alone(&nat, &name).await;
        let hub = the_ca_outlives_its_proxy(&mut nat, hub).await;
        let backup = TempDir::new().unwrap();
        let (mut nat, hub) = a_new_seed_is_restored_from_a_backup(nat, hub, &backup).await;
        hanging_writes_hold_up_no_revocation(&nat, &hub).await;
        a_deletion_still_ends_access_after_a_restore(&mut nat, &hub).await;
        starting_over_is_explicit(&nat, &agents[0]).await;

        // The seed now has a new CA and a new key, as after a restore in the wrong order.
        follow_the_manual(&nat.seed, "Restoring", &backup).await;
        kubectl_reaches_both(&nat).await;
    });
}

async fn a_second_join_leaves_the_first_agents_alone(nat: &Nat, first: &str) -> [Process; 2] {
    let words = format!("-n seedgate-agent get deployment/{first} secret/{first} -ojson");
    let before = nat.remote_kubectl(&words, "").await;
    nat.seed.apply_resource(SECOND, json!({ "tunnel": {} })).await;
    let second = nat.join("second").await;
    assert_eq!(nat.remote_kubectl(&words, "").await, before);
    assert_eq!(nat.join("second --agent-name=chosen").await, "chosen");

    let agents = [nat.start_agent(first).await, nat.start_agent(&second).await];
    kubectl_reaches_both(nat).await;
    agents
}

async fn the_ca_outlives_its_proxy(nat: &mut Nat, hub: HubPod) -> HubPod {
    // The clusters name no Proxy, and must not move to this one.
    nat.seed
        .apply_resource("Proxy seed/spare", json!({ "hub": { "hostname": "spare.test" } }))
        .await;
    nat.seed.reports("Proxy seed/spare", "CertificatesReady", "Issued").await;

    let spec = get(&nat.seed, PROXY).await["spec"].take();
    nat.seed.kubectl("-n seed delete proxy public --cascade=foreground").await;
    nat.seed.kubectl(&format!("-n seed delete pod {} --force", hub.name)).await;
    drop(hub);
    for object in
        ["Deployment seed/public", "Deployment seed/public-hub", "ServiceAccount seed/public"]
    {
        until(&nat.seed, object, Value::is_null).await;
    }
    let (message, _) = nat.seed.reports(EDGE, "Ready", "NoHub").await;
    assert!(message.contains("seed/public with spec.hub, which the agents trust"), "{message}");

    nat.seed.apply_resource(PROXY, spec).await;
    nat.seed.restart_proxy().await;
    let hub = nat.seed.start_hub(2).await;
    kubectl_reaches_both(nat).await;
    hub
}

/// The commands are those of the manual. The published objects come back too, without their owners.
async fn a_new_seed_is_restored_from_a_backup(
    nat: Nat,
    hub: HubPod,
    folder: &TempDir,
) -> (Nat, HubPod) {
    follow_the_manual(&nat.seed, "Making a backup", folder).await;
    let former_uid = get(&nat.seed, EDGE).await["metadata"]["uid"].take();
    let mut published = Vec::new();
    for object in ["Service edge", "EndpointSlice edge.api.ipv4"] {
        let mut copy = get(&nat.seed, object).await;
        let Value::Object(metadata) = &mut copy["metadata"] else { panic!("no {object}") };
        metadata.retain(|key, _| ["namespace", "name", "labels"].contains(&key.as_str()));
        published.push(copy);
    }

    let Nat { seed, remote, host } = nat;
    drop((seed, hub));
    let seed = Seed::start(Some(CONTROLLERS)).await;
    for object in &published {
        seed.apply_object(object).await;
    }
    follow_the_manual(&seed, "Restoring", folder).await;
    // The spare Proxy is the older one this time.
    seed.apply_resource("Proxy default/a-spare", json!({ "hub": { "hostname": "spare.test" } }))
        .await;
    seed.reports("Proxy default/a-spare", "CertificatesReady", "Issued").await;
    seed.set_hub(json!({})).await;
    let hub = seed.start_hub(3).await;

    let nat = Nat { seed, remote, host };
    kubectl_reaches_both(&nat).await;
    assert_ne!(get(&nat.seed, EDGE).await["metadata"]["uid"], former_uid);
    assert_eq!(nat.seed.endpoints("edge").await, [hub.host.address.to_string()]);
    (nat, hub)
}

/// A webhook takes connections and never answers, so each write of a Secret in `slow` hangs.
async fn hanging_writes_hold_up_no_revocation(nat: &Nat, hub: &HubPod) {
    const SLOW: usize = 20;
    let seed = &nat.seed;
    let webhook = TcpListener::bind((LOCAL, 9443)).await.unwrap();
    seed.create_namespace("slow").await;
    seed.apply(&format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: slow}}
webhooks:
  - name: slow.example.test
    clientConfig: {{url: 'https://{LOCAL}:9443'}}
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: slow}}}}
    rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30"
    ))
    .await;
    let trial = format!("{}?dryRun=All", collection_path("Secret", "slow"));
    let sample = json!({ "metadata": { "name": "sample" } });
    let is_called = async || {
        tokio::select! {
            _ = seed.request(Method::POST, &trial, sample.clone()) => false,
            _ = webhook.accept() => true,
        }
    };
    wait::until("the webhook is in force", is_called).await;

    for number in 0..SLOW {
        seed.apply_object(&resource(
            &format!("RemoteCluster slow/c{number}"),
            json!({ "tunnel": {} }),
        ))
        .await;
    }
    seed.kubectl("delete remotecluster second").await;
    seed.apply_resource("RemoteCluster quick", json!({ "tunnel": {} })).await;
    let is_revoked = async || {
        let scrape = proxy::get_at((hub.host.address, 8002), "/metrics").await;
        scrape.is_some_and(|(_, text)| {
            text.contains("default/edge") && !text.contains("default/second")
        })
    };
    wait::until("the hub has dropped the cluster", is_revoked).await;
    seed.reports("RemoteCluster quick", "Ready", "NoAgent").await;
    let mut secrets = seed.operator_writes();
    secrets.retain(|write| write.resource == "secrets" && write.code.is_none());
    assert!(secrets.len() >= SLOW, "only {} writes still hang", secrets.len());
    seed.kubectl("delete validatingwebhookconfiguration slow").await;
}

/// The garbage collector takes the owner off the Secret, which then looks much like a restored one.
async fn a_deletion_still_ends_access_after_a_restore(nat: &mut Nat, hub: &HubPod) {
    let key = secret_text(&get(&nat.seed, "Secret edge-agent").await, "tls.key");
    nat.seed.stop_operator().await;
    nat.seed.kubectl("delete remotecluster edge --cascade=orphan").await;
    nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
    nat.seed.start_operator().await;
    nat.seed.reports(EDGE, "Ready", "NameTaken").await;
    wait::until("the tunnel is cut", async || !nat.is_reachable().await).await;

    nat.seed.kubectl("delete secret edge-agent").await;
    nat.seed.reports(EDGE, "Ready", "NoAgent").await;
    assert_ne!(secret_text(&get(&nat.seed, "Secret edge-agent").await, "tls.key"), key);
    hub.until_metric(r#"seedgate_hub_agents{cluster="default/edge"} 0"#).await;
}

async fn starting_over_is_explicit(nat: &Nat, agent: &Process) {
    let trusted = async || secret_text(&get(&nat.seed, "Secret seed/public-hub").await, "ca.crt");
    let former = trusted().await;
    assert!(!agent.stderr().contains("BadSignature"));
    nat.seed.kubectl("-n seed delete secret public-hub-ca").await;
    wait::until("there is a new CA", async || trusted().await != former).await;
    nat.seed.kubectl("-n seed delete secret public-hub").await;
    agent.until_output("BadSignature").await;
    assert!(!trusted().await.contains(&former));
}

async fn kubectl_reaches_both(nat: &Nat) {
    nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
    let tls_server_name = Some("kubernetes.default.svc".into());
    let second = Access { tls_server_name, ..by_connect(nat.remote.admin(), "second") };
    nat.seed.kubectl_reaches(&second, "marker").await;
}

async fn follow_the_manual(seed: &Seed, heading: &str, folder: &TempDir) {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut extract = tools::command("bash");
    extract.arg(format!("{root}/scripts/guide-commands")).arg(format!("{root}/docs/backup.md"));
    let commands = process::run(extract.arg(heading)).await;

    let kubectl = tools::find("kubectl");
    let script = format!("PATH={}:$PATH\n{commands}", kubectl.parent().unwrap().display());
    let mut shell = tools::command("bash");
    shell.env("KUBECONFIG", seed.kubeconfig()).env("KUBECACHEDIR", folder.path().join("cache"));
    process::run(shell.current_dir(folder).args(["-euo", "pipefail", "-c", &script])).await;
}

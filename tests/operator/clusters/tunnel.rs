//! Clusters that are registered with a tunnel.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use seedgate_harness::net::{self, LOCAL};
use seedgate_harness::process::{self, Process};
use seedgate_harness::{tools, wait};
use seedgate_kube_harness::fleet::{
    EDGE, HubPod, Nat, PROXY, by_connect, get, resource, secret_text, until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

#[test]
fn a_cluster_behind_nat_outlives_a_hub_and_an_agent_but_not_its_deletion() {
    net::isolated(async {
        let mut nat = Nat::start().await;
        nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
        nat.seed.reports(EDGE, "Ready", "NoHub").await;
        for (words, cause) in
            [("edge --timeout=0s", "no Proxy has spec.hub"), ("other", "no such RemoteCluster")]
        {
            let done = nat.try_join(words).await;
            assert!(
                done.code == Some(2) && done.stdout.is_empty() && done.stderr.contains(cause),
                "{done:?}"
            );
        }
        nat.seed.set_hub(json!({})).await;
        nat.seed.reports(PROXY, "CertificatesReady", "Issued").await;
        nat.seed.reports(PROXY, "HubReady", "Unavailable").await;
        let mut first = nat.seed.start_hub(1).await;
        let second = nat.seed.start_hub(2).await;
        nat.seed.reports(PROXY, "HubReady", "Available").await;
        assert!(nat.seed.reports(EDGE, "Ready", "NoAgent").await.1["hasBeenReady"].is_null());
        the_hub_may_touch_only_its_own_two_objects(&nat).await;

        let name = nat.join("edge").await;
        let mut agents = [nat.start_agent(&name).await, nat.start_agent(&name).await];
        for hub in [&first, &second] {
            hub.until_metric(r#"seedgate_hub_agents{cluster="default/edge"} 2"#).await;
        }
        let port = is_held_by(&nat, &[&first, &second]).await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
        nat.seed.kubectl_reaches(&by_connect(nat.remote.admin(), "edge"), "marker").await;
        sees_a_new_namespace(&nat, &watch(&nat).await, "watched").await;
        until(&nat.seed, EDGE, |edge| {
            let status = &edge["status"];
            status["tunnel"]["agents"] == 2 && status["version"].is_string()
        })
        .await;
        nat.seed.assert_a_restart_writes_nothing(&[]).await;

        // The hub's host vanishes without a word, and Kubernetes doesn't notice either.
        net::ip(&format!("link set {} down", first.host.link)).await;
        first.process.kill().await;
        no_connection_fails(&nat).await;
        nat.seed.kubectl(&format!("-n seed delete pod {} --force", first.name)).await;
        is_held_by(&nat, &[&second]).await;
        until(&nat.seed, "ConfigMap seed/public-hub", |reports| {
            reports["data"].get(&first.name).is_none()
        })
        .await;

        agents[0].kill().await;
        second.until_metric(r#"seedgate_hub_agents{cluster="default/edge"} 1"#).await;
        no_connection_fails(&nat).await;
        let third = nat.seed.start_hub(3).await;
        assert_eq!(is_held_by(&nat, &[&second, &third]).await, port);

        // It is deleted and made again while the operator isn't looking.
        let mut watching = watch(&nat).await;
        nat.seed.stop_operator().await;
        nat.seed.kubectl("delete remotecluster edge").await;
        nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
        nat.seed.start_operator().await;
        watching.exit().await;
        let (_, status) = nat.seed.reports(EDGE, "Ready", "NoAgent").await;
        assert_ne!(status["tunnel"]["port"], port);
        agents[1].until_output("join again").await;
        assert!(!nat.is_reachable().await);

        // The agent that is running takes the new key from its Secret.
        assert_eq!(nat.join("edge").await, name);
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;

        a_burst_of_clusters_takes_few_writes(&nat).await;
        // By now the tunnel to the hub that vanished has been given up.
        agents[1].until_output("silent for 30s").await;

        nat.seed
            .kubectl(r#"-n seed patch proxy public --type=merge -p {"spec":{"hub":null}}"#)
            .await;
        nat.seed.reports(EDGE, "Ready", "NoHub").await;
        until(&nat.seed, "Deployment seed/public-hub", Value::is_null).await;
        until(&nat.seed, PROXY, |proxy| !proxy["status"].to_string().contains("HubReady")).await;
        nat.seed.kubectl("delete remotecluster edge").await;
        until(&nat.seed, "Secret edge-agent", Value::is_null).await;
    });
}

#[test]
fn certificates_renew_under_traffic_also_with_a_new_ca() {
    net::isolated(async {
        let nat = Nat::start().await;
        nat.seed.set_hub(json!({ "additionalSANs": ["other.test", LOCAL] })).await;
        nat.seed.apply_resource(EDGE, json!({ "hostnames": ["edge.test"], "tunnel": {} })).await;
        let (hub, name) = tokio::join!(nat.seed.start_hub(1), nat.join("edge"));
        let mut agent = nat.start_agent(&name).await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
        let watching = watch(&nat).await;

        let text = openssl(
            "x509 -noout -ext subjectAltName",
            &stored(&nat, "Secret seed/public-hub", "tls.crt").await,
        )
        .await;
        assert!(
            text.contains(&format!("DNS:hub.test, DNS:other.test, IP Address:{LOCAL}")),
            "{text}"
        );

        let renew = async {
            let (short_lived, expired) = a_users_ca_takes_over(&nat).await;
            wait::until("the first short certificate has expired", async || {
                jiff::Timestamp::now() > expired
            })
            .await;
            short_lived
        };
        let steady = async {
            loop {
                assert!(nat.is_reachable().await, "a connection has failed");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        let expired = tokio::select! {
            expired = renew => expired,
            () = steady => unreachable!(),
        };
        sees_a_new_namespace(&nat, &watching, "renewed").await;

        // A restarted agent has stored its renewals, and comes back. An expired one doesn't.
        agent.kill().await;
        assert_eq!(nat.seed.reports(EDGE, "Ready", "NoAgent").await.1["hasBeenReady"], true);
        let mut command = nat.seed.release.command();
        command.args([
            "agent",
            "--health-port=0",
            "--server-name=hub.test",
            "--target=127.0.0.1:1",
        ]);
        let late = Process::start(
            command.arg(format!("--hub={LOCAL}:6443")).arg("--dir").arg(expired.path()),
        );
        let _agent = nat.start_agent(&name).await;
        hub.until_metric("expired_certificate").await;
        late.until_output("expired").await;
        nat.seed.kubectl_reaches(&nat.outside(), "marker").await;
        hub.until_metric(r#"seedgate_hub_agents{cluster="default/edge"} 1"#).await;

        // A new key is the way to revoke a leaked one.
        nat.seed.kubectl("delete secret edge-agent").await;
        hub.until_metric("unknown_cluster").await;
        nat.seed.reports(EDGE, "Ready", "NoAgent").await;
        // The CA has changed since the first join, and the agents still have their name.
        assert_eq!(nat.join("edge").await, name);
    });
}

/// Switches to a CA with a PKCS #1 key, as cert-manager makes them, and to short lifetimes.
///
/// Returns the agents' first files from that CA, and the time when they expire.
async fn a_users_ca_takes_over(nat: &Nat) -> (TempDir, jiff::Timestamp) {
    let with_ca = json!({
        "lifetime": "30s",
        "additionalSANs": ["other.test", LOCAL],
        "caSecretRef": { "name": "ours" },
    });
    nat.seed.set_hub(with_ca).await;
    nat.seed.reports(PROXY, "CertificatesReady", "SecretNotFound").await;
    let key = openssl("genrsa -traditional 2048", "").await;
    let request = format!(
        "req -x509 -subj /O=Example/CN=Ours -key {}",
        nat.seed.file("ours.key", &key).display()
    );
    let ca = openssl(&request, "").await;
    nat.seed.put_secret("seed/ours", &[("tls.crt", &ca), ("tls.key", "")]).await;
    nat.seed.reports(PROXY, "CertificatesReady", "InvalidCA").await;
    nat.seed.put_secret("seed/ours", &[("tls.crt", &ca), ("tls.key", &key)]).await;
    nat.seed.reports(PROXY, "CertificatesReady", "Issued").await;

    let secret = until(&nat.seed, "Secret edge-agent", |secret| {
        secret_text(secret, "ca.crt").starts_with(&ca)
    })
    .await;
    let folder = TempDir::new().unwrap();
    for name in ["ca.crt", "tls.crt", "tls.key"] {
        fs::write(folder.path().join(name), secret_text(&secret, name)).unwrap();
    }
    let verify = format!(
        "verify -no_check_time -purpose sslclient -CAfile {}",
        nat.seed.file("ours.crt", &ca).display()
    );
    openssl(&verify, &secret_text(&secret, "tls.crt")).await;
    (folder, jiff::Timestamp::now() + Duration::from_secs(31))
}

async fn the_hub_may_touch_only_its_own_two_objects(nat: &Nat) {
    let hub = nat.seed.service_account("seed", "public-hub").await;
    for (request, answer) in [
        ("get secret/public-hub", "yes"),
        ("patch secret/public-hub", "no"),
        ("get secret/public-hub-ca", "no"),
        ("list secrets", "no"),
        ("get secret/edge-agent -n default", "no"),
        ("create endpointslices", "no"),
    ] {
        assert_eq!(
            nat.seed.try_kubectl(&hub, &format!("auth can-i {request}")).await.stdout.trim(),
            answer,
            "{request}"
        );
    }
}

async fn a_burst_of_clusters_takes_few_writes(nat: &Nat) {
    const COUNT: usize = 40;
    let before = nat.seed.operator_writes().len();
    let names = || (0..COUNT).map(|number| format!("RemoteCluster many-{number}"));
    let items: Vec<_> = names().map(|name| resource(&name, json!({ "tunnel": {} }))).collect();
    nat.seed
        .apply(&json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string())
        .await;
    let mut ports = HashSet::new();
    for name in names() {
        ports.insert(nat.seed.reports(&name, "Ready", "NoAgent").await.1["tunnel"]["port"].take());
    }
    assert_eq!(ports.len(), COUNT);
    // For each a key, a certificate, a Service, a status, and at most one new registry.
    let writes = nat.seed.operator_writes().len() - before;
    assert!(writes <= 5 * COUNT, "{writes} writes");
    assert!(nat.is_reachable().await);
}

/// Waits until the cluster is published on exactly these hubs, and returns its port.
async fn is_held_by(nat: &Nat, hubs: &[&HubPod]) -> Value {
    let wanted: Vec<String> = hubs.iter().map(|hub| hub.host.address.to_string()).collect();
    wait::until(&format!("the endpoints are {wanted:?}"), async || {
        nat.seed.endpoints("edge").await == wanted
    })
    .await;
    nat.seed.reports(EDGE, "Ready", "Connected").await.1["tunnel"]["port"].take()
}

async fn no_connection_fails(nat: &Nat) {
    for number in 0..20 {
        assert!(nat.is_reachable().await, "connection {number} failed");
    }
}

/// kubectl doesn't resume a watch, so it lives exactly as long as its connection.
async fn watch(nat: &Nat) -> Process {
    let mut command = nat.seed.kubectl_with(&nat.seed.save(&nat.outside()));
    let watching = Process::start(command.args(["get", "namespaces", "--watch", "-oname"]));
    watching.until_output("namespace/marker").await;
    watching
}

async fn sees_a_new_namespace(nat: &Nat, watching: &Process, name: &str) {
    nat.remote_kubectl(&format!("create namespace {name}"), "").await;
    watching.until_output(&format!("namespace/{name}")).await;
}

async fn stored(nat: &Nat, secret: &str, key: &str) -> String {
    secret_text(&get(&nat.seed, secret).await, key)
}

async fn openssl(words: &str, input: &str) -> String {
    let done =
        process::output(tools::command("openssl").args(words.split(' ')), input.as_bytes()).await;
    assert_eq!(done.code, Some(0), "openssl {words}: {}", done.stderr);
    done.stdout
}

//! Clusters that are registered with a kubeconfig.

use std::fs;

use futures::FutureExt;
use k8s_openapi::ByteString;
use seedgate_harness::net::{self, Host};
use seedgate_harness::{process, tools, wait};
use seedgate_kube_harness::cluster::{Access, Cluster, Options, User};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::profiles;
use seedgate_kube_harness::fleet::{Seed, by_connect, by_sni, forward, get, resource, until};

const EDGE: &str = "RemoteCluster edge";

#[test]
fn a_registered_cluster_is_published_followed_and_withdrawn() {
    net::isolated(async {
        let host = Host::start(1).await;
        let names = &[
            "edge.test",
            "alias.test",
            "edge.default.svc.cluster.local",
            "api.moving.test",
            "shop.test",
        ];
        let options = Options { host: Some(&host), names, ..Options::default() };
        let (mut seed, mut remote) = tokio::join!(Seed::start(None), Cluster::start_with(options));
        remote.create_namespace("marker").await;

        kubectl_reaches_it_by_sni_and_by_proxy_url(&seed, &remote).await;
        odd_managed_fields_hold_up_nobody(&seed).await;
        a_restart_writes_nothing_and_drift_is_undone(&mut seed, &remote).await;
        a_bad_secret_is_reported_and_takes_nothing_from_users(&seed, &remote).await;
        a_secret_of_cluster_api_is_taken_as_it_is(&seed, &remote).await;
        denied_addresses_are_never_dialled(&seed, &remote).await;
        a_server_that_is_the_load_balancer_is_refused(&seed, &remote).await;
        profiles::are_published_followed_and_withdrawn(&mut seed, &remote).await;
        a_name_is_followed_when_it_moves(&seed, &remote).await;
        a_service_of_the_same_name_is_left_alone(&seed, &remote).await;
        the_api_refuses_what_cannot_work(&seed).await;

        remote.kill().await;
        let (message, status) = seed.reports(EDGE, "Ready", "Unreachable").await;
        assert!(message.starts_with(&remote.address.to_string()), "{message}");
        assert_eq!(status["addresses"], json!([remote.address]));

        seed.kubectl("delete remotecluster edge").await;
        until(&seed, "Service edge", Value::is_null).await;
        wait::until("its slices are gone", async || seed.endpoints("edge").await.is_empty()).await;
        assert!(!get(&seed, "Secret edge").await.is_null());
    });
}

async fn kubectl_reaches_it_by_sni_and_by_proxy_url(seed: &Seed, remote: &Cluster) {
    let spec = json!({
        "hostnames": ["edge.test", "alias.test"],
        "kubeconfigSecretRef": { "name": "edge" },
    });
    seed.apply_resource(EDGE, spec).await;
    seed.reports(EDGE, "Ready", "SecretNotFound").await;
    // A user without any role is enough for the probes.
    seed.put_secret("edge", &[("kubeconfig", &remote.user("probe").kubeconfig())]).await;
    let (_, status) = seed.reports(EDGE, "Ready", "Reachable").await;
    assert_eq!(status["version"], remote.client().apiserver_version().await.unwrap().git_version);
    assert_eq!(status["addresses"], json!([remote.address]));

    // Only the remote cluster's CA is trusted, and only it knows the client's certificate.
    for access in [
        by_sni(remote.admin(), "edge.test"),
        by_sni(remote.admin(), "alias.test"),
        by_connect(remote.admin(), "edge"),
    ] {
        seed.kubectl_reaches(&access, "marker").await;
    }
    let standard_name = Some("kubernetes.default.svc".into());
    seed.kubectl_reaches(
        &Access { tls_server_name: standard_name, ..by_connect(remote.admin(), "edge") },
        "marker",
    )
    .await;

    let restrict =
        r#"patch remotecluster edge --type=merge -p {"spec":{"allowFrom":["192.0.2.0/24"]}}"#;
    seed.kubectl(restrict).await;
    let access = by_connect(remote.admin(), "edge");
    wait::until("others are kept out", async || {
        seed.try_kubectl(&access, "get --raw /api").await.stderr.contains("Forbidden")
    })
    .await;
    let spec = r#"{"spec":{"allowFrom":null,"healthCheck":"/readyz"}}"#;
    seed.kubectl(&format!("patch remotecluster edge --type=merge -p {spec}")).await;
    seed.kubectl_reaches(&access, "marker").await;
    let service = seed.kubectl("get service edge -o yaml").await;
    assert!(service.contains("seedgate.io/health-check: /readyz"), "{service}");
}

/// The operator watches these objects, and the restart that follows has to list them.
async fn odd_managed_fields_hold_up_nobody(seed: &Seed) {
    let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({ "f:a": inner }));
    for (name, fields, time) in
        [("deep", nested(200), "2020-01-01T00:00:00Z"), ("late", nested(1), "9999-12-31T23:59:59Z")]
    {
        let entry = json!({
            "manager": "tenant", "operation": "Update", "apiVersion": "v1", "time": time,
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        });
        let labels = json!({ "seedgate.io/remote": "true" });
        let metadata = json!({ "name": name, "labels": labels, "managedFields": [entry] });
        let object = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata });
        let file = seed.file(name, &object.to_string());
        let path = "/api/v1/namespaces/default/configmaps";
        seed.kubectl(&format!("create --raw {path} -f {}", file.display())).await;
        let stored = seed.kubectl(&format!("get --raw {path}/{name}")).await;
        assert!(stored.contains(time) && stored.contains(&fields.to_string()), "{stored}");
    }
}

async fn a_restart_writes_nothing_and_drift_is_undone(seed: &mut Seed, remote: &Cluster) {
    seed.reports(EDGE, "Ready", "Reachable").await;
    seed.assert_a_restart_writes_nothing(&[remote]).await;

    seed.kubectl("delete service/edge endpointslice/edge.api.ipv4").await;
    until(seed, "Service edge", |service| !service.is_null()).await;
    wait::until("the slice is back", async || seed.endpoints("edge").await.len() == 1).await;
}

async fn a_bad_secret_is_reported_and_takes_nothing_from_users(seed: &Seed, remote: &Cluster) {
    let trace = seed.file("trace", "");
    let mut with_exec: Value = serde_json::from_str(&remote.admin().kubeconfig()).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let exec = json!({ "apiVersion": version, "command": "rm", "args": [trace] });
    with_exec["users"][0]["user"] = json!({ "exec": exec });
    for (kubeconfig, reason, cause) in [
        (
            Access { user: User::Token("wrong".into()), ..remote.admin() }.kubeconfig(),
            "Unauthorized",
            "401",
        ),
        (with_exec.to_string(), "InvalidKubeconfig", "`exec`"),
        (Access { ca: seed.ca.pem(), ..remote.admin() }.kubeconfig(), "Unreachable", "certificate"),
        (by_connect(remote.admin(), "edge").kubeconfig(), "InvalidKubeconfig", "`proxy-url`"),
    ] {
        seed.put_secret("edge", &[("kubeconfig", &kubeconfig)]).await;
        let (message, status) = seed.reports(EDGE, "Ready", reason).await;
        assert!(message.contains(cause), "{message}");
        assert_eq!(status["addresses"], json!([remote.address]));
    }
    assert!(trace.exists(), "the kubeconfig's program has run");
    seed.kubectl_reaches(&by_sni(remote.admin(), "edge.test"), "marker").await;
    seed.put_secret("edge", &[("kubeconfig", &remote.admin().kubeconfig())]).await;
    seed.reports(EDGE, "Ready", "Reachable").await;
}

/// Cluster API makes RSA keys, and writes them as PKCS #1.
async fn a_secret_of_cluster_api_is_taken_as_it_is(seed: &Seed, remote: &Cluster) {
    let key = process::run(tools::command("openssl").args(["genrsa", "-traditional"])).await;
    assert!(key.starts_with("-----BEGIN RSA PRIVATE KEY-----"));
    let mut openssl = tools::command("openssl");
    openssl.args(["req", "-x509", "-subj", "/O=system:masters/CN=kubernetes-admin"]);
    openssl.args(["-addext", "extendedKeyUsage=clientAuth", "-key"]).arg(seed.file("rsa", &key));
    let certificate = process::run(&mut openssl).await;
    // The harness's CA signs only keys of its own, and the apiserver follows this file.
    remote.file("ca.crt", &(remote.ca.pem() + &certificate));

    let base64 = |pem: String| json!(ByteString(pem.into())).as_str().unwrap().to_owned();
    let [ca, certificate, key] = [remote.ca.pem(), certificate, key].map(base64);
    let address = remote.address;
    let kubeconfig = format!(
        "apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: https://{address}
  name: capi
contexts:
- context:
    cluster: capi
    user: capi-admin
  name: capi-admin@capi
current-context: capi-admin@capi
kind: Config
preferences: {{}}
users:
- name: capi-admin
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
    );
    let labels = json!({ "cluster.x-k8s.io/cluster-name": "capi" });
    seed.apply_object(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "namespace": "default", "name": "capi-kubeconfig", "labels": labels },
        "type": "cluster.x-k8s.io/secret",
        "stringData": { "value": kubeconfig },
    }))
    .await;
    let spec = json!({ "kubeconfigSecretRef": { "name": "capi-kubeconfig" } });
    seed.apply_resource("RemoteCluster capi", spec).await;
    seed.reports("RemoteCluster capi", "Ready", "Reachable").await;
    seed.kubectl("delete remotecluster capi").await;
}

async fn denied_addresses_are_never_dialled(seed: &Seed, remote: &Cluster) {
    let listener = TcpListener::bind("0.0.0.0:7443").await.unwrap();
    for (number, host) in
        ["127.0.0.1", "localhost", "2130706433", "[::ffff:10.250.0.200]"].iter().enumerate()
    {
        let name = format!("denied-{number}");
        let access = by_sni(remote.admin(), "edge.test");
        seed.register(&name, &Access { server: format!("https://{host}:7443"), ..access }).await;
        seed.reports(&format!("RemoteCluster {name}"), "Ready", "AddressDenied").await;
        assert_eq!(seed.endpoints(&name).await, [""; 0]);
    }
    assert!(listener.accept().now_or_never().is_none());
}

/// The probe would succeed, because the proxy passes it on to the cluster `edge`.
async fn a_server_that_is_the_load_balancer_is_refused(seed: &Seed, remote: &Cluster) {
    let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": net::LOCAL }] } } });
    seed.kubectl(&format!(
        "patch -nseed service public --subresource=status --type=merge -p {status}"
    ))
    .await;
    until(seed, "Proxy seed/public", |found| found["status"]["address"].is_string()).await;
    seed.register("loop", &by_sni(remote.admin(), "edge.test")).await;
    let (message, _) = seed.reports("RemoteCluster loop", "Ready", "AddressDenied").await;
    assert!(message.contains("the load balancer of the Proxy seed/public"), "{message}");
    assert_eq!(seed.endpoints("loop").await, [""; 0]);
    seed.kubectl("delete remotecluster loop").await;
}

async fn a_name_is_followed_when_it_moves(seed: &Seed, remote: &Cluster) {
    // The mount is seen only in the test's own namespaces.
    let hosts = seed.file("hosts", &format!("{} api.moving.test\n", remote.address.ip()));
    process::run(tools::command("mount").arg("--bind").arg(&hosts).arg("/etc/hosts")).await;
    let port = remote.address.port();
    seed.register(
        "moving",
        &Access { server: format!("https://api.moving.test:{port}"), ..remote.admin() },
    )
    .await;
    let is_at = async |addresses: Value| {
        until(seed, "RemoteCluster moving", |found| found["status"]["addresses"] == addresses).await
    };
    is_at(json!([remote.address])).await;

    // Nothing answers on the last address, so it is left out.
    let moved = [format!("10.250.0.7:{port}"), format!("[{}]:{port}", net::LOCAL_V6)];
    for address in &moved {
        forward(address, remote.address).await;
    }
    let lines =
        ["10.250.0.7", net::LOCAL_V6, "10.250.0.8"].map(|ip| format!("{ip} api.moving.test\n"));
    fs::write(&hosts, lines.concat()).unwrap();
    is_at(json!(moved)).await;
    let followed = async || seed.endpoints("moving").await == ["10.250.0.7", net::LOCAL_V6];
    wait::until("both addresses are published", followed).await;

    fs::write(&hosts, "10.250.0.200 api.moving.test\n").unwrap();
    seed.reports("RemoteCluster moving", "Ready", "AddressDenied").await;
    assert_eq!(seed.endpoints("moving").await, [""; 0]);
}

async fn a_service_of_the_same_name_is_left_alone(seed: &Seed, remote: &Cluster) {
    seed.kubectl("create service clusterip taken --tcp=443").await;
    let before = get(seed, "Service taken").await;
    seed.register("taken", &remote.admin()).await;
    seed.reports("RemoteCluster taken", "Ready", "NameTaken").await;
    assert_eq!(seed.endpoints("taken").await, [""; 0]);

    // The second deletion shows that the operator has seen the first.
    seed.kubectl("delete remotecluster taken denied-0").await;
    until(seed, "Service denied-0", Value::is_null).await;
    assert_eq!(get(seed, "Service taken").await, before);
}

async fn the_api_refuses_what_cannot_work(seed: &Seed) {
    let named = |names: &[&str]| {
        let services: Value =
            names.iter().map(|name| json!({ "name": name, "port": 80 })).collect();
        json!({ "tunnel": { "services": services } })
    };
    let hub = |hub| json!({ "hub": hub });
    for (object, spec, cause) in [
        ("RemoteCluster a", json!({}), "exactly one of"),
        (
            "RemoteCluster a",
            json!({ "tunnel": {}, "kubeconfigSecretRef": { "name": "a" } }),
            "exactly one of",
        ),
        ("RemoteCluster a.b", json!({ "tunnel": {} }), "becomes a Service's"),
        (
            "RemoteCluster a",
            json!({ "tunnel": {}, "hostnames": ["https://a.test"] }),
            "spec.hostnames[0]",
        ),
        ("RemoteCluster a", named(&["apiserver"]), "always carries"),
        ("RemoteCluster a", named(&["b", "b"]), "the same name"),
        ("RemoteCluster a-name-of-thirty-one-characters", named(&[&"s".repeat(32)]), "at most 63"),
        ("RemoteCluster a", json!({ "tunnel": {}, "allowFrom": ["office"] }), "must be a CIDR"),
        (
            "GlobalService a",
            json!({
                "clusterSelector": {},
                "service": { "namespace": "a", "name": "a" },
                "ports": [{ "port": 70000 }],
            }),
            "65535",
        ),
        (
            "Proxy a",
            hub(json!({ "hostname": "hub.test", "certificates": { "lifetime": "1s" } })),
            "from 10s",
        ),
        (
            "Proxy a",
            json!({ "hub": { "hostname": "hub.test" }, "serve": { "sniPort": 0 } }),
            "through the SNI port",
        ),
    ] {
        let mut command = seed.kubectl_with(&seed.kubeconfig());
        let done = process::output(
            command.args(["create", "-f-"]),
            resource(object, spec).to_string().as_bytes(),
        )
        .await;
        assert!(done.code == Some(1) && done.stderr.contains(cause), "{cause}: {done:?}");
    }
}

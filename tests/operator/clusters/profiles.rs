//! ClusterProfiles. These checks share the apiservers of the test in `direct`.

use http::Method;
use k8s_openapi::ByteString;
use seedgate_harness::net::LOCAL;
use seedgate_harness::{process, tools, wait};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};

use seedgate_kube_harness::fleet::{Seed, get};

const PROFILES: &str = "/apis/multicluster.x-k8s.io/v1alpha1/namespaces/default/clusterprofiles";

/// The Proxy has an address, and `remote` has the namespace `marker` and the name `shop.test`.
pub(super) async fn are_published_followed_and_withdrawn(seed: &mut Seed, remote: &Cluster) {
    seed.put_secret("shop", &[("value", &remote.admin().kubeconfig())]).await;
    register(seed, "shop", &[]).await;

    the_operator_waits_for_the_definition(seed).await;
    kubectl_gets_through_with_the_access_provider(seed, remote).await;
    a_tunnelled_cluster_has_the_ca_of_its_spec(seed, remote).await;
    what_others_add_stays_and_labels_follow(seed).await;
    a_bad_secret_changes_only_the_health(seed, remote).await;
    a_restored_profile_is_adopted_and_anothers_is_left_alone(seed).await;

    store_a_deeply_nested_profile(seed).await;
    seed.assert_a_restart_writes_nothing(&[remote]).await;

    seed.kubectl("delete remotecluster shop").await;
    until(seed, "shop", Value::is_null).await;
    seed.stop_operator().await;
    seed.kubectl("delete remotecluster restored").await;
    seed.start_operator().await;
    until(seed, "restored", Value::is_null).await;
}

async fn the_operator_waits_for_the_definition(seed: &mut Seed) {
    let mut helm = tools::command("helm");
    helm.env("KUBECONFIG", seed.kubeconfig()).args(["upgrade", "public", "-nseed"]);
    helm.args(["--reuse-values", "--disable-openapi-validation"]);
    helm.arg("--set=operator.clusterProfiles=true");
    process::run(helm.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart"))).await;
    seed.stop_operator().await;
    seed.start_operator().await;
    seed.operator.until_output("cannot list clusterprofiles").await;

    register(seed, "early", &[]).await;
    seed.reports("RemoteCluster early", "Ready", "Reachable").await;
    seed.apply(&definition().to_string()).await;
    until(seed, "early", |profile| health(profile)["status"] == "True").await;
    let log = seed.operator.stderr();
    assert_eq!(log.matches("cannot list clusterprofiles").count(), 1, "{log}");
}

async fn kubectl_gets_through_with_the_access_provider(seed: &Seed, remote: &Cluster) {
    let profile = until(seed, "shop", |profile| health(profile)["status"] == "True").await;
    let cluster = get(seed, "RemoteCluster shop").await;
    let manager = json!({ "name": "seedgate" });
    assert_eq!(profile["spec"], json!({ "displayName": "shop", "clusterManager": manager }));
    assert_eq!(profile["metadata"]["labels"], json!({ "x-k8s.io/cluster-manager": "seedgate" }));
    assert_eq!(profile["metadata"]["ownerReferences"][0]["uid"], cluster["metadata"]["uid"]);
    let version = remote.client().apiserver_version().await.unwrap().git_version;
    assert_eq!(profile["status"]["version"]["kubernetes"], version);
    // The comparison is of the whole entry, so it also shows that no credential is in it.
    let expected = by_connect("shop", &remote.address.ip().to_string(), remote);
    assert_eq!(profile["status"]["accessProviders"], json!([expected]));
    kubectl_reaches(seed, remote, &profile).await;

    // The mount is seen only in the test's own namespaces.
    let hosts = seed.file("profile-hosts", &format!("{LOCAL} shop.test\n"));
    process::run(tools::command("mount").arg("--bind").arg(hosts).arg("/etc/hosts")).await;
    register(seed, "shop", &["*.shop.test", "shop.test"]).await;
    let by_sni = |profile: &Value| stanza(profile)["server"] == "https://shop.test:6443";
    let profile = until(seed, "shop", by_sni).await;
    assert_eq!(stanza(&profile)["proxy-url"], Value::Null);
    kubectl_reaches(seed, remote, &profile).await;
}

async fn a_tunnelled_cluster_has_the_ca_of_its_spec(seed: &Seed, remote: &Cluster) {
    let tunnel = json!({ "certificateAuthorityData": ByteString(remote.ca.pem().into()) });
    seed.apply_resource("RemoteCluster nat", json!({ "tunnel": tunnel })).await;
    let profile = until(seed, "nat", |profile| health(profile)["reason"] == "NoHub").await;
    assert_eq!(health(&profile)["status"], "False");
    let expected = by_connect("nat", "kubernetes.default.svc", remote);
    assert_eq!(profile["status"]["accessProviders"], json!([expected]));

    for address in [json!({ "hostname": "lb.test" }), json!({ "ip": LOCAL })] {
        let status = json!({ "status": { "loadBalancer": { "ingress": [address] } } });
        let path = "/api/v1/namespaces/seed/services/public/status";
        seed.request(Method::PATCH, path, status).await.unwrap();
        let host = address["ip"].as_str().unwrap_or("lb.test");
        until(seed, "nat", |it| stanza(it)["proxy-url"] == format!("http://{host}:8088")).await;
    }
}

async fn what_others_add_stays_and_labels_follow(seed: &Seed) {
    let properties = json!([{ "name": "region", "value": "north" }]);
    let other = json!({ "name": "other", "cluster": { "server": "https://other.test" } });
    let status = json!({ "status": { "properties": properties, "accessProviders": [other] } });
    seed.request(Method::PATCH, &format!("{PROFILES}/shop/status"), status).await.unwrap();
    seed.kubectl("label clusterprofile shop team=a").await;
    seed.kubectl("label remotecluster shop tier=gold app.kubernetes.io/instance=fleet").await;
    let has_both = |profile: &Value| {
        profile["metadata"]["labels"]["tier"] == "gold" && stanza(profile).is_object()
    };
    let profile = until(seed, "shop", has_both).await;
    assert_eq!(profile["metadata"]["labels"]["app.kubernetes.io/instance"], Value::Null);
    assert_eq!(profile["status"]["properties"], properties);
    assert_eq!(profile["status"]["accessProviders"][1], other);

    seed.kubectl("label remotecluster shop tier-").await;
    let labels = json!({ "team": "a", "x-k8s.io/cluster-manager": "seedgate" });
    until(seed, "shop", |profile| profile["metadata"]["labels"] == labels).await;
}

async fn a_bad_secret_changes_only_the_health(seed: &Seed, remote: &Cluster) {
    let before = until(seed, "shop", Value::is_object).await;
    seed.put_secret("shop", &[("value", "")]).await;
    let after = until(seed, "shop", |it| health(it)["reason"] == "InvalidKubeconfig").await;
    assert_eq!(health(&after)["status"], "False");
    assert_eq!(stanza(&after), stanza(&before));

    seed.put_secret("shop", &[("value", &remote.admin().kubeconfig())]).await;
    for name in ["shop", "early"] {
        until(seed, name, |profile| health(profile)["status"] == "True").await;
    }
}

async fn a_restored_profile_is_adopted_and_anothers_is_left_alone(seed: &Seed) {
    let restored = create(seed, "restored", "seedgate").await;
    let foreign = create(seed, "foreign", "other").await;
    register(seed, "restored", &[]).await;
    register(seed, "foreign", &[]).await;

    let adopted = until(seed, "restored", |profile| health(profile)["status"] == "True").await;
    assert_eq!(adopted["metadata"]["uid"], restored["metadata"]["uid"]);
    assert_eq!(adopted["metadata"]["ownerReferences"][0]["name"], "restored");

    let events = "get events --field-selector=source=seedgate,involvedObject.name=foreign";
    let is_reported = async || seed.kubectl(events).await.contains("the ClusterProfile foreign");
    wait::until("an Event says that the name is taken", is_reported).await;
    assert_eq!(seed.read(&format!("{PROFILES}/foreign")).await, foreign);

    seed.kubectl("delete clusterprofile foreign").await;
    until(seed, "foreign", |profile| health(profile)["status"] == "True").await;
}

/// The operator's JSON parser refuses this depth. The restarts that follow have to list it.
async fn store_a_deeply_nested_profile(seed: &Seed) {
    create(seed, "deep", "other").await;
    let nested = (0..200).fold(json!({}), |inner, _| json!({ "a": inner }));
    let cluster = json!({ "server": "s", "extensions": [{ "name": "n", "extension": nested }] });
    let status = json!({ "status": { "accessProviders": [{ "name": "n", "cluster": cluster }] } });
    let patch = "patch clusterprofile deep --subresource=status --type=merge -p";
    seed.kubectl(&format!("{patch} {status}")).await;
}

async fn create(seed: &Seed, name: &str, manager: &str) -> Value {
    let profile = json!({
        "apiVersion": "multicluster.x-k8s.io/v1alpha1",
        "kind": "ClusterProfile",
        "metadata": { "name": name, "labels": { "x-k8s.io/cluster-manager": manager } },
        "spec": { "clusterManager": { "name": manager } },
    });
    seed.request(Method::POST, PROFILES, profile).await.unwrap()
}

async fn register(seed: &Seed, name: &str, hostnames: &[&str]) {
    let spec = json!({ "hostnames": hostnames, "kubeconfigSecretRef": { "name": "shop" } });
    seed.apply_resource(&format!("RemoteCluster {name}"), spec).await;
}

async fn until(seed: &Seed, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    seed.until_object(&format!("{PROFILES}/{name}"), holds).await
}

/// Runs kubectl with the profile's stanza, and a user that the profile knows nothing of.
async fn kubectl_reaches(seed: &Seed, remote: &Cluster, profile: &Value) {
    let mut kubeconfig: Value = serde_json::from_str(&remote.admin().kubeconfig()).unwrap();
    kubeconfig["clusters"][0]["cluster"] = stanza(profile).clone();
    let mut kubectl = seed.kubectl_with(&seed.file("from-profile", &kubeconfig.to_string()));
    kubectl.args(["get", "--raw=/api/v1/namespaces/marker"]);
    let succeeds = async || process::output(&mut kubectl, b"").await.code == Some(0);
    wait::until("kubectl gets through with the profile", succeeds).await;
}

fn health(profile: &Value) -> &Value {
    entry(&profile["status"]["conditions"], "type", "ControlPlaneHealthy")
}

fn stanza(profile: &Value) -> &Value {
    &entry(&profile["status"]["accessProviders"], "name", "seedgate")["cluster"]
}

fn entry<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    let mut entries = list.as_array().into_iter().flatten();
    entries.find(|entry| entry[key] == name).unwrap_or(&Value::Null)
}

/// The access provider of the RemoteCluster `name`, if that has no host name.
fn by_connect(name: &str, server_name: &str, remote: &Cluster) -> Value {
    let extension = json!({ "clusterName": format!("default.{name}") });
    json!({ "name": "seedgate", "cluster": {
        "server": format!("https://{name}.default.svc.cluster.local:443"),
        "proxy-url": format!("http://{LOCAL}:8088"),
        "tls-server-name": server_name,
        "certificate-authority-data": ByteString(remote.ca.pem().into()),
        "extensions": [{ "name": "client.authentication.k8s.io/exec", "extension": extension }],
    }})
}

/// It has upstream's field names and required fields, so the apiserver prunes or refuses others.
fn definition() -> Value {
    let text = json!({ "type": "string" });
    let object = |required: &[&str], fields: Value| {
        let mut schema = json!({ "type": "object", "properties": fields });
        schema["required"] = json!(required);
        schema
    };
    let list = |items: Value| json!({ "type": "array", "items": items });

    let mut manager = object(&["name"], json!({ "name": text }));
    manager["x-kubernetes-validations"] = json!([{ "rule": "self == oldSelf" }]);
    let spec = json!({ "displayName": text, "clusterManager": manager });
    let condition = json!({
        "type": text,
        "status": { "type": "string", "enum": ["True", "False", "Unknown"] },
        "reason": { "type": "string", "minLength": 1 },
        "message": text,
        "lastTransitionTime": { "type": "string", "format": "date-time" },
        "observedGeneration": { "type": "integer" },
    });
    let condition =
        object(&["type", "status", "reason", "message", "lastTransitionTime"], condition);
    let anything = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let extension = object(&["name", "extension"], json!({ "name": text, "extension": anything }));
    let cluster = json!({
        "server": text,
        "tls-server-name": text,
        "proxy-url": text,
        "insecure-skip-tls-verify": { "type": "boolean" },
        "certificate-authority-data": { "type": "string", "format": "byte" },
        "extensions": list(extension),
    });
    let provider = json!({ "name": text, "cluster": object(&["server"], cluster) });
    let status = json!({
        "conditions": list(condition),
        "version": object(&[], json!({ "kubernetes": text })),
        "properties": list(object(&["name", "value"], json!({ "name": text, "value": text }))),
        "accessProviders": list(object(&["name"], provider)),
    });
    let fields =
        json!({ "spec": object(&["clusterManager"], spec), "status": object(&[], status) });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "clusterprofiles.multicluster.x-k8s.io" },
        "spec": {
            "group": "multicluster.x-k8s.io",
            "scope": "Namespaced",
            "names": { "kind": "ClusterProfile", "plural": "clusterprofiles" },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": object(&["spec"], fields) },
            }],
        },
    })
}

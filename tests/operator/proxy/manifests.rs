//! `seedgate manifests`, and the files of deploy/ that come from it.

use std::fs;

use seedgate_harness::{process, tools};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};
use tokio::process::Command;

use super::seed::{DEPLOY, SEEDGATE, manifests, proxy};

#[tokio::test]
async fn deploy_holds_what_this_build_generates() {
    let fresh = tempfile::tempdir().unwrap();
    let mut generate = Command::new(format!("{DEPLOY}/../scripts/generate-deploy"));
    process::run(generate.arg(fresh.path()).env("SEEDGATE", SEEDGATE)).await;
    let mut find = tools::command("find");
    let files = process::run(find.args([".", "-type", "f"]).current_dir(&fresh)).await;
    assert_eq!(files.lines().count(), 7);
    for file in files.lines() {
        let same =
            fs::read(fresh.path().join(file)).ok() == fs::read(format!("{DEPLOY}/{file}")).ok();
        assert!(same, "deploy/{file} is out of date: run scripts/generate-deploy");
    }

    let chart = fs::read_to_string(format!("{DEPLOY}/chart/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[tokio::test]
async fn forwarders_get_only_the_privileges_that_their_listeners_need() {
    let pod = async |listen: &str| {
        let printed = manifests(&format!("forward --proxy a:1 --listen {listen}"), "").await;
        let mut daemon_set: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
        daemon_set["spec"]["template"]["spec"].take()
    };
    let added = |container: &Value| container["securityContext"]["capabilities"]["add"].clone();
    let usual = pod("100.64.30.10:6443=a:1,100.64.30.10:8132=b:1,127.0.0.1:6443=c:1").await;
    assert_eq!(usual["initContainers"][0]["args"], json!(["add-address", "100.64.30.10"]));
    assert_eq!(added(&usual["initContainers"][0]), json!(["NET_ADMIN"]));
    assert_eq!(added(&usual["containers"][0]), Value::Null);
    assert_eq!(usual["automountServiceAccountToken"], false);

    let low = pod("127.0.0.1:443=a:1").await;
    assert_eq!(added(&low["containers"][0]), json!(["NET_BIND_SERVICE"]));
    assert_eq!(low["containers"][0]["securityContext"]["runAsUser"], Value::Null);
    assert!(low["initContainers"].is_null() && low["securityContext"]["sysctls"].is_null());

    for (words, cause) in [
        ("--listen 127.0.0.1:8002=a:1", "both have the port 8002"),
        ("--listen 127.0.0.1:1=a:1,127.0.0.1:1=b:1", "two listeners"),
        ("--listen 127.0.0.1:1=a:1 -n Kube_System", "no name of a namespace"),
    ] {
        let done = manifests(&format!("forward --proxy a:1 {words}"), "").await;
        assert!(done.code == Some(2) && done.stderr.contains(cause), "{done:?}");
    }
}

#[tokio::test]
async fn flags_override_the_file() {
    let file = proxy("public", json!({ "image": "old", "replicas": 5 })).to_string();
    let printed = manifests("-f - -n edge --image new --workload DaemonSet", &file).await.stdout;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    let workload = objects.iter().find(|object| object["kind"] == "DaemonSet").unwrap();
    assert_eq!(workload["metadata"]["namespace"], "edge");
    assert_eq!(workload["spec"]["template"]["spec"]["containers"][0]["image"], "new");
}

#[tokio::test]
async fn a_shared_namespace_is_printed_only_on_request() {
    for (words, printed) in [("", true), ("-n shared", false), ("-n own --create-namespace", true)]
    {
        assert_eq!(
            manifests(words, "").await.stdout.contains("kind: Namespace"),
            printed,
            "{words}"
        );
    }
}

#[tokio::test]
async fn a_file_may_come_from_any_editor() {
    let plain = "apiVersion: seedgate.io/v1alpha1\nkind: Proxy\nmetadata:\n  name: seedgate\n";
    let expected = manifests("", "").await.stdout;
    for text in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("---\n# A comment\n{plain}spec:\n---\n"),
        format!("{plain}spec:\n  serve:\n  # workers: 2\n  tolerations:\n  replicas:\n"),
    ] {
        let printed = manifests("-f -", &text).await;
        assert!(printed.stdout == expected, "{text:?}: {}", printed.stderr);
    }
}

#[tokio::test]
async fn a_file_that_is_no_proxy_is_refused_with_the_cause() {
    let public = proxy("public", json!({}));
    for (text, cause) in [
        (String::new(), "it is empty"),
        ("apiVersion: v1\nkind: Service".into(), "this is not a Proxy"),
        (format!("{public}\n---\n{public}"), "expected one document, found 2"),
        ("kind: Proxy\nspec: [\n".into(), "line 2"),
        (proxy("public", json!({ "serve": { "sniPort": 70000 } })).to_string(), "serve.sniPort"),
    ] {
        let refused = manifests("-f -", &text).await;
        assert_eq!((refused.code, refused.stdout.as_str()), (Some(2), ""));
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

pub(crate) async fn neither_a_second_apply_nor_the_uninstall_touches_the_service(
    cluster: &Cluster,
) {
    let service = async || cluster.kubectl("-n seedgate get service seedgate -o json").await;
    cluster.kubectl(&format!("apply -k {DEPLOY}/deployment")).await;
    let port = json!({ "name": "cluster-a-apiserver-30443", "port": 30443 });
    let add = json!([{ "op": "add", "path": "/spec/ports/-", "value": port }]);
    cluster.kubectl(&format!("-n seedgate patch service seedgate --type=json -p {add}")).await;
    let state = async || {
        let service: Value = serde_json::from_str(&service().await).unwrap();
        [service["metadata"]["uid"].clone(), service["spec"].clone()]
    };
    let before = state().await;

    for words in [
        format!("apply -k {DEPLOY}/deployment"),
        format!("apply -k {DEPLOY}/daemonset"),
        format!("apply -k {DEPLOY}/daemonset --server-side"),
        format!("delete -k {DEPLOY}/daemonset -l app.kubernetes.io/name=seedgate"),
    ] {
        cluster.kubectl(&words).await;
        assert_eq!(state().await, before, "{words}");
    }
    assert_eq!(cluster.kubectl("-n seedgate get daemonsets,roles -o name").await, "");
}

//! The objects that belong to a Proxy.

use seedgate_harness::net::isolated;
use serde_json::{Value, json};

use crate::seed::{Seed, manifests, proxy};

const OWNED: [&str; 7] = [
    "deployment/door",
    "poddisruptionbudget/door",
    "serviceaccount/door",
    "role/door",
    "rolebinding/door",
    "clusterrole/seedgate:seed:door",
    "clusterrolebinding/seedgate:seed:door",
];

#[test]
fn the_operator_mends_drift_and_otherwise_writes_nothing() {
    isolated(async {
        let mut seed = Seed::start().await;
        deleted_objects_come_back(&seed).await;
        edits_are_undone(&seed).await;
        a_restart_of_the_pods_is_no_drift(&seed).await;
        a_proxy_with_odd_managed_fields_is_served(&seed).await;
        a_new_operator_finds_all_in_order(&mut seed).await;
    });
}

#[test]
fn objects_follow_the_spec_and_go_with_their_proxy() {
    isolated(async {
        let seed = Seed::start().await;
        the_old_workload_stays_until_the_new_one_serves(&seed).await;
        permissions_shrink_with_the_scope(&seed).await;
        a_missing_namespace_is_reported_until_it_exists(&seed).await;
        a_strangers_object_is_left_alone(&seed).await;
        seed.propose("orphan", json!({})).await;
        seed.run("delete proxy orphan --cascade=orphan").await;
        plain_manifests_are_taken_over_and_cleaned_up(&seed).await;
        let needed = seed.get("clusterrole/seedgate:seed:orphan").await;
        assert!(needed.is_object(), "orphaned pods keep their permissions");
    });
}

async fn deleted_objects_come_back(seed: &Seed) {
    seed.run(&format!("delete --wait=false {}", OWNED.join(" "))).await;
    for object in OWNED {
        seed.until(object, Value::is_object).await;
    }
}

async fn edits_are_undone(seed: &Seed) {
    let everything = json!([{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }]);
    for (object, field, edit) in [
        ("deployment/door", "/spec", json!({ "spec": { "replicas": 0 } })),
        // A field that the operator doesn't set at all.
        (
            "deployment/door",
            "/spec",
            json!({ "spec": { "template": { "spec": { "hostPID": true } } } }),
        ),
        ("poddisruptionbudget/door", "/spec", json!({ "spec": { "maxUnavailable": 3 } })),
        ("clusterrole/seedgate:seed:door", "/rules", json!({ "rules": everything })),
        ("rolebinding/door", "/subjects", json!({ "subjects": null })),
        ("serviceaccount/door", "/metadata/labels", json!({ "metadata": { "labels": null } })),
        (
            "role/door",
            "/metadata/ownerReferences",
            json!({ "metadata": { "ownerReferences": null } }),
        ),
    ] {
        let before = seed.get(object).await;
        seed.patch(object, edit).await;
        let after = seed.until(object, |now| now.pointer(field) == before.pointer(field)).await;
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{object}");
        assert_ne!(after["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);
    }
}

async fn a_restart_of_the_pods_is_no_drift(seed: &Seed) {
    seed.run("rollout restart deployment/door").await;
    seed.run("annotate deployment/door team=platform").await;
    let restarted = seed.get("deployment/door").await;
    seed.propose("door", json!({ "replicas": 4 })).await;
    let scaled = seed.get("deployment/door").await;
    assert_eq!(scaled["spec"]["replicas"], 4);
    assert_eq!(scaled["spec"]["template"], restarted["spec"]["template"]);
    assert_eq!(scaled["metadata"]["annotations"]["team"], "platform");
}

/// The next operator has to list it along with the others.
async fn a_proxy_with_odd_managed_fields_is_served(seed: &Seed) {
    let (mut odd, time) = (proxy("odd", json!({})), "9999-12-31T23:59:59Z");
    odd["metadata"]["managedFields"] = json!([{
        "manager": "someone", "operation": "Update", "apiVersion": odd["apiVersion"], "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": { "f:a": {} },
    }]);
    let file = seed.file("odd", &odd.to_string());
    let path = "/apis/seedgate.io/v1alpha1/namespaces/seed/proxies";
    assert!(
        seed.kubectl(&format!("create --raw {path} -f {}", file.display())).await.contains(time)
    );
    seed.reports("odd", "Reconciled", "Reconciled").await;
}

async fn a_new_operator_finds_all_in_order(seed: &mut Seed) {
    // The API server stores 1000m as 1, which a plain comparison would take for drift.
    seed.propose("door", json!({ "resources": { "limits": { "cpu": "1000m" } } })).await;
    seed.restart_operator().await;
    let before = seed.operator_writes().len();

    // A new address makes for one write at the end of a whole pass, which shows that it has run.
    let ingress = json!({ "loadBalancer": { "ingress": [{ "hostname": "door.example.com" }] } });
    seed.patch("service/door", json!({ "status": ingress })).await;
    seed.until("proxy/door", |proxy| proxy["status"]["address"] == "door.example.com").await;
    assert!(seed.run("get proxies").await.contains("door.example.com"));
    let writes = seed.operator_writes().split_off(before);
    let resources: Vec<&str> = writes.iter().map(|write| write.resource.as_str()).collect();
    assert_eq!(resources, ["proxies/status"]);
}

async fn the_old_workload_stays_until_the_new_one_serves(seed: &Seed) {
    seed.propose("door", json!({ "workload": "DaemonSet" })).await;
    assert_eq!(seed.reports("door", "Ready", "NoPods").await["pods"], "0/0");
    assert!(seed.get("deployment/door").await.is_object());

    let status = json!({
        "observedGeneration": seed.get("daemonset/door").await["metadata"]["generation"],
        "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2,
        "numberAvailable": 2, "numberReady": 2, "numberMisscheduled": 0,
    });
    seed.patch("daemonset/door", json!({ "status": status })).await;
    assert_eq!(seed.reports("door", "Ready", "AddressPending").await["pods"], "2/2");
    assert!(seed.get("deployment/door").await.is_null());
}

async fn permissions_shrink_with_the_scope(seed: &Seed) {
    let may = async |what: &str| {
        let words = format!("auth can-i --as=system:serviceaccount:seed:door {what}");
        let mut command = seed.kubectl_with(&seed.kubeconfig());
        let done = seedgate_harness::process::output(command.args(words.split(' ')), b"").await;
        assert!(["yes", "no"].contains(&done.stdout.trim()), "{done:?}");
        done.code == Some(0)
    };
    seed.rbac_catches_up().await;
    assert!(may("watch endpointslices -A").await);
    assert!(may("update service/door -n seed").await);
    for what in ["update service/other", "delete service/door", "get secrets", "update lease/other"]
    {
        assert!(!may(&format!("{what} -n seed")).await, "{what}");
    }

    seed.propose("door", json!({ "serve": { "namespaced": true } })).await;
    assert!(seed.get("clusterrole/seedgate:seed:door").await.is_null());
    seed.rbac_catches_up().await;
    assert!(!may("list services -n default").await);
    assert!(may("list services -n seed").await);
}

async fn a_missing_namespace_is_reported_until_it_exists(seed: &Seed) {
    seed.propose("door", json!({ "serve": { "namespaces": ["later"] } })).await;
    let status = seed.reports("door", "Ready", "RequestFailed").await.to_string();
    assert!(status.contains("cannot keep Role later/seedgate:seed:door"), "{status}");
    seed.kubectl("create namespace later").await;
    seed.reports("door", "Reconciled", "Reconciled").await;
    assert!(seed.get("rolebinding/seedgate:seed:door -n later").await.is_object());
}

async fn a_strangers_object_is_left_alone(seed: &Seed) {
    seed.run("create serviceaccount stranger").await;
    let before = seed.get("serviceaccount/stranger").await;
    seed.propose("stranger", json!({})).await;
    seed.reports("stranger", "Ready", "NameTaken").await;
    assert_eq!(seed.get("serviceaccount/stranger").await, before);
    assert!(seed.get("deployment/stranger").await.is_null());
}

async fn plain_manifests_are_taken_over_and_cleaned_up(seed: &Seed) {
    for name in ["plain", "unmanaged"] {
        seed.apply(&manifests("-f -", &proxy(name, json!({})).to_string()).await.stdout).await;
    }
    let before = seed.get("deployment/plain").await;
    seed.propose("plain", json!({})).await;
    let after = seed.get("deployment/plain").await;
    assert_eq!(after["spec"], before["spec"], "the pods are not replaced");
    assert_eq!(after["metadata"]["ownerReferences"][0]["kind"], "Proxy");

    seed.run("delete proxy plain door").await;
    for object in OWNED {
        seed.until(&object.replace("door", "plain"), Value::is_null).await;
    }
    seed.until("role/seedgate:seed:door -n later", Value::is_null).await;
    assert!(seed.get("service/plain").await.is_object());
    assert!(seed.get("clusterrole/seedgate:seed:unmanaged").await.is_object());
}

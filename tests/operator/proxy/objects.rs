//! The objects that belong to a Proxy.

use seedgate_harness::net::isolated;
use serde_json::{Value, json};

use super::seed::{Seed, manifests, proxy};

const OWNED: [&str; 7] = [
    "deployment/public",
    "poddisruptionbudget/public",
    "serviceaccount/public",
    "role/public",
    "rolebinding/public",
    "clusterrole/seedgate:seed:public",
    "clusterrolebinding/seedgate:seed:public",
];

#[test]
fn the_operator_undoes_drift_and_otherwise_writes_nothing() {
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
        let seed = Seed::start_with_garbage_collector().await;
        the_old_workload_stays_until_the_new_one_serves(&seed).await;
        permissions_shrink_with_the_scope(&seed).await;
        a_missing_namespace_is_reported_until_it_exists(&seed).await;
        a_foreign_object_is_left_alone(&seed).await;
        seed.apply_proxy("orphan", json!({})).await;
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
        ("deployment/public", "/spec", json!({ "spec": { "replicas": 0 } })),
        // A field that the operator doesn't set at all.
        (
            "deployment/public",
            "/spec",
            json!({ "spec": { "template": { "spec": { "hostPID": true } } } }),
        ),
        ("poddisruptionbudget/public", "/spec", json!({ "spec": { "maxUnavailable": 3 } })),
        ("clusterrole/seedgate:seed:public", "/rules", json!({ "rules": everything })),
        ("rolebinding/public", "/subjects", json!({ "subjects": null })),
        ("serviceaccount/public", "/metadata/labels", json!({ "metadata": { "labels": null } })),
        (
            "role/public",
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
    seed.run("rollout restart deployment/public").await;
    seed.run("annotate deployment/public team=platform").await;
    let restarted = seed.get("deployment/public").await;
    seed.apply_proxy("public", json!({ "replicas": 4 })).await;
    let scaled = seed.get("deployment/public").await;
    assert_eq!(scaled["spec"]["replicas"], 4);
    assert_eq!(scaled["spec"]["template"], restarted["spec"]["template"]);
    assert_eq!(scaled["metadata"]["annotations"]["team"], "platform");
}

/// The next operator has to list it along with the others.
async fn a_proxy_with_odd_managed_fields_is_served(seed: &Seed) {
    let mut odd = proxy("odd", json!({}));
    let time = "9999-12-31T23:59:59Z";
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
    seed.apply_proxy("public", json!({ "resources": { "limits": { "cpu": "1000m" } } })).await;
    seed.restart_operator().await;
    let before = seed.operator_writes().len();

    // A new address makes for one write at the end of a whole pass, which shows that it has run.
    let ingress = json!({ "loadBalancer": { "ingress": [{ "hostname": "public.example.com" }] } });
    seed.patch("service/public", json!({ "status": ingress })).await;
    seed.until("proxy/public", |proxy| proxy["status"]["address"] == "public.example.com").await;
    assert!(seed.run("get proxies").await.contains("public.example.com"));
    let writes = seed.operator_writes().split_off(before);
    let resources: Vec<&str> = writes.iter().map(|write| write.resource.as_str()).collect();
    assert_eq!(resources, ["proxies/status"]);
}

async fn the_old_workload_stays_until_the_new_one_serves(seed: &Seed) {
    seed.apply_proxy("public", json!({ "workload": "DaemonSet" })).await;
    assert_eq!(seed.reports("public", "Ready", "NoPods").await["pods"], "0/0");
    assert!(seed.get("deployment/public").await.is_object());

    let status = json!({
        "observedGeneration": seed.get("daemonset/public").await["metadata"]["generation"],
        "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2,
        "numberAvailable": 2, "numberReady": 2, "numberMisscheduled": 0,
    });
    seed.patch("daemonset/public", json!({ "status": status })).await;
    assert_eq!(seed.reports("public", "Ready", "AddressPending").await["pods"], "2/2");
    assert!(seed.get("deployment/public").await.is_null());
}

async fn permissions_shrink_with_the_scope(seed: &Seed) {
    let may = async |what: &str| {
        let words = format!("auth can-i --as=system:serviceaccount:seed:public {what}");
        let mut command = seed.kubectl_with(&seed.kubeconfig());
        let done = seedgate_harness::process::output(command.args(words.split(' ')), b"").await;
        assert!(["yes", "no"].contains(&done.stdout.trim()), "{done:?}");
        done.code == Some(0)
    };
    seed.rbac_catches_up().await;
    assert!(may("watch endpointslices -A").await);
    assert!(may("update service/public -n seed").await);
    for what in
        ["update service/other", "delete service/public", "get secrets", "update lease/other"]
    {
        assert!(!may(&format!("{what} -n seed")).await, "{what}");
    }

    seed.apply_proxy("public", json!({ "serve": { "namespaced": true } })).await;
    assert!(seed.get("clusterrole/seedgate:seed:public").await.is_null());
    seed.rbac_catches_up().await;
    assert!(!may("list services -n default").await);
    assert!(may("list services -n seed").await);
}

async fn a_missing_namespace_is_reported_until_it_exists(seed: &Seed) {
    seed.apply_proxy("public", json!({ "serve": { "namespaces": ["later"] } })).await;
    let status = seed.reports("public", "Ready", "RequestFailed").await.to_string();
    assert!(status.contains("cannot keep Role later/seedgate:seed:public"), "{status}");
    seed.kubectl("create namespace later").await;
    seed.reports("public", "Reconciled", "Reconciled").await;
    assert!(seed.get("rolebinding/seedgate:seed:public -n later").await.is_object());
}

async fn a_foreign_object_is_left_alone(seed: &Seed) {
    seed.run("create serviceaccount foreign").await;
    let before = seed.get("serviceaccount/foreign").await;
    seed.apply_proxy("foreign", json!({})).await;
    seed.reports("foreign", "Ready", "NameTaken").await;
    assert_eq!(seed.get("serviceaccount/foreign").await, before);
    assert!(seed.get("deployment/foreign").await.is_null());
}

async fn plain_manifests_are_taken_over_and_cleaned_up(seed: &Seed) {
    for name in ["plain", "unmanaged"] {
        seed.apply(&manifests("-f -", &proxy(name, json!({})).to_string()).await.stdout).await;
    }
    let before = seed.get("deployment/plain").await;
    seed.apply_proxy("plain", json!({})).await;
    let after = seed.get("deployment/plain").await;
    assert_eq!(after["spec"], before["spec"], "the pods are not replaced");
    assert_eq!(after["metadata"]["ownerReferences"][0]["kind"], "Proxy");

    seed.run("delete proxy plain public").await;
    for object in OWNED {
        seed.until(&object.replace("public", "plain"), Value::is_null).await;
    }
    seed.until("role/seedgate:seed:public -n later", Value::is_null).await;
    assert!(seed.get("service/plain").await.is_object());
    assert!(seed.get("clusterrole/seedgate:seed:unmanaged").await.is_object());
}

//! The objects that belong to a Proxy.

use seedgate_harness::net::isolated;
use seedgate_harness::wait;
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
        a_restart_of_the_pods_is_no_drift(&seed).await;
        a_scale_of_the_proxy_holds(&mut seed).await;
        labels_and_the_budget_come_and_go(&seed).await;
        // A new Service gets another address than in its dry run, so its second pass writes too.
        for replicas in [1, 2] {
            seed.apply_proxy(
                "two",
                json!({ "replicas": replicas, "hub": { "hostname": "hub.test" } }),
            )
            .await;
        }
        seed.run("delete proxy two").await;
        assert_eq!(reverts(&seed, "").await, [""; 0], "no change so far was a manual edit");
        edits_are_undone(&seed).await;
        deleted_objects_come_back(&seed).await;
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
        an_old_workload_that_holds_the_ports_is_reported(&seed).await;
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
    seed.run("delete clusterrolebinding seedgate:seed:public").await;
    until_reported(seed, "ClusterRoleBinding seedgate:seed:public was deleted").await;
    seed.run(&format!("delete --wait=false {}", OWNED.join(" "))).await;
    for object in OWNED {
        seed.until(object, Value::is_object).await;
    }
}

/// The messages of the Events that report an undone edit, and that start with `start`.
async fn reverts(seed: &Seed, start: &str) -> Vec<String> {
    let selector = "reason=EditReverted,involvedObject.kind=Proxy";
    let columns = "--no-headers -o custom-columns=:message";
    let events = seed.run(&format!("get events --field-selector {selector} {columns}")).await;
    events.lines().filter(|line| line.starts_with(start)).map(Into::into).collect()
}

pub(crate) async fn until_reported(seed: &Seed, start: &str) {
    wait::until(start, async || !reverts(seed, start).await.is_empty()).await;
}

async fn a_scale_of_the_proxy_holds(seed: &mut Seed) {
    seed.run("scale proxy/public --replicas=6").await;
    seed.until("deployment/public", |now| now["spec"]["replicas"] == 6).await;
    seed.patch("deployment/public", json!({ "status": { "replicas": 5 } })).await;
    seed.until("proxy/public", |now| now["status"]["replicas"] == 5).await;

    // This is what an autoscaler reads.
    let scale = seed.get("proxy/public/scale").await;
    assert_eq!([&scale["spec"]["replicas"], &scale["status"]["replicas"]], [6, 5]);
    let selector = scale["status"]["selector"].as_str().unwrap();
    let selected = seed.run(&format!("get deployments -o name -l {selector}")).await;
    assert_eq!(selected.trim(), "deployment.apps/public");

    // A real autoscaler needs no metrics to enforce its minimum.
    let target = json!({ "apiVersion": "seedgate.io/v1alpha1", "kind": "Proxy", "name": "public" });
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": { "name": "public", "namespace": "seed" },
        "spec": { "scaleTargetRef": target, "minReplicas": 8, "maxReplicas": 9 },
    });
    seed.apply(&autoscaler.to_string()).await;
    seed.start_controllers("horizontalpodautoscaling");
    seed.until("deployment/public", |now| now["spec"]["replicas"] == 8).await;
    seed.run("delete hpa public").await;
}

async fn labels_and_the_budget_come_and_go(seed: &Seed) {
    let labels = json!({ "team": "platform", "app.kubernetes.io/name": "other" });
    let spec = json!({ "commonLabels": labels, "disruptionBudget": { "minAvailable": "50%" } });
    seed.apply_proxy("public", spec).await;
    for object in OWNED.into_iter().chain(["service/public"]) {
        let labels = seed.get(object).await["metadata"]["labels"].take();
        assert!(
            labels["team"] == "platform" && labels["app.kubernetes.io/name"] != "other",
            "{object}"
        );
    }
    let budget = seed.get("poddisruptionbudget/public").await["spec"].take();
    assert!(budget["minAvailable"] == "50%" && budget["maxUnavailable"].is_null(), "{budget}");

    seed.apply_proxy("public", json!({ "disruptionBudget": { "enabled": false } })).await;
    assert!(seed.get("poddisruptionbudget/public").await.is_null());
    seed.apply_proxy("public", json!({})).await;
    for object in OWNED.into_iter().chain(["service/public"]) {
        assert!(seed.get(object).await["metadata"]["labels"]["team"].is_null(), "{object}");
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
    for (object, fields) in
        [("Deployment seed/public", "spec.replicas."), ("RoleBinding seed/public", "subjects.")]
    {
        until_reported(
            seed,
            &format!("{object} was edited, and these have been put back: {fields}"),
        )
        .await;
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

async fn an_old_workload_that_holds_the_ports_is_reported(seed: &Seed) {
    seed.apply_proxy("bare", json!({ "hostNetwork": true })).await;
    seed.reports("bare", "Reconciled", "Reconciled").await;
    seed.apply_proxy("bare", json!({ "hostNetwork": true, "workload": "DaemonSet" })).await;
    let status = seed.reports("bare", "Ready", "OldWorkloadInTheWay").await.to_string();
    assert!(status.contains("Deployment seed/bare"), "{status}");
    seed.run("delete deployment bare").await;
    seed.reports("bare", "Reconciled", "Reconciled").await;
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

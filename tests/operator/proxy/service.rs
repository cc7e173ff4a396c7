//! The LoadBalancer Service, whose address must outlive everything.

use seedgate_harness::net::isolated;
use seedgate_harness::process;
use serde_json::{Value, json};

use super::objects::until_reported;
use super::seed::{DEPLOY, Seed, helm};

#[test]
fn the_service_is_made_once_and_outlives_the_release() {
    isolated(async {
        let mut seed = Seed::start_with_garbage_collector().await;
        settings_follow_the_proxy_and_ports_do_not(&seed).await;
        the_type_changes_in_place(&seed).await;
        anothers_service_is_used_only_when_adopted(&seed).await;
        a_deleted_service_is_not_made_again_unasked(&seed).await;
        let mut writes = seed.operator_writes().into_iter();
        assert!(!writes.any(|write| write.verb == "delete" && write.resource == "services"));
        an_uninstall_leaves_only_the_service(&mut seed).await;
    });
}

async fn settings_follow_the_proxy_and_ports_do_not(seed: &Seed) {
    let tenant = json!([{ "name": "cluster-a-apiserver-30443", "port": 30443 }]);
    seed.patch("service/public", json!({ "spec": { "ports": tenant } })).await;
    seed.run("annotate service/public cloud.example.com/id=7").await;
    let before = seed.get("service/public").await;
    assert!(before["metadata"]["ownerReferences"].is_null());

    let settings = json!({
        "annotations": { "example.com/type": "nlb" },
        "sourceRanges": ["192.0.2.0/24"],
        "externalTrafficPolicy": "Local",
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "PreferDualStack",
    });
    seed.apply_proxy("public", json!({ "service": settings, "serve": { "sniPort": 443 } })).await;
    let set = seed.get("service/public").await;
    assert_eq!(set["metadata"]["annotations"]["example.com/type"], "nlb");
    assert_eq!(set["spec"]["externalTrafficPolicy"], "Local");
    assert_eq!(set["spec"]["ipFamilyPolicy"], "PreferDualStack");

    seed.run("set selector service/public app=other").await;
    seed.until("service/public", |now| now["spec"] == set["spec"]).await;
    until_reported(
        seed,
        "Service seed/public was edited, and these have been put back: spec.selector",
    )
    .await;

    seed.apply_proxy("public", json!({ "service": { "annotations": {} } })).await;
    let unset = seed.get("service/public").await;
    assert_eq!(unset["metadata"]["annotations"], before["metadata"]["annotations"]);
    assert_eq!(unset["spec"]["loadBalancerSourceRanges"], json!(["192.0.2.0/24"]));

    seed.apply_proxy("public", json!({ "service": { "sourceRanges": [] } })).await;
    let after = seed.get("service/public").await;
    assert!(after["spec"]["loadBalancerSourceRanges"].is_null());
    assert_eq!(after["spec"]["ports"], before["spec"]["ports"]);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

async fn the_type_changes_in_place(seed: &Seed) {
    let balancer = json!({ "sourceRanges": ["192.0.2.0/24"], "externalTrafficPolicy": "Local" });
    let mut first_uid = None;
    for (settings, type_, reason) in [
        (balancer, "LoadBalancer", "AddressPending"),
        (json!({ "type": "NodePort" }), "NodePort", "ServiceReady"),
        (json!({ "type": "ClusterIP", "labels": { "pool": "a" } }), "ClusterIP", "ServiceReady"),
        (json!({}), "LoadBalancer", "AddressPending"),
    ] {
        seed.apply_proxy("typed", json!({ "service": settings })).await;
        seed.reports("typed", "ServiceReady", reason).await;
        let service = seed.get("service/typed").await;
        assert_eq!(service["spec"]["type"], type_);
        assert_eq!(service["metadata"]["labels"]["pool"], settings["labels"]["pool"]);
        assert_eq!(
            first_uid.get_or_insert(service["metadata"]["uid"].clone()),
            &service["metadata"]["uid"]
        );
    }
}

async fn anothers_service_is_used_only_when_adopted(seed: &Seed) {
    let adopting = json!({ "service": { "name": "stock", "adopt": true } });
    seed.apply_proxy("early", adopting.clone()).await;
    seed.reports("early", "ServiceReady", "ServiceMissing").await;
    seed.run("create service loadbalancer stock --tcp=8002").await;
    seed.reports("early", "ServiceReady", "NotSelected").await;

    seed.apply_proxy("rash", json!({ "service": { "name": "stock" } })).await;
    seed.reports("rash", "Ready", "NameTaken").await;
    assert!(seed.get("deployment/rash").await.is_null());

    seed.run("set selector service/stock app.kubernetes.io/instance=early").await;
    seed.reports("early", "ServiceReady", "AddressPending").await;
    assert!(seed.operator_writes().iter().all(|write| write.name != "stock"));
}

async fn a_deleted_service_is_not_made_again_unasked(seed: &Seed) {
    seed.apply_proxy("lost", json!({})).await;
    seed.run("delete service lost").await;
    seed.reports("lost", "ServiceReady", "ServiceDeleted").await;
    seed.apply_proxy("lost", json!({ "replicas": 1 })).await;
    assert!(seed.get("service/lost").await.is_null());

    seed.patch("proxy/lost", json!({ "status": { "service": null } })).await;
    seed.until("service/lost", Value::is_object).await;
}

async fn an_uninstall_leaves_only_the_service(seed: &mut Seed) {
    let before = seed.get("service/public").await;
    let upgrade = ["upgrade", "public", &format!("{DEPLOY}/chart"), "--set=proxy.spec.replicas=2"];
    process::run(helm(seed).args(upgrade)).await;
    seed.until("deployment/public", |now| now["spec"]["replicas"] == 2).await;

    // An uninstall doesn't wait for the operator, so nothing may depend on it.
    seed.operator.kill().await;
    process::run(helm(seed).args(["uninstall", "public"])).await;
    for kind in ["proxy", "deployment", "role"] {
        seed.until(&format!("{kind}/public"), Value::is_null).await;
    }
    for kind in ["clusterrole", "clusterrolebinding"] {
        seed.until(&format!("{kind}/seedgate:seed:public"), Value::is_null).await;
    }
    assert_eq!(seed.get("service/public").await, before);
    assert!(seed.get("clusterrole/seedgate:seed:lost").await.is_object(), "not the release's");
}

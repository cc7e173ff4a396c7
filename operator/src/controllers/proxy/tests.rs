use std::sync::Arc;

use http::Method;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::objects::{Listing, describe};
use super::*;
use crate::api::ConditionType;
use crate::api::proxy::ProxyStatus;
use crate::kube::apply::Plan;
use crate::kube::conditions;
use crate::kube::fake_api::{FakeApi, Reply};

fn proxy(spec: Value) -> Proxy {
    let metadata = json!({ "namespace": "seed", "name": "door", "uid": "1", "generation": 1 });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
}

fn desired(proxy: &Proxy, description: &str) -> DynamicObject {
    let Installation { owned, service } = Installation::new(proxy, "image").unwrap();
    let mut objects = owned.into_iter().chain(service);
    let mut found = objects.find(|object| describe(object) == description).unwrap();
    objects::add_labels(&mut found, proxy);
    found
}

fn deployment(proxy: &Proxy) -> DynamicObject {
    desired(proxy, "Deployment seed/door")
}

fn service(proxy: &Proxy) -> DynamicObject {
    desired(proxy, "Service seed/door")
}

fn ready_reason(status: &ProxyStatus) -> &str {
    &conditions::find(&status.conditions, ConditionType::Ready).unwrap().reason
}

#[test]
fn an_object_is_kept_despite_defaults_and_restarts_but_not_after_an_edit() {
    let proxy = proxy(json!({}));
    let desired = deployment(&proxy);
    let plan =
        |stored: &DynamicObject| owned::plan(&proxy, &desired, Some(Arc::new(stored.clone())));
    let mut stored = desired.clone();
    stored.data["spec"]["revisionHistoryLimit"] = json!(10);
    assert!(matches!(plan(&stored), Ok(Plan::Update(_))), "plain manifests are taken over");

    let dry_run = stored.clone();
    checksum::add(&mut stored, &desired, &dry_run);
    let restarted_at = "kubectl.kubernetes.io/restartedAt";
    stored.data["spec"]["template"]["metadata"]["annotations"][restarted_at] = json!("noon");
    assert!(matches!(plan(&stored), Ok(Plan::Keep(_))));

    stored.data["spec"]["template"]["spec"]["hostPID"] = json!(true);
    let Ok(Plan::Update(repaired)) = plan(&stored) else { panic!("the edit stays") };
    let template = &repaired.data["spec"]["template"];
    assert!(template["spec"]["hostPID"].is_null());
    assert_eq!(template["metadata"]["annotations"][restarted_at], "noon");

    stored.metadata.labels = None;
    assert_eq!(plan(&stored).unwrap_err().reason, Reason::NameTaken);
}

#[test]
fn the_old_workload_is_obsolete_only_once_the_new_one_is_rolled_out() {
    let before = proxy(json!({}));
    let after = proxy(json!({ "workload": "DaemonSet", "serve": { "namespaced": true } }));
    let now_desired = Installation::new(&after, "image").unwrap().owned;
    let is_obsolete = |description, is_rolled_out| {
        owned::is_obsolete(&after, &desired(&before, description), &now_desired, is_rolled_out)
    };
    assert!(!is_obsolete("Deployment seed/door", false));
    assert!(is_obsolete("Deployment seed/door", true));
    assert!(is_obsolete("ClusterRole seedgate:seed:door", false));
    assert!(!is_obsolete("ServiceAccount seed/door", true));
}

#[test]
fn the_service_is_created_only_if_it_has_never_existed() {
    let mut proxy = proxy(json!({}));
    let desired = service(&proxy);
    let plan = |proxy: &Proxy, desired| load_balancer::plan(proxy, desired, None);
    assert_eq!(plan(&proxy, Some(&desired)), Ok(Plan::Create(desired.clone())));
    assert_eq!(plan(&proxy, None).unwrap_err().reason, Reason::ServiceMissing);

    proxy.status.get_or_insert_default().service = Some("door".into());
    assert_eq!(plan(&proxy, Some(&desired)).unwrap_err().reason, Reason::ServiceDeleted);
}

#[test]
fn the_services_selector_is_repaired_only_if_the_service_was_ours_and_its_ports_never() {
    let mut proxy = proxy(json!({}));
    let desired = service(&proxy);
    let mut stored = desired.clone();
    stored.data["spec"]["ports"] = json!([{ "port": 30443 }]);
    stored.data["spec"]["selector"] = json!({ "app": "other" });
    let stored = Some(Arc::new(stored));
    let refusal = load_balancer::plan(&proxy, Some(&desired), stored.clone()).unwrap_err();
    assert_eq!(refusal.reason, Reason::NameTaken);
    assert!(matches!(load_balancer::plan(&proxy, None, stored.clone()), Ok(Plan::Keep(_))));

    proxy.status.get_or_insert_default().service = Some("door".into());
    let Ok(Plan::Update(repaired)) = load_balancer::plan(&proxy, Some(&desired), stored) else {
        panic!("the selector stays")
    };
    assert!(load_balancer::selects(&repaired, &proxy));
    assert_eq!(repaired.data["spec"]["ports"], json!([{ "port": 30443 }]));
}

#[test]
fn a_proxy_is_ready_when_the_rollout_is_complete_and_the_service_has_an_address() {
    let proxy = proxy(json!({ "replicas": 2 }));
    for (observed, running, available, ip, reason) in [
        (5, 2, 0, Some("192.0.2.1"), "NoPods"),
        (5, 2, 1, Some("192.0.2.1"), "Progressing"),
        (5, 3, 2, Some("192.0.2.1"), "Progressing"),
        (4, 2, 2, Some("192.0.2.1"), "Progressing"),
        (5, 2, 2, None, "AddressPending"),
        (5, 2, 2, Some("192.0.2.1"), "Ready"),
    ] {
        let mut service = service(&proxy);
        service.data["status"] = json!({ "loadBalancer": { "ingress": [{ "ip": ip }] } });
        let mut workload = deployment(&proxy);
        workload.metadata.generation = Some(5);
        workload.data["status"] = json!({
            "observedGeneration": observed,
            "replicas": running,
            "updatedReplicas": 2,
            "availableReplicas": available,
        });
        let mut status = StatusBuilder::new(&proxy);
        status.set_service(Ok(&service));
        status.set_workload(&workload);
        assert_eq!(ready_reason(&status.finish(&Ok(()))), reason);
    }
}

#[test]
fn an_adopted_node_port_service_is_ready_without_an_address() {
    let proxy = proxy(json!({}));
    let mut service = service(&proxy);
    service.data["spec"]["type"] = "NodePort".into();
    let mut status = StatusBuilder::new(&proxy);
    status.set_service(Ok(&service));
    let conditions = status.finish(&Ok(())).conditions;
    assert!(
        conditions::find(&conditions, ConditionType::ServiceReady).is_some_and(conditions::is_true)
    );
}

#[tokio::test]
async fn extra_args_that_move_a_port_make_the_proxy_unready_and_nothing_is_written() {
    let proxy = proxy(json!({ "serve": { "extraArgs": ["--sni-port=8132"] } }));
    let api = FakeApi::scripted([]);
    let controller = Controller { client: &api.client, default_image: "image" };
    let mut status = StatusBuilder::new(&proxy);
    let outcome = controller.install(&proxy, &mut status).await;
    assert!(outcome.as_ref().is_err_and(|cause| cause.message.contains("spec.serve.sniPort")));
    assert_eq!(ready_reason(&status.finish(&outcome)), "InvalidSpec");
    assert!(api.requests().is_empty());
}

#[test]
fn the_address_outlasts_a_failed_request_but_not_its_service() {
    let mut proxy = proxy(json!({}));
    proxy.status.get_or_insert_default().address = Some("192.0.2.1".into());
    let address_after = |reason| {
        let mut status = StatusBuilder::new(&proxy);
        status.set_service(Err(&Cause::new(reason, "")));
        status.finish(&Ok(())).address
    };
    assert_eq!(address_after(Reason::RequestFailed).unwrap(), "192.0.2.1");
    assert_eq!(address_after(Reason::ServiceDeleted), None);
}

#[test]
fn the_clean_up_spares_the_permissions_of_orphaned_pods() {
    let proxy = proxy(json!({}));
    let role = desired(&proxy, "ClusterRole seedgate:seed:door");
    let candidates = |workload: Option<DynamicObject>, lacks_workloads| {
        let mut objects = vec![role.clone(), desired(&proxy, "Role seed/door")];
        objects.extend(workload);
        let listing = Listing { objects, lacks_workloads, failures: Vec::new() };
        Vec::from_iter(cleanup::candidates(&listing).iter().map(|(object, _)| describe(object)))
    };
    assert_eq!(candidates(None, false), [describe(&role)]);
    assert_eq!(candidates(None, true), [""; 0]);
    assert_eq!(candidates(Some(deployment(&proxy)), false), [""; 0]);

    let mut copy = deployment(&proxy);
    copy.metadata.namespace = Some("tenant".into());
    assert_eq!(candidates(Some(copy.clone()), false), [describe(&role), describe(&copy)]);
}

#[tokio::test]
async fn a_deletion_during_the_clean_up_takes_no_permissions_from_orphaned_pods() {
    for (orphans, deletions) in [(true, 0), (false, 1)] {
        let proxy = proxy(json!({}));
        let role = desired(&proxy, "ClusterRole seedgate:seed:door");
        let mut workload = deployment(&proxy);
        workload.owner_references_mut().push(Default::default());
        let api = FakeApi::new(move |request| {
            let list = |items| {
                Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
            };
            match request.uri.split('?').next().unwrap().rsplit('/').next().unwrap() {
                "clusterroles" => list(json!([role])),
                "deployments" => list(json!([workload])),
                "door" | "seedgate:seed:door" => {
                    workload.owner_references_mut().retain(|_| !orphans);
                    Reply::error(404)
                }
                _ => list(json!([])),
            }
        });
        assert_eq!(Cleanup::new(&api.client, QUEUE, RESYNC).delete_leftovers().await, []);
        let deleted = api.requests().into_iter().filter(|request| request.method == Method::DELETE);
        assert_eq!(deleted.count(), deletions);
    }
}

#[tokio::test]
async fn a_pass_that_is_under_way_does_not_adopt_what_the_deletion_has_orphaned() {
    let proxy = proxy(json!({}));
    let orphan = deployment(&proxy);
    let changed = |field: &str, value: &str| {
        let mut stored = json!(proxy);
        stored["metadata"][field] = json!(value);
        Reply::ok(stored)
    };
    let being_deleted = changed("deletionTimestamp", "2026-01-01T00:00:00Z");
    for proxy_now in [being_deleted, Reply::error(404), changed("uid", "2")] {
        let api = FakeApi::scripted([Reply::ok(json!(orphan)), proxy_now, Reply::error(500)]);
        let owned = OwnedObjects::new(&api.client, &proxy).await.unwrap();
        assert_eq!(owned.apply(&orphan).await.unwrap_err().reason, Reason::Stale);
        assert!(api.requests().iter().all(|request| request.method == Method::GET));
    }
}

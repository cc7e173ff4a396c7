//! The settings that a class and a Gateway give to the Gateway's pods and Service.

use http::Method;
use seedgate_kube_harness::cluster::object_path;
use serde_json::{Value, json};

use super::objects::{CONTROLLER, class, condition, gateway, object, reference};
use crate::proxy::objects::until_reported;
use crate::proxy::seed::{Seed, manifests, proxy};

pub(super) async fn a_template_installs_nothing_and_stays_one(seed: &Seed) {
    let spec = json!({ "template": true, "hub": { "hostname": "hub.test" } });
    seed.apply_proxy("idle", spec.clone()).await;
    seed.reports("idle", "Ready", "Template").await;
    let mut cluster = object("RemoteCluster", "edge", json!({ "tunnel": {} }));
    cluster["spec"]["hostnames"] = json!(["edge.test"]);
    seed.apply_object(&cluster).await;
    seed.has("remotecluster/edge", "Ready", "NoHub").await;
    seed.delete("RemoteCluster", "tenant", "edge").await;
    let writes = seed.operator_writes().into_iter().filter(|it| it.name.contains("idle"));
    assert_eq!(Vec::from_iter(writes.filter(|it| it.resource != "proxies/status")), []);

    for (name, template) in [("idle", json!(false)), ("idle", Value::Null), ("public", json!(true))]
    {
        let patch = json!({ "spec": { "template": template } });
        let reply = seed.request(Method::PATCH, &object_path("Proxy", "seed", name), patch).await;
        assert!(reply.unwrap_err().to_string().contains("template can't be changed"));
    }
    let printed = manifests("-f -", &proxy("idle", spec).to_string()).await;
    assert!(printed.stderr.contains("has no objects"), "{}", printed.stderr);
}

pub(super) async fn the_class_decides_what_the_pods_run(seed: &Seed) {
    let of_class = json!({
        "template": true,
        "replicas": 1,
        "image": "class",
        "serve": { "accessLog": "off" },
        "service": { "sourceRanges": ["192.0.2.0/24"], "annotations": { "a": "class" } },
    });
    seed.apply_proxy("settings", of_class).await;
    let mut class = class("seedgate", CONTROLLER);
    class["spec"]["parametersRef"] = reference("settings");
    class["spec"]["parametersRef"]["namespace"] = "seed".into();
    seed.apply_object(&class).await;

    let own = json!({
        "template": true,
        "replicas": 2,
        "resources": { "limits": { "memory": "128Mi" } },
        "image": "tenants",
        "priorityClassName": "tenants",
        "nodeSelector": { "a": "tenants" },
        "podLabels": { "a": "tenants" },
        "serve": { "extraArgs": ["--tenants"] },
        "service": {
            "name": "public",
            "sourceRanges": [],
            "externalTrafficPolicy": "Local",
            "annotations": { "a": "own", "b": "own" },
        },
    });
    seed.apply_object(&object("Proxy", "own", own)).await;
    let annotations = json!({
        "a": "gateway", "b": "gateway", "c": "gateway",
        "nodeport-proxy.k8s.io/expose": "true", "seedgate.io/gateway": "other/other",
    });
    let mut tuned = gateway("tuned", "seedgate");
    tuned["spec"]["infrastructure"] =
        json!({ "parametersRef": reference("own"), "annotations": annotations });
    seed.apply_object(&tuned).await;

    let name = seed.until_installed("tuned").await;
    let spec = seed.get(&format!("deployment/{name}")).await["spec"].take();
    let container = &spec["template"]["spec"]["containers"][0];
    assert_eq!(spec["replicas"], 2);
    assert_eq!(container["resources"]["limits"]["memory"], "128Mi");
    assert_eq!(container["image"], "class");
    assert!(container["args"].as_array().unwrap().contains(&json!("--access-log=off")));
    assert!(!spec.to_string().contains("tenants"), "{spec}");

    let service = seed.get(&format!("service/{name}")).await;
    assert_eq!(service["spec"]["loadBalancerSourceRanges"], json!(["192.0.2.0/24"]));
    assert_eq!(service["spec"]["externalTrafficPolicy"], "Local");
    let annotations = &service["metadata"]["annotations"];
    assert_eq!(["a", "b", "c"].map(|key| &annotations[key]), ["class", "own", "gateway"]);
    assert_eq!(annotations["seedgate.io/gateway"], "tenant/tuned");
    assert_eq!(annotations["nodeport-proxy.k8s.io/expose"], Value::Null);

    seed.patch("proxy/settings", json!({ "spec": { "image": "next" } })).await;
    seed.patch("gateway/tuned -n tenant", json!({ "spec": { "infrastructure": null } })).await;
    seed.until(&format!("service/{name}"), |it| it["metadata"]["annotations"]["c"].is_null()).await;
    seed.until(&format!("deployment/{name}"), |it| {
        let container = &it["spec"]["template"]["spec"]["containers"][0];
        it["spec"]["replicas"] == 1 && container["image"] == "next"
    })
    .await;

    // An autoscaler's number holds until the template gives another. No other edit holds.
    let own = format!("proxy/{name}");
    seed.run(&format!("scale {own} --replicas=7")).await;
    seed.patch(&own, json!({ "spec": { "image": "edited" } })).await;
    assert_eq!(seed.until(&own, |it| it["spec"]["image"] == "next").await["spec"]["replicas"], 7);
    until_reported(seed, "The Proxy was edited, and these have been put back: spec.image.").await;
    seed.patch("proxy/settings", json!({ "spec": { "replicas": 2, "hostNetwork": true } })).await;
    let spec = seed.until(&own, |it| it["spec"]["replicas"] == 2).await["spec"].take();
    assert_eq!(spec["hostNetwork"], Value::Null);
}

pub(super) async fn a_gateway_waits_for_valid_parameters(seed: &Seed) {
    let mut class = class("late", CONTROLLER);
    seed.apply_object(&gateway("late", "late")).await;
    let mut in_seed = reference("late");
    in_seed["namespace"] = "seed".into();
    for (parameters, cause) in [
        (json!({ "group": "", "kind": "ConfigMap", "name": "late" }), "the kind Proxy"),
        (reference("late"), "needs the Proxy's namespace"),
        (in_seed, "seed/late, which does not exist"),
    ] {
        class["spec"]["parametersRef"] = parameters;
        seed.apply_object(&class).await;
        let status = seed.has("gatewayclass/late", "Accepted", "InvalidParameters").await;
        assert!(status.to_string().contains(cause), "{status}");
    }
    seed.apply_proxy(
        "late",
        json!({ "template": true, "serve": { "extraArgs": ["--gateway=a/b"] } }),
    )
    .await;
    let is_told = |it: &Value| it["status"].to_string().contains("seed/late, which is invalid");
    let status = seed.until("gateway/late -n tenant", is_told).await["status"].take();
    assert_eq!(condition(&status, "Accepted")["reason"], "InvalidParameters");
    assert_eq!(condition(&status, "Programmed")["reason"], "Invalid");
    assert_eq!(seed.own_proxy("late").await, None);

    seed.apply_proxy("late", json!({ "template": true })).await;
    seed.has("gatewayclass/late", "Accepted", "Accepted").await;
    seed.has("gateway/late", "Accepted", "Accepted").await;
    seed.has("gateway/late", "Programmed", "Pending").await;
    seed.until_installed("late").await;
}

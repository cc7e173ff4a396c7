//! The patch for the pod template.

use seedgate_harness::{process, tools};
use serde_json::{Value, json};

use super::seed::{manifests, proxy};

async fn workload(spec: Value, name: &str) -> Value {
    let printed = manifests("-f -", &proxy("public", spec).to_string()).await;
    assert_eq!(printed.code, Some(0), "{}", printed.stderr);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&printed.stdout).unwrap();
    let is_wanted =
        |it: &Value| it["spec"]["template"].is_object() && it["metadata"]["name"] == name;
    objects.into_iter().find(is_wanted).unwrap()
}

/// kubectl puts a list's new items first.
fn sorted(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => {
            *items = items.drain(..).map(sorted).collect();
            items.sort_by_key(Value::to_string);
        }
        Value::Object(fields) => fields.values_mut().for_each(|it| *it = sorted(it.take())),
        _ => {}
    }
    value
}

fn own_container(fields: Value) -> Value {
    let mut container = fields;
    container["name"] = "seedgate".into();
    json!({ "spec": { "containers": [container] } })
}

#[tokio::test]
async fn a_patch_gives_what_kubectl_patch_gives() {
    let zone = "topology.kubernetes.io/zone";
    let spread =
        |key| json!({ "topologyKey": key, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule" });
    let nodes = json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": "edge", "operator": "Exists" }] }] });
    let base = json!({ "imagePullSecrets": ["a"], "tolerations": [{ "key": "a" }] });
    let unpatched = workload(base.clone(), "public").await;
    for patch in [
        json!({ "metadata": { "labels": { "team": "a" }, "annotations": { "prometheus.io/scrape": "false" } } }),
        json!({ "spec": {
            "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": nodes } },
            "topologySpreadConstraints": [{ "topologyKey": zone, "maxSkew": 3 }, spread("rack")],
            "imagePullSecrets": [{ "name": "b" }],
            "tolerations": [{ "key": "b" }],
            "volumes": [{ "name": "ca", "configMap": { "name": "ca" } }, { "name": "state-dir", "emptyDir": { "medium": "Memory" } }],
            "containers": [{ "name": "sidecar", "image": "other" }],
        }}),
        json!({ "spec": {
            "securityContext": { "$patch": "replace", "runAsNonRoot": true },
            "topologySpreadConstraints": [{ "$patch": "replace" }, spread("rack")],
        }}),
        own_container(json!({
            "env": [{ "name": "A", "value": "1" }, { "name": "SEEDGATE_ZONE", "$patch": "delete" }],
            "volumeMounts": [{ "name": "ca", "mountPath": "/ca" }],
            "ports": [{ "containerPort": 6443, "hostPort": 443 }],
            "livenessProbe": { "failureThreshold": 12 },
        })),
    ] {
        let mut kubectl = tools::command("kubectl");
        kubectl.args(["patch", "--local", "-f-", "-ojson", "-p"]);
        kubectl.arg(json!({ "spec": { "template": patch } }).to_string());
        let done = process::output(&mut kubectl, unpatched.to_string().as_bytes()).await;
        let expected: Value = serde_json::from_str(&done.stdout).expect(&done.stderr);

        let mut spec = base.clone();
        spec["podTemplate"] = patch.clone();
        let template = workload(spec, "public").await["spec"]["template"].take();
        assert_ne!(template, unpatched["spec"]["template"]);
        assert_eq!(template["spec"]["containers"][0]["name"], "seedgate");
        assert_eq!(sorted(template), sorted(expected["spec"]["template"].clone()), "{patch}");
    }
}

#[tokio::test]
async fn a_patch_that_would_break_the_installation_is_refused_with_the_cause() {
    let labels = |labels| json!({ "metadata": { "labels": labels } });
    for (patch, cause) in [
        (labels(json!({ "app.kubernetes.io/instance": "other" })), "selects the pods"),
        (labels(json!({ "$patch": "replace", "a": "b" })), "selects the pods"),
        (json!({ "metadata": { "$patch": "delete" } }), "selects the pods"),
        (json!({ "$patch": "delete" }), "selects the pods"),
        (labels(json!({ "a": 1 })), "quote it"),
        (json!({ "affinity": {} }), "spec.podTemplate.affinity: unknown field"),
        (json!({ "spec": { "afinity": {} } }), "spec.podTemplate.spec.afinity: unknown field"),
        (json!({ "spec": { "volumes": {} } }), "spec.podTemplate.spec.volumes"),
        (json!({ "spec": { "containers": [{ "env": [] }] } }), "containers[0]: needs a name"),
        (json!({ "spec": { "$patch": "drop" } }), "replace or delete"),
        (json!({ "spec": { "securityContext": { "runAsUser": null } } }), "$patch: replace"),
        (json!({ "spec": { "hostNetwork": true } }), "spec.hostNetwork"),
        (json!({ "spec": { "serviceAccountName": "admin" } }), "serviceAccountName"),
        (own_container(json!({ "$patch": "delete" })), "must stay"),
        (own_container(json!({ "args": ["serve"] })), "arguments"),
        (own_container(json!({ "image": "other" })), "spec.image"),
        (
            own_container(json!({ "env": [{ "name": "SEEDGATE_SNI_PORT", "value": "443" }] })),
            "spec.serve.sniPort",
        ),
    ] {
        let file = proxy("public", json!({ "podTemplate": patch })).to_string();
        let refused = manifests("-f -", &file).await;
        assert!(refused.code == Some(2) && refused.stderr.contains(cause), "{patch}: {refused:?}");
    }
}

#[tokio::test]
async fn the_hub_has_its_own_patch_and_stays_off_the_hosts_network() {
    let patch = |name| json!({ "spec": { "schedulerName": name } });
    let spec = json!({
        "hostNetwork": true,
        "podTemplate": patch("proxy"),
        "hub": { "hostname": "hub.test", "podTemplate": patch("hub") },
    });
    let hub = workload(spec, "public-hub").await["spec"]["template"]["spec"].take();
    assert_eq!([&hub["schedulerName"], &hub["hostNetwork"]], [&json!("hub"), &Value::Null]);
}

#[tokio::test]
async fn a_rollout_does_not_surge_where_an_old_pod_would_keep_a_new_one_out() {
    let apart = |name: &str, keys: &[&str]| {
        let selector = json!({ "matchLabels": { "app.kubernetes.io/name": name } });
        let term =
            json!({ "topologyKey": "host", "labelSelector": selector, "matchLabelKeys": keys });
        let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": [term] });
        json!({ "podTemplate": { "spec": { "affinity": { "podAntiAffinity": required } } } })
    };
    let host_port = own_container(json!({ "ports": [{ "containerPort": 6443, "hostPort": 443 }] }));
    for (kind, strategy) in [("Deployment", "strategy"), ("DaemonSet", "updateStrategy")] {
        for (mut spec, surge) in [
            (json!({}), 1),
            (json!({ "hostNetwork": true }), 0),
            (json!({ "podTemplate": host_port }), 0),
            (apart("seedgate", &[]), 0),
            (apart("seedgate", &["pod-template-hash"]), 1),
            (apart("database", &[]), 1),
        ] {
            spec["workload"] = kind.into();
            let limits = workload(spec, "public").await["spec"][strategy]["rollingUpdate"].take();
            assert_eq!(limits, json!({ "maxSurge": surge, "maxUnavailable": 1 - surge }));
        }
    }
}

//! Custom resources that were stored under the released definitions, after an upgrade.

use seedgate_harness::net::isolated;
use seedgate_harness::{process, wait};
use seedgate_kube_harness::cluster::Cluster;
use seedgate_operator::api::proxy::Proxy;
use seedgate_operator::api::{GlobalService, RemoteCluster};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::facts::Facts;
use crate::release::Version;

const EVERY_FIELD: &str = include_str!("resources.yaml");

#[test]
fn stored_resources_open_whole_under_todays_definitions() {
    isolated(async {
        let cluster = Cluster::start().await;
        cluster.kubectl("create namespace seed").await;
        let examples = documents(EVERY_FIELD);
        for definition in documents(&Version::Released.run("manifests --crds", "").await) {
            assert_every_field_is_set(&definition, &examples);
            cluster.apply(&definition.to_string()).await;
            cluster.serves(definition["metadata"]["name"].as_str().unwrap()).await;
        }
        let mut stored = Vec::new();
        for example in &examples {
            write(&cluster, example).await;
            stored.push(read(&cluster, example).await);
        }

        for definition in documents(&Version::Current.run("manifests --crds", "").await) {
            upgrade(&cluster, definition, &examples).await;
        }
        for (example, before) in examples.iter().zip(&stored) {
            let after = read(&cluster, example).await;
            values(before).assert_kept_in(&values(&after));
            values(before).assert_kept_in(&values(&through_todays_type(&after)));

            // A new object gets today's defaults, and no rule is waived for an unchanged field.
            let mut copy = example.clone();
            copy["metadata"]["name"] = format!("{}-copy", name(example)).into();
            write(&cluster, &copy).await;
            values(before).assert_kept_in(&values(&read(&cluster, &copy).await));

            if example["kind"] == "Proxy" {
                let released = installation(Version::Released, before).await;
                released.assert_kept_in(&installation(Version::Current, &after).await);
            }
        }
    });
}

fn assert_every_field_is_set(definition: &Value, examples: &[Value]) {
    let kind = &definition["spec"]["names"]["kind"];
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let objects: Vec<&Value> = examples.iter().filter(|it| it["kind"] == *kind).collect();
    assert_set(kind.as_str().unwrap(), schema, &objects);
}

fn assert_set(path: &str, schema: &Value, values: &[&Value]) {
    assert!(!values.is_empty(), "resources.yaml doesn't set {path}");
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let fields: Vec<&Value> = values.iter().filter_map(|value| value.get(name)).collect();
        assert_set(&format!("{path}.{name}"), schema, &fields);
    }
    if let Some(schema) = schema.get("items") {
        let items: Vec<&Value> = values.iter().filter_map(|it| it.as_array()).flatten().collect();
        assert_set(&format!("{path}[]"), schema, &items);
    }
}

/// Applies a definition, and waits until it is in force.
///
/// The API server switches a moment after the write. An added printer column shows when it has.
async fn upgrade(cluster: &Cluster, mut definition: Value, examples: &[Value]) {
    let column = json!({ "name": "Upgraded", "type": "string", "jsonPath": ".metadata.name" });
    for version in definition["spec"]["versions"].as_array_mut().unwrap() {
        version["additionalPrinterColumns"] = json!([column]);
    }
    cluster.apply(&definition.to_string()).await;
    let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
    if examples.iter().any(|example| example["kind"] == kind) {
        let list = format!("-n seed get {kind}");
        let in_force = async || cluster.kubectl(&list).await.contains("UPGRADED");
        wait::until(&format!("today's definition of {kind} is in force"), in_force).await;
    }
}

async fn write(cluster: &Cluster, object: &Value) {
    let mut spec = object.clone();
    let status = spec.as_object_mut().unwrap().remove("status");
    cluster.apply(&spec.to_string()).await;
    if let Some(status) = status {
        let mut kubectl = cluster.kubectl_with(&cluster.kubeconfig());
        kubectl.args(["-n", "seed", "patch", &reference(object), "--subresource=status"]);
        kubectl.args(["--type=merge", "-p", &json!({ "status": status }).to_string()]);
        process::run(&mut kubectl).await;
    }
}

async fn read(cluster: &Cluster, object: &Value) -> Value {
    let text = cluster.kubectl(&format!("-n seed get {} -o json", reference(object))).await;
    let stored = serde_json::from_str(&text).unwrap();
    values(object).assert_kept_in(&values(&stored));
    stored
}

fn through_todays_type(object: &Value) -> Value {
    fn through<T: DeserializeOwned + Serialize>(object: &Value) -> Value {
        json!(serde_json::from_value::<T>(object.clone()).unwrap())
    }
    match object["kind"].as_str().unwrap() {
        "Proxy" => through::<Proxy>(object),
        "RemoteCluster" => through::<RemoteCluster>(object),
        "GlobalService" => through::<GlobalService>(object),
        other => panic!("no type is known for {other}"),
    }
}

fn values(object: &Value) -> Facts {
    let mut facts = Facts::default();
    let mut spec = object["spec"].clone();
    // A quantity may be written as a number, and means the same as a string.
    for path in ["/resources/requests/cpu", "/hub/resources/requests/cpu"] {
        if let Some(cpu) = spec.pointer_mut(path).filter(|cpu| cpu.is_number()) {
            *cpu = cpu.to_string().into();
        }
    }
    facts.add_values("spec", &spec);
    facts.add_values("status", &object["status"]);
    facts
}

/// The objects that a Proxy stands for, with the selectors and the arguments of their pods.
async fn installation(version: Version, proxy: &Value) -> Facts {
    let mut facts = Facts::default();
    for object in documents(&version.run("manifests -f -", &proxy.to_string()).await) {
        let reference = reference(&object);
        let spec = &object["spec"];
        facts.add_values(&format!("{reference} selector"), &spec["selector"]);
        let args = &spec["template"]["spec"]["containers"][0]["args"];
        facts.add_values(&format!("{reference} args"), args);
        facts.add(reference);
    }
    facts
}

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

fn reference(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), name(object))
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use seedgate_core::metrics::Format;
use serde_json::{Value, json};

use super::*;
use crate::controllers::context::Settings;
use crate::kube::fake_api::{FakeApi, Reply, secs};

/// It is 1000 in Unix time.
const CREATED: &str = "1970-01-01T00:16:40Z";

/// The samples of a leader whose API server lists these objects of each resource, and refuses to
/// list a resource whose objects are null.
async fn scrape(objects: Value) -> Vec<String> {
    let api = FakeApi::new(move |request| {
        if request.uri.contains("watch=true") {
            return Reply::Watch { events: Vec::new(), ends_at: None };
        }
        let (path, _) = request.uri.split_once('?').unwrap();
        let items = match objects.get(path.rsplit('/').next().unwrap()) {
            Some(Value::Null) => return Reply::error(403),
            items => items.cloned().unwrap_or(json!([])),
        };
        Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
    });
    let settings = Settings {
        denied: Default::default(),
        probe_interval: secs(15),
        expose_annotation_key: "expose".into(),
        default_image: "image".into(),
    };
    let context = Context::new(api.client.clone(), settings);
    // The paused clock moves only once every list has had its answer.
    tokio::time::sleep(secs(1)).await;
    let text = Format::Prometheus.encode(move |out| write_as_leader(out, &context));
    text.lines().filter_map(|line| line.strip_prefix("seedgate_")).map(String::from).collect()
}

fn starting_with<'a>(samples: &'a [String], prefix: &str) -> Vec<&'a str> {
    samples.iter().filter_map(|sample| sample.strip_prefix(prefix)).collect()
}

fn object(name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({ "namespace": "ns", "name": name, "creationTimestamp": CREATED });
    json!({ "metadata": metadata, "spec": spec, "status": status })
}

fn condition(type_: &str, status: &str, reason: &str, second: i64) -> Value {
    let time = jiff::Timestamp::from_second(second).unwrap().to_string();
    json!({
        "type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": time,
    })
}

fn tunnelled(name: &str, ready: Value) -> Value {
    let tunnel = json!({
        "proxy": "seed/public", "hub": "", "serverName": "", "image": "", "port": 1, "agents": 2,
        "certificateExpires": "1970-01-02T00:00:00Z",
    });
    object(name, json!({ "tunnel": {} }), json!({ "tunnel": tunnel, "conditions": [ready] }))
}

#[tokio::test(start_paused = true)]
async fn a_cluster_has_the_series_of_its_status_until_it_is_being_deleted() {
    let mut edge = tunnelled("edge", condition("Ready", "True", "Connected", 2000));
    edge["status"]["version"] = "v1.33.0".into();
    edge["status"]["tunnel"]["agentVersion"] = "0.2.0".into();
    edge["status"]["tunnel"]["services"] = json!([{ "name": "db", "ready": false, "reason": "A" }]);
    let mut deleted = edge.clone();
    deleted["metadata"] = json!({ "namespace": "ns", "name": "x", "deletionTimestamp": CREATED });
    let new = object("new", json!({ "kubeconfigSecretRef": { "name": "new" } }), Value::Null);

    let samples = scrape(json!({ "remoteclusters": [edge, deleted, new] })).await;
    let expected = [
        r#"ready{cluster="ns/edge",proxy="seed/public",access="tunnel",reason="Connected"} 1"#,
        r#"ready{cluster="ns/new",proxy="",access="kubeconfig",reason="Pending"} 0"#,
        r#"info{cluster="ns/edge",version="v1.33.0",agent_version="0.2.0"} 1"#,
        r#"info{cluster="ns/new",version="",agent_version=""} 1"#,
        r#"agents{cluster="ns/edge",proxy="seed/public"} 2"#,
        r#"certificate_expiry_timestamp_seconds{cluster="ns/edge",proxy="seed/public"} 86400"#,
        r#"service_ready{cluster="ns/edge",service="db",reason="A"} 0"#,
    ];
    assert_eq!(starting_with(&samples, "remote_cluster_"), expected);
}

#[tokio::test(start_paused = true)]
async fn only_a_cluster_that_has_been_ready_is_unready_since_a_time() {
    let unready = |name, second| tunnelled(name, condition("Ready", "False", "NoAgent", second));
    let mut lost = unready("lost", 5000);
    lost["status"]["hasBeenReady"] = true.into();
    let clusters = [lost, unready("never", 5000)];

    let samples = scrape(json!({ "remoteclusters": clusters })).await;
    let expected = [r#"{cluster="ns/lost",proxy="seed/public"} 5000"#];
    assert_eq!(starting_with(&samples, "remote_cluster_unready_since_timestamp_seconds"), expected);
}

#[tokio::test(start_paused = true)]
async fn text_from_a_cluster_is_escaped_and_bounded() {
    let mut edge = tunnelled("edge", condition("Ready", "True", "Connected", 2000));
    edge["status"]["version"] = "é".repeat(10_000).into();
    edge["status"]["tunnel"]["agentVersion"] = "\"} 1\nseedgate_ready{a=\"\\".into();
    let service =
        |number: u32| json!({ "name": format!("s{}", number / 2), "ready": true, "reason": "" });
    edge["status"]["tunnel"]["services"] = (0..100).map(service).collect();

    let samples = scrape(json!({ "remoteclusters": [edge] })).await;
    let agent = r#"agent_version="\"} 1\nseedgate_ready{a=\"\\""#;
    let info = format!(r#"{{cluster="ns/edge",version="{}",{agent}}} 1"#, "é".repeat(64));
    assert_eq!(starting_with(&samples, "remote_cluster_info"), [info]);
    assert_eq!(starting_with(&samples, "remote_cluster_service_ready").len(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_clusters_take_four_series_each_and_half_a_megabyte() {
    let ready = condition("Ready", "True", "Connected", 2000);
    let cluster = |number| tunnelled(&format!("cluster-{number:012}"), ready.clone());
    let samples = scrape(json!({ "remoteclusters": Vec::from_iter((0..1000).map(cluster)) })).await;
    assert_eq!(starting_with(&samples, "remote_cluster_").len(), 4000);
    assert!(samples.concat().len() < 500_000);
}

#[tokio::test(start_paused = true)]
async fn a_global_service_counts_its_members() {
    let service = json!({ "namespace": "a", "name": "b" });
    let spec = json!({ "clusterSelector": {}, "service": service, "ports": [] });
    let members = [true, false, true].map(|it| json!({ "name": "", "ready": it, "reason": "" }));
    let ready = condition("Ready", "True", "Degraded", 0);
    let shop = object("shop", spec, json!({ "members": members, "conditions": [ready] }));

    let samples = scrape(json!({ "globalservices": [shop] })).await;
    let expected = [
        r#"ready{global_service="ns/shop",reason="Degraded"} 1"#,
        r#"members{global_service="ns/shop",state="ready"} 2"#,
        r#"members{global_service="ns/shop",state="not_ready"} 1"#,
    ];
    assert_eq!(starting_with(&samples, "global_service_"), expected);
}

#[tokio::test(start_paused = true)]
async fn a_hub_reports_its_present_ca_if_that_can_be_read() {
    let ca = |last_day| {
        let mut params = CertificateParams::default();
        params.not_before = date_time_ymd(1970, 1, 2);
        params.not_after = date_time_ymd(1970, 1, last_day);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
    };
    let secret = |name: &str, text: String| {
        let data = json!({ "ca.crt": ByteString(text.into()) });
        json!({ "metadata": { "namespace": "ns", "name": name }, "data": data })
    };
    let secrets = [secret("a-hub", ca(11) + &ca(3)), secret("b-hub", "garbled".into())];
    let hub = json!({ "hostname": "hub.test", "certificates": { "lifetime": "1h" } });
    let conditions =
        [condition("PodsReady", "True", "A", 0), condition("HubReady", "False", "Unavailable", 0)];
    let status = json!({ "conditions": conditions });
    let proxies = [
        object("a", json!({ "hub": hub }), status.clone()),
        object("b", json!({ "hub": hub }), Value::Null),
        object("template", json!({ "hub": hub, "template": true }), status),
    ];

    let samples = scrape(json!({ "proxies": proxies, "secrets": secrets })).await;
    let expected = [
        r#"condition{proxy="ns/a",condition="HubReady",reason="Unavailable"} 0"#,
        r#"certificate_lifetime_seconds{proxy="ns/a"} 3600.0"#,
        r#"certificate_lifetime_seconds{proxy="ns/b"} 3600.0"#,
        r#"ca_expiry_timestamp_seconds{proxy="ns/a"} 864000"#,
        r#"ca_lifetime_seconds{proxy="ns/a"} 777600"#,
    ];
    assert_eq!(starting_with(&samples, "proxy_"), expected);
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_cannot_be_listed_is_named() {
    let expected = [
        "synced 0",
        r#"watch_failing{resource="proxies"} 0"#,
        r#"watch_failing{resource="remoteclusters"} 0"#,
        r#"watch_failing{resource="globalservices"} 0"#,
        r#"watch_failing{resource="secrets"} 1"#,
        r#"watch_failing{resource="services"} 0"#,
        r#"watch_failing{resource="configmaps"} 0"#,
        r#"watch_failing{resource="endpointslices"} 0"#,
    ];
    assert_eq!(starting_with(&scrape(json!({ "secrets": null })).await, "operator_"), expected);
    assert_eq!(starting_with(&scrape(json!({})).await, "operator_synced "), ["1"]);
}

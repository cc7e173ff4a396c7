use http::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::*;
use crate::api::Reason;
use crate::kube::apply::Plan;
use crate::kube::fake_api::{FakeApi, Reply, secs};
use crate::routes::annotations::DEFAULT_EXPOSE_KEY;

fn cluster(name: &str, spec: Value) -> RemoteCluster {
    let metadata = json!({ "namespace": "fleet", "name": name, "uid": "1" });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
}

/// The Proxy `seed/<name>`, which was created in `year`.
fn proxy(name: &str, year: u16, address: &str, spec: Value) -> Arc<Proxy> {
    let created = format!("{year}-01-01T00:00:00Z");
    let metadata = json!({ "namespace": "seed", "name": name, "creationTimestamp": created });
    let proxy = json!({ "metadata": metadata, "spec": spec, "status": { "address": address } });
    Arc::new(serde_json::from_value(proxy).unwrap())
}

fn new_profile(cluster: &RemoteCluster) -> DynamicObject {
    let Ok(Plan::Create(profile)) = profile::plan(cluster, None) else { panic!("none is made") };
    profile
}

fn stanza(cluster: &RemoteCluster, identity: &ServerIdentity, proxies: &[Arc<Proxy>]) -> Value {
    let listeners = Listeners::of_all(proxies.to_vec(), DEFAULT_EXPOSE_KEY);
    let stored = new_profile(cluster);
    let provider = access_provider::describe(cluster, Some(identity), &listeners, &stored);
    provider.unwrap_or_default()["cluster"].clone()
}

fn tunnel_stanza(cluster: &RemoteCluster, proxies: &[Arc<Proxy>]) -> Value {
    stanza(cluster, &access_provider::tunnelled_server(cluster), proxies)
}

#[test]
fn the_hubs_proxy_is_chosen_and_else_the_oldest_that_leads_to_the_cluster() {
    let proxies = [
        proxy("a-young", 2022, "young.test", json!({})),
        proxy("b-old", 2021, "fd00::1", json!({ "serve": { "namespaces": ["fleet"] } })),
        proxy("template", 2020, "no.test", json!({ "template": true })),
        proxy("gateway", 2020, "no.test", json!({ "serve": { "annotatedServices": false } })),
        proxy("key", 2020, "no.test", json!({ "serve": { "exposeAnnotationKey": "other" } })),
        proxy("listed", 2020, "no.test", json!({ "serve": { "namespaces": ["other"] } })),
        proxy(
            "own",
            2020,
            "no.test",
            json!({ "serve": { "namespaced": true, "tunnelingPort": 1 } }),
        ),
        proxy("closed", 2020, "no.test", json!({ "serve": { "tunnelingPort": 0 } })),
    ];
    let mut edge = cluster("edge", json!({ "tunnel": {} }));
    assert_eq!(tunnel_stanza(&edge, &proxies)["proxy-url"], "http://[fd00::1]:8088");
    assert_eq!(tunnel_stanza(&edge, &proxies[2..]), Value::Null);

    let tunnel = json!({
        "proxy": "seed/a-young", "hub": "", "serverName": "", "image": "", "port": 1, "agents": 1,
    });
    edge.status = serde_json::from_value(json!({ "tunnel": tunnel })).unwrap();
    assert_eq!(tunnel_stanza(&edge, &proxies)["proxy-url"], "http://young.test:8088");
}

#[test]
fn sni_needs_a_plain_host_name_and_a_port() {
    let hostnames = ["*.a.test", "192.0.2.1", "Edge.Test.", "b.test"];
    let edge = cluster("edge", json!({ "hostnames": hostnames }));
    let identity = ServerIdentity { authorities: Vec::new(), name: "n".into(), path: "/c".into() };
    let through = |serve: Value| {
        stanza(&edge, &identity, &[proxy("a", 2020, "lb.test", json!({ "serve": serve }))])
    };
    assert_eq!(through(json!({ "sniPort": 443 }))["server"], "https://edge.test:443/c");
    let by_connect = through(json!({ "sniPort": 0, "clusterDomain": "seed.local" }));
    assert_eq!(by_connect["server"], "https://edge.fleet.svc.seed.local:443/c");
    assert_eq!(by_connect["tls-server-name"], "n");
}

#[test]
fn only_certificates_are_published_and_only_so_many() {
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let with_key = ByteString((made.signing_key.serialize_pem() + &made.cert.pem()).into());
    let edge = cluster("edge", json!({ "tunnel": { "certificateAuthorityData": with_key } }));
    let proxies = [proxy("a", 2020, "lb.test", json!({}))];
    let published = &tunnel_stanza(&edge, &proxies)["certificate-authority-data"];
    assert_eq!(*published, json!(ByteString(made.cert.pem().into())));

    let authorities = vec![vec![0; 1024]; 65];
    let large = ServerIdentity { authorities, name: "n".into(), path: String::new() };
    assert_eq!(stanza(&edge, &large, &proxies), Value::Null);
}

#[test]
fn a_profile_is_adopted_only_with_our_marks_and_no_other_controller() {
    let edge = cluster("edge", json!({}));
    let ours = new_profile(&edge);
    let plan_after = |edit: fn(&mut DynamicObject)| {
        let mut stored = ours.clone();
        edit(&mut stored);
        profile::plan(&edge, Some(Arc::new(stored))).map_err(|cause| cause.reason)
    };
    assert!(matches!(plan_after(|_| {}), Ok(Plan::Keep(_))));

    let repaired = Ok(Plan::Update(ours.clone()));
    assert_eq!(plan_after(|it| it.metadata.owner_references = None), repaired);
    assert_eq!(plan_after(|it| it.owner_references_mut()[0].uid = "0".into()), repaired);
    assert_eq!(plan_after(|it| it.metadata.labels = None), repaired);

    let taken = Err(Reason::NameTaken);
    assert_eq!(plan_after(|it| it.owner_references_mut()[0].kind = "Fleet".into()), taken);
    assert_eq!(plan_after(|it| it.data["spec"]["clusterManager"]["name"] = json!("x")), taken);
    assert_eq!(plan_after(|it| it.metadata = Default::default()), taken);
}

#[tokio::test(start_paused = true)]
async fn a_write_without_an_answer_holds_up_no_other_cluster() {
    let api = FakeApi::new(|request| {
        let list =
            |items| Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }));
        let tunnelled = |name| json!(cluster(name, json!({ "tunnel": {} })));
        if request.method != Method::GET {
            return Reply::Never;
        }
        if request.uri.contains("watch=true") {
            return Reply::Watch { events: Vec::new(), ends_at: None };
        }
        match request.uri.split('?').next().unwrap().rsplit('/').take(2).collect::<Vec<_>>()[..] {
            ["remoteclusters", _] => list(vec![tunnelled("a"), tunnelled("b")]),
            [name, "remoteclusters"] => Reply::ok(tunnelled(name)),
            [_, "clusterprofiles"] => Reply::error(404),
            _ => list(Vec::new()),
        }
    });
    tokio::spawn(run(api.client.clone(), DEFAULT_EXPOSE_KEY));
    tokio::time::sleep(secs(1)).await;

    let mut requests = api.requests();
    requests.retain(|request| request.method == Method::POST);
    let names: Vec<_> = requests.iter().map(|it| &it.body["metadata"]["name"]).collect();
    assert_eq!(names, ["a", "b"]);
}

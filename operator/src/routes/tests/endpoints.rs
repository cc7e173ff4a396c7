//! Which endpoints become backends.

use super::*;

fn backends(mut objects: Vec<Value>) -> Vec<String> {
    objects.insert(0, service("s", 0, "true", &[]));
    plan(&objects).config.routes[0].addresses().map(|address| address.to_string()).collect()
}

#[test]
fn ready_endpoints_count_and_terminating_ones_only_when_none_is_ready() {
    let endpoint = |last: u8, conditions: Value| json!({ "addresses": [format!("10.0.0.{last}")], "conditions": conditions });
    let unready = json!([
        endpoint(3, json!({ "ready": false, "serving": true, "terminating": true })),
        endpoint(4, json!({ "ready": false, "serving": false, "terminating": true })),
        endpoint(5, json!({ "ready": false, "serving": true })),
    ]);
    let ready =
        json!([endpoint(2, json!({ "ready": true, "serving": false })), endpoint(1, json!({}))]);
    let both = vec![slice("x", "s", unready.clone()), slice("y", "s", ready)];
    assert_eq!(backends(both), ["10.0.0.1:1", "10.0.0.2:1"]);
    assert_eq!(backends(vec![slice("x", "s", unready)]), ["10.0.0.3:1"]);
}

#[test]
fn a_pod_counts_once_by_the_services_first_family() {
    let pod = |uid, address| json!({ "addresses": [address], "targetRef": { "kind": "Pod", "uid": uid } });
    let slices = vec![
        slice("v6", "s", json!([pod("p", "fd00::1"), pod("q", "fd00::2")])),
        slice("v4", "s", json!([pod("p", "10.0.0.1"), { "addresses": ["10.0.0.9", "10.0.0.8"] }])),
        slice("again", "s", json!([{ "addresses": ["10.0.0.9"] }, { "addresses": ["a.test"] }])),
        slice("other", "t", json!([{ "addresses": ["10.0.0.7"] }])),
    ];
    assert_eq!(backends(slices.clone()), ["10.0.0.1:1", "10.0.0.9:1", "[fd00::2]:1"]);
    let mut six = service("s", 0, "true", &[]);
    six["spec"]["ipFamilies"] = json!(["IPv6", "IPv4"]);
    assert_eq!(
        backends([slices, vec![six]].concat()),
        ["[fd00::1]:1", "[fd00::2]:1", "10.0.0.9:1"]
    );
}

#[test]
fn a_slice_port_that_cannot_be_dialled_gives_no_backend() {
    for port in [
        json!({ "port": 70_000 }),
        json!({ "port": -1 }),
        json!({}),
        json!({ "port": 1, "protocol": "UDP" }),
    ] {
        let mut slice = slice("x", "s", json!([{ "addresses": ["10.0.0.1"] }]));
        slice["ports"] = json!([port]);
        slice["ports"][0]["name"] = "a".into();
        assert_eq!(backends(vec![slice]), [""; 0]);
    }
}

#[test]
fn hints_count_only_where_every_endpoint_has_them_and_some_are_for_this_zone() {
    let preferred = |zone: Option<&str>, hints: [&[&str]; 3]| -> Vec<String> {
        let endpoints = (1..).zip(hints).map(|(last, zones)| {
            let zones: Vec<Value> = zones.iter().map(|name| json!({ "name": name })).collect();
            json!({ "addresses": [format!("10.0.0.{last}")], "hints": { "forZones": zones } })
        });
        let objects = [service("s", 0, "true", &[]), slice("x", "s", endpoints.collect())];
        let settings = Settings { zone: zone.map(Into::into), ..Settings::default() };
        let group = snapshot(&objects).plan(&settings).config.routes[0].backends[0].clone();
        assert_eq!(group.addresses.len(), 3);
        group.preferred.iter().map(ToString::to_string).collect()
    };
    let hints: [&[&str]; 3] = [&["a"], &["b"], &["c", "a"]];
    assert_eq!(preferred(Some("a"), hints), ["10.0.0.1:1", "10.0.0.3:1"]);
    assert_eq!(preferred(Some("d"), hints), [""; 0]);
    assert_eq!(preferred(None, hints), [""; 0]);
    assert_eq!(preferred(Some("a"), [&["a"], &["b"], &[]]), [""; 0]);
}

#[test]
fn a_service_whose_slices_or_type_can_give_no_backend_is_told_why() {
    let exposed = service("s", 0, "Tunneling", &[]);
    let mut alias = exposed.clone();
    alias["spec"]["type"] = "ExternalName".into();
    assert_eq!(reasons(&plan(&[alias])), ["ExternalName"]);

    let names = slice("x", "s", json!([{ "addresses": ["api.example.com"] }]));
    assert_eq!(reasons(&plan(&[exposed.clone(), names])), ["FqdnEndpoints"]);

    let mut misnamed = slice("x", "s", json!([{ "addresses": ["10.0.0.1"] }]));
    misnamed["ports"][1]["name"] = "https".into();
    let problems = plan(&[exposed.clone(), misnamed.clone()]).problems();
    let cause = r#"named "a" has no backend, because the EndpointSlice "x" has only "b", "https""#;
    assert!(problems.len() == 1 && problems[0].message.contains(cause), "{problems:?}");

    let empty = slice("y", "s", json!([]));
    assert_eq!(reasons(&plan(&[exposed.clone(), misnamed.clone(), empty])), [""; 0]);

    // Kubernetes renames the ports of its own slices a moment after the Service's.
    let manager = "endpointslice.kubernetes.io/managed-by";
    misnamed["metadata"]["labels"][manager] = "endpointslice-controller.k8s.io".into();
    assert_eq!(reasons(&plan(&[exposed, misnamed])), [""; 0]);
}

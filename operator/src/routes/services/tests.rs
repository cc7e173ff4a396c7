use std::collections::BTreeMap;
use std::net::SocketAddr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use serde_json::{Value, json};

use super::annotations::{ALLOW_FROM, MAX_CONNECTIONS, PORT_MAPPING, SEND_PROXY_PROTOCOL};
use super::*;

/// `ns/<name>`, born in the given second, with the TCP ports `a` and `b` and the UDP port `u`.
pub(super) fn service(name: &str, born: u8, expose: &str, annotations: &[(&str, &str)]) -> Value {
    let mut annotations: BTreeMap<&str, &str> = annotations.iter().copied().collect();
    annotations.insert(DEFAULT_EXPOSE_KEY, expose);
    let first = 30_000 + 10 * u16::from(born);
    json!({
        "kind": "Service",
        "metadata": {
            "namespace": "ns", "name": name, "uid": name, "annotations": annotations,
            "creationTimestamp": format!("2024-01-01T00:00:{born:02}Z"),
        },
        "spec": { "type": "NodePort", "ports": [
            { "name": "a", "port": 443, "nodePort": first },
            { "name": "b", "port": 8132, "nodePort": first + 1, "protocol": "TCP" },
            { "name": "u", "port": 53, "nodePort": first + 2, "protocol": "UDP" },
        ] },
    })
}

fn sni(name: &str, born: u8, mapping: &str) -> Value {
    service(name, born, "SNI", &[(PORT_MAPPING, mapping)])
}

pub(super) fn slice(name: &str, service: &str, endpoints: Value) -> Value {
    let labels = json!({ "kubernetes.io/service-name": service });
    json!({
        "kind": "EndpointSlice",
        "metadata": { "namespace": "ns", "name": name, "labels": labels },
        "ports": [{ "name": "b", "port": 2 }, { "name": "a", "port": 1 }],
        "endpoints": endpoints,
    })
}

fn snapshot(objects: &[Value]) -> Snapshot {
    Snapshot::parse(json!(objects).to_string().as_bytes()).unwrap()
}

pub(super) fn plan(objects: &[Value]) -> Plan {
    snapshot(objects).plan(&Rules::default())
}

/// Each way in, as `<way> > <route>`.
fn ways(plan: &Plan) -> Vec<String> {
    let of = |route: &Arc<RouteSpec>| -> Vec<String> {
        let names = route.sni.iter().map(ToString::to_string);
        let ways = names.chain(route.tunnel.iter().map(ToString::to_string));
        let ways = ways.chain(route.port.map(|port| port.to_string()));
        ways.map(|way| format!("{way} > {}", route.name)).collect()
    };
    plan.routes.iter().flat_map(of).collect()
}

pub(super) fn reasons(plan: &Plan) -> Vec<&str> {
    plan.problems.iter().map(|problem| problem.reason).collect()
}

fn backends(mut objects: Vec<Value>) -> Vec<String> {
    objects.insert(0, service("s", 0, "true", &[]));
    plan(&objects).routes[0].backends.iter().map(SocketAddr::to_string).collect()
}

#[test]
fn each_tcp_port_is_a_route_with_the_ways_in_that_were_asked_for() {
    let mapping = [(PORT_MAPPING, r#"{"a": "A.example.com.", "b": ["*.b.test", "b.test"]}"#)];
    let plan = plan(&[service("s", 0, " sni , TUNNELING,NodePort,", &mapping)]);
    let expected = [
        "a.example.com > ns/s:443",
        "s.ns.svc.cluster.local:443 > ns/s:443",
        "30000 > ns/s:443",
        "*.b.test > ns/s:8132",
        "b.test > ns/s:8132",
        "s.ns.svc.cluster.local:8132 > ns/s:8132",
        "30001 > ns/s:8132",
    ];
    assert_eq!(ways(&plan), expected);
    assert_eq!(plan.routes[0].envoy_name.as_deref(), Some("ns/s-a"));
    assert_eq!(plan.problems, []);
}

#[test]
fn an_unnamed_port_has_the_empty_key_and_the_services_name() {
    let mut service = sni("s", 0, r#"{"": "a.test"}"#);
    service["spec"]["ports"] = json!([{ "port": 443 }]);
    let plan = plan(&[service]);
    assert_eq!(ways(&plan), ["a.test > ns/s:443"]);
    assert_eq!(plan.routes[0].envoy_name.as_deref(), Some("ns/s"));
}

#[test]
fn false_and_empty_are_quiet_but_any_unknown_word_is_reported() {
    for (value, expected) in [
        ("", &[][..]),
        (" False ", &[]),
        ("NodePort,Tunnelling", &["UnknownExposeType"]),
        ("false,NodePort", &["UnknownExposeType"]),
        ("SNI Tunneling", &["UnknownExposeType"]),
    ] {
        let plan = plan(&[service("s", 0, value, &[])]);
        assert_eq!((plan.routes.len(), &reasons(&plan)[..]), (0, expected), "{value}");
    }
}

#[test]
fn a_bad_mapping_entry_costs_only_itself() {
    for (entry, reason, words) in [
        (r#""x": "x.test""#, "UnknownPortName", r#"names "x", but"#),
        (r#""u": "x.test""#, "UnknownPortName", r#"use "a" or "b""#),
        (r#""b": "https://x.test""#, "BadHostName", "scheme"),
        (r#""b": "A.TEST""#, "BadHostName", r#"already leads to port "a""#),
        (r#""b": 7"#, "BadHostName", "neither a string"),
        (r#""b": []"#, "BadHostName", "neither a string"),
    ] {
        let plan = plan(&[sni("s", 0, &format!(r#"{{"a": "a.test", {entry}}}"#))]);
        assert_eq!(ways(&plan), ["a.test > ns/s:443"], "{entry}");
        assert_eq!(reasons(&plan), [reason]);
        assert!(plan.problems[0].message.contains(words), "{:?}", plan.problems);
    }
}

#[test]
fn a_broken_mapping_leaves_the_other_ways_in() {
    for mapping in ["{a: b}", "[]", "{}", "null", ""] {
        let plan = plan(&[service("s", 0, "SNI,NodePort", &[(PORT_MAPPING, mapping)])]);
        assert_eq!(ways(&plan), ["30000 > ns/s:443", "30001 > ns/s:8132"]);
        assert_eq!(reasons(&plan), ["BadPortMapping"]);
    }
}

#[test]
fn the_oldest_service_holds_a_name_without_endpoints_and_the_newer_loses_only_that() {
    let ready = slice("x", "a-new", json!([{ "addresses": ["10.0.0.1"] }]));
    let newer = sni("a-new", 2, r#"{"a": "X.test", "b": "y.test"}"#);
    let plan = plan(&[newer, ready, sni("old", 1, r#"{"a": "x.test."}"#)]);
    assert_eq!(ways(&plan), ["y.test > ns/a-new:8132", "x.test > ns/old:443"]);
    assert_eq!((&*plan.problems[0].subject, reasons(&plan)), ("ns/a-new", vec!["HostNameTaken"]));
    assert!(plan.problems[0].message.contains("x.test is held by the older Service ns/old"));
}

#[test]
fn the_uid_decides_between_services_of_one_second() {
    let mut later_uid = service("a", 1, "true", &[]);
    later_uid["metadata"]["uid"] = "z".into();
    let plan = plan(&[later_uid, service("b", 1, "true", &[])]);
    assert_eq!(ways(&plan), ["30010 > ns/b:443", "30011 > ns/b:8132"]);
    assert_eq!((reasons(&plan), plan.claims.len()), (vec!["PortTaken"; 2], 2));
}

#[test]
fn a_way_in_that_cannot_be_had_is_reported() {
    let ports = |ports: Value| {
        let mut service = service("s", 0, "NodePort", &[]);
        service["spec"]["ports"] = ports;
        plan(&[service])
    };
    assert_eq!(reasons(&ports(json!([{ "port": 1 }]))), ["NoNodePort"]);
    assert_eq!(reasons(&ports(json!([{ "port": 1, "nodePort": 9001 }]))), ["PortTaken"]);
    assert_eq!(reasons(&ports(json!([{ "port": 1, "protocol": "UDP" }]))), ["NoTcpPort"]);
    let flood = ports((1..=500).map(|port| json!({ "port": port })).collect());
    assert_eq!(flood.problems.len(), 11);
    assert!(flood.problems[10].message.starts_with("490 more"));

    let rules = Rules { ports: FixedPorts::default(), ..Rules::default() };
    let plan = snapshot(&[service("s", 0, "SNI,Tunneling", &[])]).plan(&rules);
    assert_eq!((plan.routes.len(), reasons(&plan)), (0, vec!["ListenerOff"; 2]));
}

#[test]
fn a_bad_allow_list_denies_everyone_and_other_bad_settings_are_left_out() {
    let route = |annotation| {
        let plan = plan(&[service("s", 0, "true", &[annotation])]);
        (RouteSpec::clone(&plan.routes[1]), reasons(&plan).join(","))
    };
    for list in ["", " , ", "10.0.0.0/8,nonsense"] {
        let (route, reasons) = route((ALLOW_FROM, list));
        assert_eq!((route.allow_from, &*reasons), (Some(<_>::default()), "BadAllowList"));
    }
    for cap in ["0", "-1", "1k", "4294967296"] {
        let (route, reasons) = route((MAX_CONNECTIONS, cap));
        assert_eq!((route.max_connections, &*reasons), (None, "BadMaxConnections"));
    }
    assert_eq!(route((MAX_CONNECTIONS, " 7 ")).0.max_connections, Some(7));
    assert_eq!(route((SEND_PROXY_PROTOCOL, "true")).1, "BadProxyProtocol");
    assert_eq!(route(("seedgate.io/allowFrom", "::1")).1, "MisspelledAnnotation");
}

#[test]
fn an_allow_list_behind_a_balancer_that_hides_sources_is_reported() {
    let balancer = Balancer { namespace: "ns".into(), name: "lb".into(), max_ports: None };
    for (policy, proxy_protocol, expected) in
        [("Cluster", false, "SourceAddressHidden"), ("Local", false, ""), ("Cluster", true, "")]
    {
        let rules = Rules { balancer: Some(balancer.clone()), proxy_protocol, ..Rules::default() };
        let mut lb = service("lb", 0, "false", &[]);
        lb["spec"]["externalTrafficPolicy"] = policy.into();
        let plan = snapshot(&[lb, service("s", 1, "true", &[(ALLOW_FROM, "::1")])]).plan(&rules);
        assert_eq!(reasons(&plan).join(","), expected);
    }
    let rules = Rules { balancer: Some(balancer), ..Rules::default() };
    let plan = snapshot(&[service("lb", 0, "true", &[])]).plan(&rules);
    assert_eq!((plan.routes.len(), reasons(&plan)), (0, vec!["ExposesItself"]));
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
fn what_stock_would_not_expose_is_marked() {
    let marks = |objects: &[Value]| {
        let (snapshot, rules) = (snapshot(objects), Rules::default());
        let found = snapshot.differences(&rules, &snapshot.plan(&rules));
        found.iter().filter(|difference| difference.newly_exposed).count()
    };
    for (value, expected) in [
        ("true", 0),
        ("NodePort", 0),
        (" Tunneling", 0),
        ("True", 1),
        ("tunneling", 1),
        ("NodePort,Tunneling", 1),
    ] {
        assert_eq!(marks(&[service("s", 0, value, &[])]), expected, "{value}");
    }
    assert_eq!(marks(&[sni("s", 0, r#"{"a": "a.test"}"#)]), 0);
    assert_eq!(marks(&[sni("s", 0, r#"{"a": "a.test", "x": "x.test"}"#)]), 1);
    assert_eq!(
        marks(&[
            sni("s", 0, r#"{"a": "a.test"}"#),
            sni("t", 1, r#"{"a": "a.test", "b": "b.test"}"#)
        ]),
        1
    );
}

fn exposure(service: &Value) -> Option<Exposure> {
    Exposure::of(
        &Service::deserialize(service).unwrap(),
        &Rules::default(),
        &NamespaceHosts::default(),
    )
}

fn trimmed(slice: &Value) -> Option<Slice> {
    Slice::of(&EndpointSlice::deserialize(slice).unwrap())
}

#[test]
fn untouched_routes_keep_their_allocation_through_changes_and_relists() {
    let list = || {
        ["s", "t"]
            .iter()
            .zip(0..)
            .flat_map(|(name, born)| exposure(&service(name, born, "true", &[])))
            .collect()
    };
    let slices = |of: &str| trimmed(&slice(of, of, json!([{ "addresses": ["10.0.0.1"] }])));
    let mut catalog = Catalog::default();
    catalog.replace_services(None, list());
    catalog.replace_slices(None, slices("s").into_iter().collect());
    let before = catalog.plan(&Rules::default());

    assert!(!catalog.set_slice(&Key::new("ns", "s"), slices("s")));
    assert!(!catalog.set_slice(&Key::new("ns", "unexposed"), slices("unexposed")));
    assert!(catalog.set_slice(&Key::new("ns", "t"), slices("t")));
    catalog.replace_services(None, list());
    catalog.replace_slices(Some("ns"), slices("s").into_iter().chain(slices("t")).collect());
    catalog.replace_services(Some("elsewhere"), Vec::new());
    catalog.replace_slices(Some("elsewhere"), Vec::new());
    let after = catalog.plan(&Rules::default());
    let kept = before.routes.iter().zip(&after.routes).map(|(old, new)| Arc::ptr_eq(old, new));
    assert_eq!(kept.collect::<Vec<_>>(), [true, true, false, false]);
}

#[test]
fn a_service_that_lost_a_name_keeps_its_allocation_through_anothers_change() {
    let mut catalog = Catalog::default();
    let mut set = |name: &str, born, mapping: &str| {
        catalog.set_service(&Key::new("ns", name), exposure(&sni(name, born, mapping)));
        catalog.plan(&Rules::default())
    };
    set("old", 0, r#"{"a": "x.test"}"#);
    let before = set("loser", 1, r#"{"a": ["x.test", "y.test"]}"#);
    let after = set("old", 0, r#"{"a": ["x.test", "z.test"]}"#);
    assert!(Arc::ptr_eq(&before.routes[0], &after.routes[0]));
    let freed = set("old", 0, r#"{"a": "z.test"}"#);
    assert_eq!((freed.routes[0].sni.len(), freed.problems.len()), (2, 0));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(64) })]

    #[test]
    fn any_series_of_changes_ends_in_the_plan_of_a_fresh_start(
        steps in prop::collection::vec((any::<bool>(), 0..3u8, prop::option::weighted(0.8, (0..3u8, 0..3u8))), 0..24),
    ) {
        let (mut catalog, mut objects) = (Catalog::default(), BTreeMap::new());
        for (is_service, id, content) in steps {
            let (name, before) = (format!("n{id}"), catalog.plan(&Rules::default()));
            let key = Key::new("ns", &name);
            let object = content.map(|(x, y)| match is_service {
                true => service(&name, x, "SNI,NodePort", &[(PORT_MAPPING, &format!(r#"{{"a": "h{y}"}}"#))]),
                false => slice(&name, &format!("n{x}"), json!([{ "addresses": [format!("10.0.0.{y}")] }])),
            });
            let changed = match is_service {
                true => catalog.set_service(&key, object.as_ref().and_then(exposure)),
                false => catalog.set_slice(&key, object.as_ref().and_then(trimmed)),
            };
            objects.insert((is_service, id), object);
            let fresh = plan(&objects.values().flatten().cloned().collect::<Vec<_>>());
            let present = if changed { catalog.plan(&Rules::default()) } else { before };
            prop_assert_eq!((present.routes, present.problems), (fresh.routes, fresh.problems));
        }
    }
}

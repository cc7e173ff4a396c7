use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use seedgate_core::config::{Origin, OriginKind};
use serde_json::{from_value, json};

use super::*;
use crate::routes::merge::{Claimant, PortRequest};
use crate::routes::objects::Port;
use crate::routes::settings::{FixedPorts, Settings};
use crate::routes::text::is_name;

/// A request of `<namespace>/<name>:443`. The lower the port, the newer the Service.
fn request(namespace: &str, name: &str, port: u16) -> PortRequest {
    let created = jiff::Timestamp::from_second((u16::MAX - port).into()).unwrap();
    let origin = Origin::new(OriginKind::Service, namespace, name, "");
    PortRequest {
        claimant: Claimant::new(origin.into(), Some(created)),
        origin_port: Some(443),
        port,
    }
}

fn entry(name: &str, port: u16) -> Port {
    let node_port = port + 1000;
    let entry = json!({ "name": name, "port": port, "targetPort": port, "nodePort": node_port });
    from_value(entry).unwrap()
}

fn run(present: &[Port], requests: &[PortRequest]) -> PortPlan {
    reconcile(present, &FixedPorts::default(), requests, None)
}

fn changes(plan: &PortPlan) -> Vec<String> {
    plan.changes.iter().map(Change::to_string).collect()
}

#[test]
fn the_placeholder_gives_way_to_the_listeners_and_the_routes() {
    let requests = [request("a", "b", 30_001)];
    let plan = reconcile(&[entry("secure", 443)], &Settings::default().ports, &requests, None);
    let expected = [
        "remove 443 (secure)",
        "add 8002 (healthz)",
        "add 6443 (sni-listener)",
        "add 8088 (tunneling-listener)",
        "add 30001 (a-b-30001)",
    ];
    assert_eq!(changes(&plan), expected);
    let added =
        json!({ "name": "a-b-30001", "port": 30001, "targetPort": 30001, "protocol": "TCP" });
    assert_eq!(json!(plan.ports[3]), added);
}

#[test]
fn after_a_refusal_removals_go_first_and_additions_take_turns() {
    let requests = [request("a", "b", 1), request("a", "c", 2), request("a", "d", 3)];
    let mut last_tried = 0;
    let mut part = |present: &[Port]| {
        let part = run(present, &requests).into_part(&mut last_tried)?;
        let ports: Vec<i64> = part.ports.iter().map(|entry| entry.port).collect();
        Some(format!("{}: {ports:?}", changes(&part).join(", ")))
    };
    let kept = entry("kept", 1);
    let stale = entry("stale", 9);
    assert_eq!(part(&[kept.clone(), stale.clone()]).unwrap(), "remove 9 (stale): [1]");
    for expected in ["add 2 (a-c-2): [1, 2]", "add 3 (a-d-3): [1, 3]", "add 2 (a-c-2): [1, 2]"] {
        assert_eq!(part(std::slice::from_ref(&kept)).unwrap(), expected);
    }
    assert_eq!(part(&[stale]).unwrap(), "remove 9 (stale), add 3 (a-d-3): [3]");
    assert_eq!(part(&[kept, entry("other", 2)]), None, "one change has no smaller part");
}

#[test]
fn an_entry_with_the_right_number_stays_whatever_its_name_or_place() {
    let present = [entry("a-d", 3), entry("by-hand", 4), entry("a-c-443-2", 2), entry("a-b-1", 1)];
    let requests =
        [request("a", "b", 1), request("a", "c", 2), request("a", "d", 3), request("a", "e", 4)];
    let plan = run(&present, &requests);
    assert_eq!((plan.changes, plan.ports), (vec![], present.to_vec()));
}

#[test]
fn an_edited_entry_is_put_back_with_its_name_and_node_port() {
    let mut right = Port { protocol: Some("TCP".into()), ..entry("a-b-443-1", 1) };
    right.rest.insert("fromTheFuture".into(), true.into());
    for edited in [
        Port { port: 9, ..right.clone() },
        Port { target_port: Some("https".into()), ..right.clone() },
        Port { protocol: Some("UDP".into()), ..right.clone() },
    ] {
        let plan = run(&[edited], &[request("a", "b", 1)]);
        assert_eq!(changes(&plan), ["repair 1 (a-b-443-1)"]);
        assert_eq!(plan.ports, [right.clone()]);
    }
}

#[test]
fn a_long_name_gets_a_hash_that_never_changes() {
    let long = "n".repeat(63);
    let plan = run(&[], &[request(&long, &long, 30_001)]);
    assert_eq!(plan.ports[0].name, format!("{}-fc1465e833-30001", "n".repeat(46)));
}

#[test]
fn a_budget_keeps_what_is_there_and_then_serves_the_oldest() {
    let requests = [1, 2, 3, 4].map(|port| request("a", &format!("s{port}"), port));
    let fixed = FixedPorts { health: Some(8002), ..FixedPorts::default() };
    let present = [entry("kept", 1), entry("gone", 9)];
    let plan = reconcile(&present, &fixed, &requests, Some(3));
    assert_eq!(changes(&plan), ["remove 9 (gone)", "add 8002 (healthz)", "add 4 (a-s4-4)"]);
    let subjects: Vec<String> = plan.problems().into_iter().map(|it| it.subject).collect();
    assert_eq!(subjects, ["a/s3", "a/s2"]);

    let lowered = reconcile(&plan.ports, &fixed, &requests, Some(1));
    assert_eq!((lowered.changes.len(), lowered.problems().len()), (0, 2));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_ports_become_a_valid_list_in_one_write(
        present in prop::collection::btree_map("|a-b|a-b-[1-5]|a-b-[1-5]-2", (1..7u16, any::<bool>()), 0..7),
        wanted in prop::collection::btree_set(1..6u16, 2..5),
    ) {
        let entries = present.iter().map(|(name, &(port, udp))| {
            Port { protocol: udp.then(|| "UDP".into()), ..entry(name, port) }
        });
        let requests: Vec<PortRequest> = wanted.iter().map(|&port| request("a", "b", port)).collect();
        let ports = run(&entries.collect::<Vec<_>>(), &requests).ports;

        let mut numbers: Vec<u16> = ports.iter().filter_map(Port::tcp_number).collect();
        numbers.sort();
        prop_assert_eq!(numbers, Vec::from_iter(wanted));
        let names: HashSet<&str> = ports.iter().map(|it| &*it.name).filter(|it| is_name(it)).collect();
        prop_assert_eq!(names.len(), ports.len());
        prop_assert_eq!(run(&ports, &requests).changes, []);
    }
}

#[test]
fn a_forwarded_port_keeps_its_target_and_a_route_of_that_number_is_told() {
    let fixed =
        FixedPorts { forwarded: [(443, 6443), (30001, 80)].into(), ..FixedPorts::default() };
    let requests = [request("a", "api", 30001)];
    let plan = reconcile(&[entry("https", 443)], &fixed, &requests, None);
    assert_eq!(changes(&plan), ["repair 443 (https)", "add 30001 (extra-30001)"]);
    assert_eq!(plan.ports[0].target_port, Some(json!(6443)));
    assert!(plan.problems()[0].message.contains("--lb-extra-ports leads that port to 80"));
    assert!(reconcile(&plan.ports, &fixed, &requests, None).changes.is_empty());
    assert_eq!(fixed_ports(&plan.ports).forwarded, [(30001, 80)].into());
}

#[test]
fn the_health_port_is_left_out_on_request_unless_it_is_the_only_one() {
    let fixed =
        FixedPorts { health: Some(8002), is_health_unpublished: true, ..FixedPorts::default() };
    let present = [entry("healthz", 8002)];
    assert!(reconcile(&present, &fixed, &[], None).changes.is_empty());
    let plan = reconcile(&present, &fixed, &[request("a", "api", 30001)], None);
    assert_eq!(changes(&plan), ["remove 8002 (healthz)", "add 30001 (a-api-30001)"]);
}

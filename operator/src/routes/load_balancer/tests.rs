use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{from_value, json};

use super::*;
use crate::routes::services::{FixedPorts, Rules, is_name};

/// A claim of `<namespace>/<name>:443`. The lower the port, the newer the Service.
fn claim(namespace: &str, name: &str, port: u16) -> Claim {
    let born = jiff::Timestamp::from_second((u16::MAX - port).into()).unwrap();
    let metadata = json!({ "namespace": namespace, "name": name, "creationTimestamp": born });
    let service = Identity::of(&from_value(json!({ "metadata": metadata })).unwrap());
    Claim { service: service.into(), service_port: 443, port }
}

fn entry(name: &str, port: u16) -> Port {
    let (target, node) = (port, port + 1000);
    from_value(json!({ "name": name, "port": port, "targetPort": target, "nodePort": node }))
        .unwrap()
}

fn run(present: &[Port], claims: &[Claim]) -> Outcome {
    reconcile(present, FixedPorts::default(), claims, None)
}

fn changes(outcome: &Outcome) -> Vec<String> {
    outcome.changes.iter().map(Change::to_string).collect()
}

#[test]
fn the_placeholder_gives_way_to_the_listeners_and_the_routes() {
    let claims = [claim("a", "b", 30_001)];
    let outcome = reconcile(&[entry("secure", 443)], Rules::default().ports, &claims, None);
    let expected = [
        "remove 443 (secure)",
        "add 8002 (healthz)",
        "add 6443 (sni-listener)",
        "add 8088 (tunneling-listener)",
        "add 30001 (a-b-30001)",
    ];
    assert_eq!(changes(&outcome), expected);
    let added =
        json!({ "name": "a-b-30001", "port": 30001, "targetPort": 30001, "protocol": "TCP" });
    assert_eq!(json!(outcome.ports[3]), added);
}

#[test]
fn after_a_refusal_removals_go_first_and_additions_take_turns() {
    let claims = [claim("a", "b", 1), claim("a", "c", 2), claim("a", "d", 3)];
    let mut turn = 0;
    let mut part = |present: &[Port]| {
        let part = run(present, &claims).into_part(&mut turn)?;
        let ports: Vec<i64> = part.ports.iter().map(|entry| entry.port).collect();
        Some(format!("{}: {ports:?}", changes(&part).join(", ")))
    };
    let (kept, stale) = (entry("kept", 1), entry("stale", 9));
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
    let claims = [claim("a", "b", 1), claim("a", "c", 2), claim("a", "d", 3), claim("a", "e", 4)];
    let outcome = run(&present, &claims);
    assert_eq!((outcome.changes, outcome.ports), (vec![], present.to_vec()));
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
        let outcome = run(&[edited], &[claim("a", "b", 1)]);
        assert_eq!(changes(&outcome), ["repair 1 (a-b-443-1)"]);
        assert_eq!(outcome.ports, [right.clone()]);
    }
}

#[test]
fn a_long_name_gets_a_hash_that_never_changes() {
    let long = "n".repeat(63);
    let outcome = run(&[], &[claim(&long, &long, 30_001)]);
    assert_eq!(outcome.ports[0].name, format!("{}-fc1465e833-30001", "n".repeat(46)));
}

#[test]
fn a_budget_keeps_what_is_there_and_then_serves_the_oldest() {
    let claims = [1, 2, 3, 4].map(|port| claim("a", &format!("s{port}"), port));
    let fixed = FixedPorts { health: Some(8002), ..FixedPorts::default() };
    let present = [entry("kept", 1), entry("gone", 9)];
    let outcome = reconcile(&present, fixed, &claims, Some(3));
    assert_eq!(changes(&outcome), ["remove 9 (gone)", "add 8002 (healthz)", "add 4 (a-s4-4)"]);
    let subjects: Vec<&str> = outcome.problems.iter().map(|it| &*it.subject).collect();
    assert_eq!(subjects, ["a/s3", "a/s2"]);

    let lowered = reconcile(&outcome.ports, fixed, &claims, Some(1));
    assert_eq!((lowered.changes.len(), lowered.problems.len()), (0, 2));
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
        let claims: Vec<Claim> = wanted.iter().map(|&port| claim("a", "b", port)).collect();
        let ports = run(&entries.collect::<Vec<_>>(), &claims).ports;

        let mut numbers: Vec<u16> = ports.iter().filter_map(Port::tcp_number).collect();
        numbers.sort();
        prop_assert_eq!(numbers, Vec::from_iter(wanted));
        let names: HashSet<&str> = ports.iter().map(|it| &*it.name).filter(|it| is_name(it)).collect();
        prop_assert_eq!(names.len(), ports.len());
        prop_assert_eq!(run(&ports, &claims).changes, []);
    }
}

//! The release's routes files mean the same to today's binary.

use std::fs;

use serde_json::Value;

use crate::facts::Facts;
use crate::release::{self, Version};

const EVERY_FIELD: &str = include_str!("routes.yaml");

#[tokio::test]
async fn a_file_with_every_field_opens_whole() {
    // The message for an unknown field lists the known ones.
    let refusal = Version::Released.output("routes --routes -", "routes: [{odd: 1}]").await.stdout;
    let (_, known) = refusal.split_once("expected one of ").expect(&refusal);
    let (known, _) = known.split_once(" at line").expect(&refusal);
    for field in known.split(", ") {
        assert!(EVERY_FIELD.contains(&format!(" {field}:")), "routes.yaml lacks {field}");
    }
    assert_same_meaning(EVERY_FIELD).await;
}

#[tokio::test]
async fn files_that_the_release_writes_open_whole() {
    let dump = fs::read_to_string(release::tree().join("tests/preflight/seed.yaml")).unwrap();
    for (flag, input) in [("--routes", EVERY_FIELD), ("--filename", &dump)] {
        let written = Version::Released.output(&format!("routes {flag} - -o yaml"), input).await;
        assert_same_meaning(&written.stdout).await;
    }
}

async fn assert_same_meaning(file: &str) {
    let released = report(Version::Released, file).await;
    let current = report(Version::Current, file).await;
    assert!(released["routes"].as_array().is_some_and(|routes| routes.len() > 1), "{released}");
    assert_eq!(current["routes"], released["routes"]);

    let [released, current] = [released, current].map(|report| {
        let mut facts = Facts::default();
        facts.add_shape("report", &report);
        facts
    });
    released.assert_kept_in(&current);
}

async fn report(version: Version, file: &str) -> Value {
    // It exits with 1 for a route that nobody may use, which the files have on purpose.
    let done = version.output("routes --routes - -o json", file).await;
    serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{version:?} failed: {done:?}"))
}

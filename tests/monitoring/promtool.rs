//! What Prometheus' own checker says.

use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Client, Echo, Route, WAYS};
use seedgate_harness::{process, tools};
use serde_json::{Value, json};

use crate::{list, read_yaml, repository};

const JOBS: &str = "deploy/monitoring/scrape.yaml";
const RULES: &str = "deploy/monitoring/alerts.yaml";
const PROXY_TESTS: &str = "tests/monitoring/alerts.test.yaml";
const FLEET_TESTS: &str = "tests/monitoring/fleet.test.yaml";

#[tokio::test]
async fn the_native_metrics_pass_the_lint_whatever_a_route_is_called() {
    let echo = Echo::start("echo");
    let used = Route::new("a", &[echo.address]).with("name", "a\"} 1 \\n\\<b>é");
    let closed = Route::new("b", &[]).with("name", "\"\\").with("allowFrom", json!([]));
    let proxy = Proxy::start(&[&used, &closed], "").await;
    let client = Client::of(&proxy);
    for way in WAYS {
        client.answer(way, &used).await.unwrap();
        client.answer(way, &closed).await.unwrap_err();
    }

    let text = proxy.scrape().await;
    assert!(text.contains(r#"seedgate_backends{route="a\"} 1 \\n\\<b>é"} 1"#), "{text}");
    let mut promtool = tools::command("promtool");
    let done = process::output(promtool.args(["check", "metrics"]), text.as_bytes()).await;
    assert_eq!((done.code, done.stderr.trim()), (Some(0), ""));
}

#[test]
fn each_scrape_job_reads_the_same_with_the_others_left_out() {
    let text = std::fs::read_to_string(repository(JOBS)).unwrap();
    let (head, jobs) = text.split_once("scrape_configs:\n").unwrap();
    let alone = jobs.split("\n\n").map(|job| {
        let file: Value = serde_saphyr::from_str(&format!("{head}scrape_configs:\n{job}")).unwrap();
        file["scrape_configs"][0].clone()
    });
    let alone: Vec<Value> = alone.collect();
    assert_eq!(json!(alone), read_yaml(JOBS)["scrape_configs"]);
    assert_eq!(alone[0]["relabel_configs"], alone[1]["relabel_configs"]);
}

#[tokio::test]
async fn each_alert_fires_in_a_unit_test_and_those_pass() {
    for (verb, file) in [("check", RULES), ("test", PROXY_TESTS), ("test", FLEET_TESTS)] {
        let mut promtool = tools::command("promtool");
        let done = process::output(promtool.args([verb, "rules"]).arg(repository(file)), b"").await;
        assert_eq!(done.code, Some(0), "{}{}", done.stdout, done.stderr);
    }

    let fired = [tested(PROXY_TESTS, true), tested(FLEET_TESTS, true)].concat();
    let rules = read_yaml(RULES);
    assert!(!fired.is_empty());
    for rule in list(&rules["groups"]).iter().flat_map(|group| list(&group["rules"])) {
        assert!(fired.contains(&rule["alert"]), "no test makes {} fire", rule["alert"]);
    }
    let silent = tested(FLEET_TESTS, false);
    for alert in tested(FLEET_TESTS, true) {
        assert!(silent.contains(&alert), "no test keeps {alert} silent");
    }
}

/// The alerts that the tests in `file` expect to fire, or else to be silent.
fn tested(file: &str, fires: bool) -> Vec<Value> {
    let tests = read_yaml(file);
    let cases = list(&tests["tests"]).iter().flat_map(|test| list(&test["alert_rule_test"]));
    let chosen = cases.filter(|case| list(&case["exp_alerts"]).is_empty() != fires);
    chosen.map(|case| case["alertname"].clone()).collect()
}

use seedgate_operator::replicas::{Installation, Replica};
use serde_json::{Value, from_value, json};

use super::report::{InstallationReport, Report};
use super::text::render;

/// A status with only the fields of the first release.
fn status() -> Value {
    let backend = json!({ "address": "10.0.0.1:6443", "healthy": true });
    let route = json!({
        "name": "a/api:443", "state": "ok", "open": 2, "sni": ["a.test"], "tunnel": [],
        "backends": [backend],
    });
    let counts = json!({ "ok": 1, "impaired": 0, "down": 0 });
    json!({
        "proxy": { "version": "1", "leader": false, "routes": counts, "connections": 2, "refused": 0 },
        "routes": { "items": [route] },
        "problems": { "items": [] },
        "refusals": { "items": [] },
    })
}

/// The report on the pods `one`, `two` and `three`, of which the last has `edit`.
fn report(edit: impl Fn(&mut Value), search: Option<&str>) -> Report {
    let mut odd = status();
    edit(&mut odd);
    let replies = [status(), status(), odd].map(|it| from_value(it).map_err(|it| it.to_string()));
    let replicas =
        ["one", "two", "three"].map(|name| Replica { name: name.into(), ..Replica::default() });
    let installation = Installation { replicas: replicas.into(), ..Installation::default() };
    Report::new(vec![InstallationReport::new(&installation, &replies, search.is_some())], search)
}

#[test]
fn each_kind_of_fault_fails_the_report_and_names_the_pod() {
    assert!(report(|_| (), None).ok);
    let stale = json!({ "seconds": 9, "reason": "no API" });
    let problem = json!([{ "subject": "a/api", "reason": "Bad", "message": "fix it" }]);
    let route = "/routes/items/0";
    for (parent, field, value, line) in [
        ("/proxy", "version", json!("2"), "version is 2 on three; 1 on one, two"),
        ("/proxy", "build", json!("1 (abc)"), "version is 1 (abc) on three"),
        ("/proxy", "unready", json!("draining"), "three: it is not ready: draining"),
        ("/proxy", "stale", stale, "three: its routes have been stale for 9 s: no API"),
        ("", "proxy", json!(0), "three: invalid type"),
        (
            "/routes",
            "items",
            json!([]),
            "a/api:443: route is missing on three; present on one, two",
        ),
        (route, "backends", json!([]), "backend 10.0.0.1:6443 is missing on three"),
        (route, "allow_from", json!([]), "allow_from is [] on three; null on one, two"),
        (route, "state", json!("down"), "a/api:443  down   6"),
        (
            "/routes/items/0/backends/0",
            "healthy",
            json!(false),
            "is unhealthy on three; healthy on",
        ),
        ("/problems", "items", problem, "a/api: Bad: fix it"),
    ] {
        let report = report(|it| it.pointer_mut(parent).unwrap()[field] = value.clone(), None);
        let text = render(&report);
        assert!(!report.ok && text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn refusals_are_summed_and_escaped_and_are_no_fault() {
    let refusal = |port: u16, count: Value| {
        json!({
            "time": "2026-01-01T00:00:00.5Z", "source": format!("192.0.2.1:{port}"),
            "name": "a\u{1b}[2J\nb", "reason": "bad_name", "count": count,
        })
    };
    let refusals = json!([refusal(1, json!(4)), refusal(2, Value::Null)]);
    let report = report(|it| it["refusals"]["items"] = refusals.clone(), None);
    let text = render(&report);
    assert!(
        report.ok && text.contains("00:00:00Z  bad_name  5      192.0.2.1  a [2J b\n"),
        "{text}"
    );
}

#[test]
fn healthy_routes_are_listed_for_a_search_and_one_that_finds_none_is_a_fault() {
    assert!(!render(&report(|_| (), None)).contains("a/api:443"));
    assert!(render(&report(|_| (), Some("a"))).contains("a/api:443"));
    let empty = Report::new(Vec::new(), Some("b.test"));
    assert_eq!((empty.ok, render(&empty).as_str()), (false, "No route matches b.test.\n"));
}

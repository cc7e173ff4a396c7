//! The admin port's JSON, and its filters.

use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::traffic::{Client, Echo, Route, Way};
use seedgate_harness::{ports, wait};
use serde_json::{Value, json};

use crate::{ODD_NAME, named, report, request_unknown_name};

/// One field of each item.
async fn column(proxy: &Proxy, path: &str, field: &str) -> Value {
    let listing = report(proxy, path).await;
    listing["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[tokio::test]
async fn routes_are_found_by_whatever_an_operator_has_at_hand() {
    let echo = Echo::start("echo");
    let alpha = named("alpha/api:443", "first", &[echo.address]).with("maxConnections", 9);
    let beta = named("beta", "second", &["192.0.2.9:6443".parse().unwrap()])
        .with("sni", "*.wild.example.org")
        .with("allowFrom", json!([]));
    let gamma = named("gamma", "third", &[]);
    let proxy = Proxy::start(&[&gamma, &beta, &alpha], "").await;
    let client = Client::of(&proxy);
    let _held = client.reach(Way::Port, &alpha).await.unwrap();
    client.answer(Way::Connect, &gamma).await.unwrap_err();
    proxy.until_metric("seedgate_bytes_total", 5).await;

    let expected = json!({
        "name": "alpha/api:443", "state": "ok", "message": null,
        "sni": [alpha.host()], "tunnel": [alpha.target()], "port": alpha.port,
        "backends": [{
            "address": echo.address, "healthy": true, "open": 1,
            "last_error": null, "last_error_time": null, "message": null, "preferred": false,
        }],
        "allow_from": null, "max_connections": 9, "send_proxy_protocol": null,
        "health_check": null,  "is_default": false, "unanswered": 0,
        "open": 1, "open_by_way": { "port": 1 }, "connections": 1, "refused": 0,
        "bytes_up": 0, "bytes_down": 5, "dial_failures": 0, "ends": {}, "problems": [],
    });
    let listing = json!({ "total": 3, "matched": 3, "offset": 0, "limit": 1, "items": [expected] });
    assert_eq!(report(&proxy, "/routes?limit=1").await, listing);

    let [a, b, c] = ["alpha/api:443", "beta", "gamma"];
    for (query, names) in [
        ("", json!([a, b, c])),
        ("q=&state=", json!([a, b, c])),
        ("q=+ALPHA%2Fapi+", json!([a])),
        ("q=third.svc", json!([c])),
        ("q=192.0.2.9", json!([b])),
        ("q=x.y.wild.example.org", json!([b])),
        ("q=https://First.example.com:6443/", json!([a])),
        (&format!("q={}", gamma.port), json!([c])),
        (&format!("q=https://seed.example.net:{}", gamma.port), json!([c])),
        ("q=nothing", json!([])),
        ("route=alpha", json!([])),
        ("route=alpha/api:443", json!([a])),
        ("state=impaired", json!([b])),
        ("state=down&q=beta", json!([])),
        ("sort=state", json!([c, b, a])),
        ("sort=refused", json!([c, a, b])),
        ("offset=1&limit=1", json!([b])),
        ("offset=9", json!([])),
    ] {
        assert_eq!(column(&proxy, &format!("/routes?{query}"), "name").await, names, "{query}");
    }
    assert_eq!(column(&proxy, "/problems?q=wild", "reason").await, json!(["EmptyAllowList"]));
    assert_eq!(column(&proxy, "/problems?q=gamma", "reason").await, json!([]));
}

#[tokio::test]
async fn open_connections_are_filtered_and_sorted() {
    let echo = Echo::start("echo");
    let [a, b] = ["a", "b"].map(|name| Route::new(name, &[echo.address]));
    let proxy = Proxy::start(&[&a, &b], "").await;
    let mut held = Vec::new();
    for (source, way, route, bytes) in [
        ("127.0.1.1", Way::Port, &a, 10),
        ("127.0.1.2", Way::Connect, &b, 90_000),
        ("127.0.2.1", Way::Sni, &a, 20_000),
    ] {
        let (mut peer, _) = Client::of(&proxy).from(source).reach(way, route).await.unwrap();
        peer.echoes(bytes).await.unwrap();
        held.push(peer);
        let ages = async || column(&proxy, "/connections", "duration_ms").await;
        wait::until("it has an age", async || ages().await[held.len() - 1].as_u64() > Some(50))
            .await;
    }
    for (query, ways) in [
        ("", json!(["port", "connect", "sni"])),
        ("sort=bytes&limit=2", json!(["connect", "sni"])),
        ("route=a", json!(["port", "sni"])),
        ("route=a&way=sni", json!(["sni"])),
        ("source=127.0.1.0/24", json!(["port", "connect"])),
        ("source=127.0.1.1,127.0.2.1", json!(["port", "sni"])),
        ("q=127.0.2.", json!(["sni"])),
        ("q=a.example.com", json!(["port", "sni"])),
    ] {
        assert_eq!(column(&proxy, &format!("/connections?{query}"), "way").await, ways, "{query}");
    }
    held.clear();
    wait::until("none is left", async || report(&proxy, "/connections").await["total"] == 0).await;
}

#[tokio::test]
async fn unknown_names_do_not_displace_a_tenants_refusals_even_with_the_log_off() {
    let route = Route::new("a", &[ports::free_address()]);
    let proxy = Proxy::start(&[&route], "--access-log=off").await;
    Client::of(&proxy).answer(Way::Sni, &route).await.unwrap_err();
    for number in 0..120 {
        request_unknown_name(&proxy, &format!("unknown{number}.example.org")).await;
    }
    request_unknown_name(&proxy, ODD_NAME).await;

    assert_eq!(report(&proxy, "/refusals").await["total"], 101);
    let newest = json!([ODD_NAME, "unknown119.example.org"]);
    assert_eq!(column(&proxy, "/refusals?limit=2", "name").await, newest);
    assert_eq!(column(&proxy, "/refusals?route=a", "reason").await, json!(["dial_failed"]));
    assert_eq!(column(&proxy, "/refusals?reason=dial_failed", "route").await, json!(["a"]));
    assert_eq!(proxy.process.stdout(), "");
}

#[tokio::test]
async fn repeats_are_counted_and_the_status_has_each_routes_newest_refusal() {
    let [a, b] = ["a", "b"].map(|name| Route::new(name, &[]));
    let proxy = Proxy::start(&[&a, &b], "").await;
    Client::of(&proxy).answer(Way::Sni, &a).await.unwrap_err();
    for (before, source) in (1..).zip((1..=12).chain([12, 12])) {
        // A client has its alert before the refusal is kept, and the log's line follows that.
        proxy.access_log(before).await;
        let client = Client::of(&proxy).from(&format!("127.0.1.{source}"));
        client.answer(Way::Sni, &b).await.unwrap_err();
    }
    let counts = async || column(&proxy, "/refusals", "count").await;
    let expected = json!([3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
    wait::until("ten of b and one of a are kept", async || counts().await == expected).await;

    let status = report(&proxy, "/status?limit=3&q=example&detail=b").await;
    let shown = status["refusals"]["items"].as_array().unwrap();
    assert_eq!(Vec::from_iter(shown.iter().map(|it| &it["route"])), ["b", "b", "a"]);
    assert_eq!(shown[0]["message"], "The route has no backend.");
    let time = |field: &str| shown[0][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("first_time") < time("time"));
    assert_eq!(status["detail"]["route"]["name"], "b");
    assert_eq!(status["detail"]["refusals"]["items"].as_array().unwrap().len(), 10);
    assert_eq!(report(&proxy, "/status?detail=c").await["detail"]["route"], Value::Null);
}

#[tokio::test]
async fn a_filter_that_is_not_understood_is_refused_with_its_cause() {
    let proxy = Proxy::start(&[], "").await;
    for (path, cause) in [
        ("/routes?name=a", "unknown parameter \"name\": use q, route, state, sort, limit, offset"),
        ("/routes?way=sni", "unknown parameter \"way\""),
        ("/routes?route=a&route=b", "route: give it once"),
        ("/routes?state=bad", "state: \"bad\" is none of down, impaired, ok"),
        ("/routes?limit=100001", "limit: \"100001\" is not a number from 0 to 100000"),
        ("/routes?offset=-1", "offset: \"-1\" is not a number"),
        ("/connections?sort=name", "sort: \"name\" is none of age, bytes"),
        ("/connections?way=%0Atls", "way: \"\\ntls\" is none of sni, port, connect, connect_h2"),
        ("/connections?source=10.0.0", "source: \"10.0.0\" is neither a CIDR"),
        ("/refusals?reason=client_closed", "reason: \"client_closed\" is none of denied,"),
    ] {
        let (status, body) = get(proxy.admin, path).await.unwrap();
        assert!(status == 400 && body.starts_with(cause), "{path}: {status} {body}");
    }
}

//! The search for a server, which finds the route that a client of that server reaches.

use seedgate_harness::ports;
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::Route;
use serde_json::{Value, json};

use crate::report;

/// The names of the routes that are found, and what selects them.
async fn find(proxy: &Proxy, text: &str) -> Value {
    let query: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let listing = report(proxy, &format!("/routes?q={query}")).await;
    let names = listing["items"].as_array().unwrap().iter().map(|route| &route["name"]);
    json!([Vec::from_iter(names), listing["lookup"]["by"]])
}

fn route(name: &str, sni: &str, backend: &str) -> Route {
    Route::new(name, &[backend.parse().unwrap()]).with("sni", sni)
}

#[tokio::test]
async fn a_server_leads_to_the_route_that_its_listener_would_choose() {
    let extra = ports::free();
    let exact = route("exact", "a.wild.test", "192.0.2.1:6443");
    let wild = route("wild", "*.wild.test", "192.0.2.10:6443");
    let on_port = route("onport", &format!("a.wild.test:{extra}"), "[2001:db8::1]:443");
    let only = route("only", &format!("only.test:{extra}"), "[2001:db8::10]:443");
    let flags = format!("--extra-sni-ports={extra}");
    let proxy = Proxy::start(&[&exact, &wild, &on_port, &only], &flags).await;
    let sni = proxy.sni;

    for (text, expected) in [
        (format!("https://a.wild.test:{sni}"), json!([["exact"], "sni"])),
        (format!("https://xa.wild.test:{sni}"), json!([["wild"], "sni"])),
        (format!("https://a.wild.test:{extra}"), json!([["onport"], "sni"])),
        (format!("https://only.test:{sni}"), json!([[], null])),
        (format!("https://wild.test:{sni}"), json!([[], null])),
        (format!("https://a.wild.test:{}", only.port), json!([["only"], "port"])),
        (format!("https://[2001:db8::9]:{}", only.port), json!([["only"], "port"])),
        (format!("localhost:{}", only.port), json!([["only"], "port"])),
        ("a.wild.test".into(), json!([["exact", "onport"], "sni"])),
        ("https://only.svc.cluster.local".into(), json!([["only"], "connect"])),
        ("https://only.svc.cluster.local:444".into(), json!([[], null])),
        ("only.svc.cluster.local".into(), json!([["only"], null])),
        ("wild.test".into(), json!([["exact", "onport", "wild"], null])),
        ("ild.test".into(), json!([[], null])),
        ("192.0.2.1".into(), json!([["exact"], null])),
        ("192.0.2.1:644".into(), json!([[], null])),
        ("92.0.2.".into(), json!([[], null])),
        ("2001:DB8:0::1".into(), json!([["onport"], null])),
    ] {
        assert_eq!(find(&proxy, &text).await, expected, "{text}");
    }

    let lookup = json!({
        "host": "only.test", "port": 443, "by": "sni", "routes": ["only"],
        "message": "only.test:443 is routed by its server name. That needs a load balancer to map \
                    port 443 to an SNI port.",
    });
    assert_eq!(report(&proxy, "/routes?q=https://only.test").await["lookup"], lookup);
}

#[tokio::test]
async fn the_default_route_is_found_for_a_server_but_not_for_a_part_or_a_backend() {
    let named = route("named", "a.seed.test", "192.0.2.1:6443");
    let other = route("other", "b.test", "192.0.2.2:6443");
    let proxy = Proxy::start(&[&named, &other], "--default-route=other").await;
    for (text, routes) in [
        ("https://gone.seed.test", json!(["other"])),
        ("https://seed.test", json!(["other"])),
        ("https://192.0.2.9", json!(["other"])),
        ("https://a.seed.test", json!(["named"])),
        ("seed.test", json!(["named"])),
        ("192.0.2.1:6443", json!(["named"])),
        ("192.0.2.9", json!([])),
        ("gone", json!([])),
    ] {
        assert_eq!(find(&proxy, text).await[0], routes, "{text}");
    }
}

//! The proxy's metrics, logs and admin reports, after the same traffic through each binary.

use std::fs;
use std::net::Ipv4Addr;

use rustix::process::Signal;
use seedgate_harness::proxy::{self, Proxy, routes_file};
use seedgate_harness::traffic::{Backend, Client, Route, WAYS, Way};
use seedgate_harness::{ports, wait};
use serde_json::{Value, json};

use crate::facts::Facts;
use crate::release::Version;

const REPORTS: [&str; 5] = ["/status", "/routes", "/connections", "/refusals", "/problems"];

/// The routes that both binaries serve, one after the other.
struct Tenants {
    backend: Backend,
    healthy: Route,
    refusing: [Route; 4],
}

#[tokio::test]
async fn metrics_logs_and_reports_keep_their_names_and_types() {
    let tenants = Tenants::new();
    let released = observe(Version::Released, &tenants).await;
    released.assert_has(&[
        "/metrics seedgate_routes gauge",
        "/metrics seedgate_refusals_total reason=\"unknown_name\"",
        "/stats/prometheus envoy_server_live gauge",
        "/connections.items[].bytes_up is a number",
        "/status.problems.items[].reason is a string",
        "access log [connect_h2 client_closed client].backend is a string",
        "text access log duration_ms",
        "log INFO [listening].max_connections is a number",
        "log WARN [BadRoutesFile].subject is a string",
    ]);
    released.assert_kept_in(&observe(Version::Current, &tenants).await);
}

impl Tenants {
    fn new() -> Self {
        let backend = Backend::start();
        let route = |name| Route::new(name, &[backend.address]);
        let healthy =
            route("healthy").with("allowFrom", json!(["127.0.0.0/8"])).with("maxConnections", 100);
        let refusing = [
            route("locked").with("allowFrom", json!([])).with("sendProxyProtocol", "v2"),
            route("full").with("maxConnections", 0),
            Route::new("empty", &[]),
            Route::new("dead", &[(Ipv4Addr::LOCALHOST, ports::free()).into()]),
        ];
        Self { backend, healthy, refusing }
    }

    async fn serve(&self, version: Version, flags: &str) -> Proxy {
        let routes = routes_file(self.refusing.iter().chain([&self.healthy]));
        let flags = format!("--term-delay=0s --drain-timeout=0s {flags}");
        Proxy::launch(version.command(), &routes, &flags, |_| ()).ready().await
    }

    /// Opens a connection to the healthy route, and ends it from the client's side.
    async fn connect_and_close(&self, client: &Client, way: Way) {
        let (mut near, mut far) = client.pair(way, &self.healthy, &self.backend).await;
        tokio::try_join!(near.tx.send_pattern(1, 1000), far.rx.expect_pattern(1, 1000)).unwrap();
        near.tx.finish().unwrap();
        far.rx.expect_end().await;
        far.tx.finish().unwrap();
        near.rx.expect_end().await;
    }
}

async fn observe(version: Version, tenants: &Tenants) -> Facts {
    let mut facts = Facts::default();
    let mut proxy = tenants.serve(version, "").await;
    let client = Client::of(&proxy);
    for way in WAYS {
        tenants.connect_and_close(&client, way).await;
    }
    let unknown = Route::new("unknown", &[]);
    for route in tenants.refusing.iter().chain([&unknown]) {
        for way in [Way::Sni, Way::Connect, Way::Http2] {
            assert!(client.answer(way, route).await.is_err());
        }
    }
    proxy.access_log(WAYS.len() + 3 * (tenants.refusing.len() + 1)).await;
    let _open = client.pair(Way::Sni, &tenants.healthy, &tenants.backend).await;
    add_pages(&mut facts, &proxy).await;

    fs::write(proxy.path(), "routes: 1").unwrap();
    proxy.process.signal(Signal::HUP);
    let reported = async || get(proxy.admin, "/problems").await.contains("BadRoutesFile");
    wait::until("the broken file is reported", reported).await;
    proxy.set_routes(&[&tenants.healthy]).await;
    for switch in ["/healthcheck/fail", "/logging?level=info"] {
        let request = format!("POST {switch} HTTP/1.0\r\nHost: localhost\r\n\r\n");
        let (status, _) = proxy::http(proxy.admin, &request).await.unwrap();
        facts.add(format!("POST {switch} answers {status}"));
    }
    add_pages(&mut facts, &proxy).await;

    proxy.process.signal(Signal::TERM);
    assert!(proxy.process.exit().await.success());
    facts.add_log("log", &proxy.process.stderr());
    for line in proxy.access_log(0).await {
        let kind =
            ["way", "reason", "ended_by"].map(|field| line[field].as_str().unwrap_or("none"));
        facts.add_shape(&format!("access log [{}]", kind.join(" ")), &line);
    }
    add_text_access_log(&mut facts, version, tenants).await;
    facts
}

async fn add_pages(facts: &mut Facts, proxy: &Proxy) {
    for path in ["/metrics", "/stats/prometheus"] {
        let mut page = get(proxy.metrics, path).await;
        // Envoy's labels hold the listeners' ports, which differ from run to run.
        for (port, name) in [(proxy.sni, "SNI"), (proxy.tunneling, "TUNNELING")] {
            page = page.replace(&format!("{port}\""), &format!("{name}\""));
        }
        facts.add_metrics(path, &page);
    }
    for path in REPORTS {
        let report: Value = serde_json::from_str(&get(proxy.admin, path).await).unwrap();
        facts.add_shape(path, &report);
    }
}

async fn add_text_access_log(facts: &mut Facts, version: Version, tenants: &Tenants) {
    let proxy = tenants.serve(version, "--access-log=text").await;
    tenants.connect_and_close(&Client::of(&proxy), Way::Sni).await;
    proxy.process.until_output("client_closed").await;
    for (field, _) in proxy.process.stdout().split(' ').filter_map(|word| word.split_once('=')) {
        facts.add(format!("text access log {field}"));
    }
}

async fn get(port: u16, path: &str) -> String {
    let (status, body) = proxy::get(port, path).await.unwrap();
    assert_eq!(status, 200, "{path}: {body}");
    body
}

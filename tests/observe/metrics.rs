//! Which series exist, where they are served, and what serving them costs the rest.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use seedgate_harness::process::Process;
use seedgate_harness::proxy::{self, Proxy, get};
use seedgate_harness::traffic::{Client, Echo, Route, WAYS, Way};
use seedgate_harness::{ports, wait};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{ODD_NAME, report, request_unknown_name};

const PATHS: [&str; 2] = ["/metrics", "/stats/prometheus"];

async fn series(proxy: &Proxy) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for path in PATHS {
        let (_, text) = get(proxy.metrics, path).await.unwrap();
        let samples = text.lines().filter(|line| !line.starts_with('#'));
        all.extend(samples.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()));
    }
    all
}

#[tokio::test]
async fn clients_create_no_series() {
    let echo = Echo::start("echo");
    let route = Route::new("any", &[echo.address]).with("sni", "*.example.com");
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy);
    let mut held = vec![client.reach(Way::Sni, &route).await.unwrap()];
    let before = series(&proxy).await;

    for number in 0..10 {
        let unknown = Route { name: format!("unknown{number}"), ..route.clone() };
        held.push(client.reach(Way::Sni, &unknown).await.unwrap());
        client.reach(Way::Connect, &unknown).await.err().unwrap();
        client.reach(Way::Http2, &unknown).await.err().unwrap();
        request_unknown_name(&proxy, &format!("unknown{number}.example.org")).await;
        request_unknown_name(&proxy, &format!("{number}{ODD_NAME}")).await;
    }
    proxy.until_refused("unknown_name", 30).await;
    proxy.until_refused("bad_name", 10).await;
    assert_eq!(series(&proxy).await, before);
}

#[tokio::test]
async fn a_budget_beyond_what_a_gauge_holds_does_not_fail_the_scrape() {
    let proxy = Proxy::start(&[], "--max-buffer-memory=15Ei").await;
    assert!(proxy.metric("seedgate_max_buffer_memory_bytes").await > 0);
}

#[tokio::test]
async fn series_leave_with_their_route() {
    let echo = Echo::start("echo");
    let [stays, leaves] = ["stays", "leaves"].map(|name| Route::new(name, &[echo.address]));
    let proxy = Proxy::start(&[&stays, &leaves], "").await;
    let mut held = Vec::new();
    for route in [&stays, &leaves] {
        held.push(Client::of(&proxy).reach(Way::Sni, route).await.unwrap());
    }
    let mut expected = series(&proxy).await;
    assert!(expected.extract_if(.., |series| series.contains("\"leaves\"")).count() > 20);

    proxy.set_routes(&[&stays]).await;
    assert_eq!(series(&proxy).await, expected);
    assert_eq!(proxy.metric("seedgate_connections_total").await, 1);
}

#[tokio::test]
async fn failed_dials_and_problems_show_until_they_are_fixed() {
    let echo = Echo::start("echo");
    let broken = Route::new("a", &[ports::free_address()]);
    let closed = Route::new("b", &[]).with("allowFrom", json!([]));
    let proxy = Proxy::start(&[&broken, &closed], "").await;
    Client::of(&proxy).answer(Way::Connect, &broken).await.unwrap_err();
    let problem = r#"seedgate_route_problems{subject="b",reason="EmptyAllowList"}"#;
    for (selector, value) in [
        ("seedgate_dial_failures_total", 1),
        ("seedgate_backends", 1),
        ("seedgate_backends_healthy", 0),
        ("seedgate_routes", 2),
        (problem, 1),
    ] {
        assert_eq!(proxy.metric(selector).await, value, "{selector}");
    }
    let (_, envoy) = get(proxy.metrics, PATHS[1]).await.unwrap();
    for (metric, value) in
        [("membership_total", 1), ("membership_healthy", 0), ("upstream_cx_connect_fail", 1)]
    {
        let sample = format!("\nenvoy_cluster_{metric}{{envoy_cluster_name=\"a\"}} {value}\n");
        assert!(envoy.contains(&sample), "{sample} in {envoy}");
    }

    proxy.set_routes(&[&Route { backends: vec![echo.address], ..broken }]).await;
    assert_eq!(proxy.metric("seedgate_backends_healthy").await, 1);
    assert_eq!(proxy.metric("seedgate_route_problems").await, 0);
}

#[tokio::test]
async fn a_refused_file_makes_the_routes_stale_but_leaves_the_proxy_ready() {
    let proxy = Proxy::start(&[&Route::new("a", &[])], "").await;
    std::fs::write(proxy.path(), "routes: [").unwrap();
    let stale = async || proxy.metric("seedgate_source_stale_seconds").await;
    wait::until("the routes are stale", async || stale().await >= 1).await;
    assert!(proxy.metric("seedgate_table_age_seconds").await >= 1);
    assert_eq!(proxy.metric("seedgate_ready").await, 1);
    let status = report(&proxy, "/status").await;
    assert_eq!(status["proxy"]["stale"]["reason"], "the routes file is refused");
    assert_eq!(status["problems"]["items"][0]["reason"], "BadRoutesFile");

    proxy.set_routes(&[]).await;
    assert_eq!(stale().await, 0);
}

#[tokio::test]
async fn the_process_series_agree_with_the_kernel() {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let before = now();
    let echo = Echo::start("echo");
    let route = Route::new("a", &[echo.address]);
    let command = proxy::seedgate("prlimit --nofile=512");
    let proxy = Proxy::launch(command, &proxy::routes_file([&route]), "", |_| ()).ready().await;
    let _held = Client::of(&proxy).reach(Way::Sni, &route).await.unwrap();

    assert!((before..=now()).contains(&proxy.metric("process_start_time_seconds").await));
    assert_eq!(proxy.metric("process_max_fds").await, 512);
    let version = format!("seedgate_build_info{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
    assert_eq!(proxy.metric(&version).await, 1);
    wait::until("descriptors and memory agree", async || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", proxy.process.id())).unwrap().count();
        let resident = proxy.metric("process_resident_memory_bytes").await >> 10;
        // The scrape's own connection is one more.
        proxy.metric("process_open_fds").await == open as u64 + 1
            && resident.abs_diff(proxy.usage().resident()) < 1024
    })
    .await;
}

#[tokio::test]
async fn the_health_port_names_no_tenant() {
    let route = Route::new("secret", &[]).with("allowFrom", json!([]));
    let proxy = Proxy::start(&[&route], "").await;
    std::fs::write(proxy.path(), "routes: [{name: secret, secret: 1}]").unwrap();
    proxy.process.until_output("The last good routes stay").await;
    proxy::http(proxy.admin, "POST /healthcheck/fail HTTP/1.0\r\n\r\n").await.unwrap();

    for (path, expected) in [("/healthz", 503), ("/readyz", 503), ("/livez", 200)] {
        let (status, body) = get(proxy.health, path).await.unwrap();
        assert!(status == expected && !body.contains("secret"), "{path}: {status} {body}");
    }
    let admin = ["/", "/status", "/routes", "/connections", "/refusals", "/problems", "/logging"];
    for path in admin.into_iter().chain(PATHS) {
        assert_eq!(get(proxy.health, path).await.unwrap(), (404, "not found\n".into()), "{path}");
    }
    for path in admin {
        assert_eq!(get(proxy.metrics, path).await.unwrap().0, 404, "{path}");
    }
}

#[tokio::test]
async fn one_port_can_serve_health_and_metrics() {
    let port = ports::free();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "routes: []").unwrap();
    let flags = format!(
        "serve --bind=127.0.0.1 --sni-port=0 --tunneling-port=0 --admin-port=0 \
         --health-port={port} --metrics-port={port} --routes"
    );
    let _proxy = Process::start(proxy::seedgate("").args(flags.split(' ')).arg(file.path()));
    wait::until("it is ready", async || matches!(get(port, "/healthz").await, Some((200, _))))
        .await;
    assert!(get(port, PATHS[0]).await.unwrap().1.contains("\nseedgate_ready 1\n"));
    assert!(get(port, PATHS[1]).await.unwrap().1.contains("\nenvoy_server_live 1\n"));
}

/// Health checks and traffic cannot wait for a scrape if their threads have no part in its work.
#[tokio::test]
async fn scrapes_of_ten_thousand_routes_take_no_time_from_health_checks_or_traffic() {
    let echo = Echo::start("echo");
    let route = Route::new("live", &[echo.address]);
    let mut routes = vec![route.clone()];
    routes.extend((1..10_000).map(|number| {
        let name = format!("cluster-{number:010}/apiserver-external:443");
        route
            .with("name", name)
            .with("sni", format!("c{number}.example.com"))
            .with("port", ())
            .with("tunnel", json!([]))
    }));
    let proxy = Proxy::start(&routes.iter().collect::<Vec<_>>(), "--workers=1").await;
    let client = Client::of(&proxy);
    let usage = proxy.usage();
    let shared_threads = || usage.cpu_of("web") + usage.cpu_of("worker");
    let before = shared_threads();

    let mut scrapes = Vec::new();
    for path in PATHS {
        let mut scrape = client.dial(proxy.metrics).await.unwrap();
        scrape.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        scrapes.push(scrape);
    }
    // Neither scrape has been read yet.
    for path in ["/readyz", "/livez"] {
        assert_eq!(get(proxy.metrics, path).await.unwrap().0, 200);
    }
    for way in WAYS {
        client.reach(way, &route).await.unwrap().0.echoes(1000).await.unwrap();
    }
    for (mut scrape, series) in scrapes.into_iter().zip(["seedgate_backends{", "_healthy{"]) {
        let mut body = String::new();
        scrape.read_to_string(&mut body).await.unwrap();
        assert_eq!(body.matches(series).count(), 10_000);
    }

    assert_eq!(usage.threads("reports"), 1, "all scrapes share one thread");
    let rendering = usage.cpu_of("reports");
    let rest = shared_threads().saturating_sub(before);
    assert!(rest < rendering / 2, "{rest:?} of CPU beside {rendering:?} for the scrapes");
}

//! Who may call the admin port, and its switches.

use seedgate_harness::ports;
use seedgate_harness::proxy::{Proxy, get, http};
use seedgate_harness::traffic::{Client, Route, Way};

async fn send(proxy: &Proxy, line: &str, headers: &str) -> (u16, String) {
    http(proxy.admin, &format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n")).await.unwrap()
}

async fn post(proxy: &Proxy, path: &str) -> (u16, String) {
    send(proxy, &format!("POST {path}"), &format!("Host: 127.0.0.1:{}", proxy.admin)).await
}

#[tokio::test]
async fn a_foreign_host_or_origin_reads_nothing_and_changes_nothing() {
    let proxy = Proxy::start(&[&Route::new("secret", &[])], "").await;
    for headers in [
        "Host: example.com",
        "Host: localhost.example.com:9001",
        "Host: 127.0.0.1.example.com",
        "Host: example.com@localhost",
        "Host: 192.0.2.1:9001",
        "Host: ",
        "Host: localhost\r\nHost: example.com",
        "Host: example.com\r\nOrigin: http://example.com",
        "Host: localhost:9001\r\nOrigin: https://example.com",
        "Host: localhost:9001\r\nOrigin: http://localhost:3000",
        "Host: localhost:9001\r\nOrigin: null",
        "Origin: null",
    ] {
        for line in ["GET /", "GET /routes", "POST /healthcheck/fail", "POST /logging?level=trace"]
        {
            let (status, reply) = send(&proxy, line, headers).await;
            assert!(status == 403 && reply.contains("foreign"), "{line} with {headers:?}: {reply}");
        }
    }
    assert_eq!(send(&proxy, "GET http://example.com/routes", "Host: localhost").await.0, 403);
    assert_eq!(get(proxy.health, "/readyz").await.unwrap().0, 200);
    assert_eq!(get(proxy.admin, "/logging").await.unwrap().1, "info\n");

    for headers in [
        "Host: localhost",
        "Host: LocalHost:12345",
        "Host: [::1]:9001",
        "Host: 127.0.0.1:8000\r\nOrigin: http://127.0.0.1:8000",
        "User-Agent: by hand",
    ] {
        let (status, reply) = send(&proxy, "GET /routes", headers).await;
        assert!(status == 200 && reply.contains("secret"), "{headers:?}: {reply}");
    }
}

#[tokio::test]
async fn a_post_fails_the_health_check_and_another_restores_it() {
    let proxy = Proxy::start(&[], "").await;
    // A link or an image on any web site could send this.
    assert_eq!(get(proxy.admin, "/healthcheck/fail").await.unwrap().0, 405);
    assert_eq!(proxy.metric("seedgate_ready").await, 1);

    for (path, status) in [("/healthcheck/fail", 503), ("/healthcheck/ok", 200)] {
        assert_eq!(post(&proxy, path).await.0, 200);
        assert_eq!(get(proxy.health, "/healthz").await.unwrap().0, status);
        assert_eq!(proxy.metric("seedgate_ready").await, u64::from(status == 200));
    }
}

#[tokio::test]
async fn the_log_level_changes_at_run_time() {
    let dead = |name| Route::new(name, &[ports::free_address()]);
    let routes = ["before", "during", "after", "marker"].map(dead);
    let proxy = Proxy::start(&routes.each_ref(), "").await;
    for (route, level) in routes.iter().zip(["info", "DEBUG", "warn", "debug"]) {
        assert_eq!(post(&proxy, &format!("/logging?level={level}")).await.0, 200);
        assert_eq!(get(proxy.admin, "/logging").await.unwrap().1.trim(), level.to_lowercase());
        Client::of(&proxy).answer(Way::Connect, route).await.unwrap_err();
    }
    proxy.process.until_output(r#""dial failed","route":"marker""#).await;
    let log = proxy.process.stderr();
    let logged = routes.map(|route| log.contains(&format!(r#""route":"{}""#, route.name)));
    assert_eq!(logged, [false, true, false, true]);

    for path in ["/logging", "/logging?level=", "/logging?level=loud", "/logging?level=1"] {
        let (status, reply) = post(&proxy, path).await;
        assert!(status == 400 && reply.contains("error, warn, info, debug, trace"), "{reply}");
    }
    assert_eq!(get(proxy.admin, "/logging?level=error").await.unwrap().0, 405);
    assert_eq!(get(proxy.admin, "/logging").await.unwrap().1, "debug\n");
}

#[tokio::test]
async fn a_reply_of_any_size_states_its_length_and_a_head_request_gets_no_body() {
    let routes: Vec<_> =
        (0..400).map(|n| Route::new(&format!("r{n}"), &[]).with("port", ())).collect();
    let proxy = Proxy::start(&routes.iter().collect::<Vec<_>>(), "").await;
    for (path, least) in [("/logging", 1), ("/routes?limit=400", 100_000)] {
        let (_, whole) = send(&proxy, &format!("GET {path}"), "Host: localhost").await;
        let (head, body) = whole.split_once("\r\n\r\n").unwrap();
        let length = format!("content-length: {}", body.len());
        assert!(body.len() >= least && head.lines().any(|line| line == length), "{head}");
        assert!(!head.contains("chunked"), "{head}");

        let (_, head) = send(&proxy, &format!("HEAD {path}"), "Host: localhost").await;
        assert!(head.ends_with("\r\n\r\n") && head.lines().any(|line| line == length), "{head}");
    }
}

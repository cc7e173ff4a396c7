//! `POST /probe`. The node's suite tests the command that calls it.

use std::net::SocketAddr;

use seedgate_harness::pki::Ca;
use seedgate_harness::ports;
use seedgate_harness::proxy::{Proxy, http};
use seedgate_harness::traffic::{Backend, Echo, Route};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

async fn post(proxy: &Proxy, query: &str) -> (u16, String) {
    http(proxy.admin, &format!("POST /probe?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
        .await
        .unwrap()
}

async fn probe(proxy: &Proxy, query: &str) -> Value {
    let (status, body) = post(proxy, query).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str::<Value>(body.split_once("\r\n\r\n").unwrap().1).unwrap()["route"].take()
}

/// A TLS server, which first reads `header_length` bytes.
async fn tls_backend(header_length: usize) -> SocketAddr {
    let acceptor = TlsAcceptor::from(Ca::new("tenant").server(&["a.test"]).server_config());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_exact(&mut vec![0; header_length]).await.unwrap();
            let handshake = acceptor.accept(stream);
            tokio::spawn(async { handshake.await?.read_to_end(&mut Vec::new()).await });
        }
    });
    address
}

#[tokio::test]
async fn each_way_in_is_passed_also_where_a_proxy_header_is_required() {
    let route = Route::new("a", &[tls_backend(0).await]);
    let proxy = Proxy::start(&[&route], "--proxy-protocol-from=0.0.0.0/0").await;
    for (server, listener) in [
        (format!("{}:{}", route.host(), proxy.sni), proxy.sni),
        (format!("192.0.2.1:{}", route.port), route.port),
        (route.target(), proxy.tunneling),
    ] {
        let found =
            probe(&proxy, &format!("server={server}&name={}&timeout=20s", route.host())).await;
        assert_eq!(found["listener"], listener);
        let certificate = &found["through"]["certificate"];
        assert!(certificate["sha256"].is_string(), "{found:#}");
        assert_eq!(*certificate, found["backends"][0]["certificate"]);
    }
    assert_eq!(proxy.metric("seedgate_connections_total").await, 3);
    assert_eq!(probe(&proxy, "server=unknown.example:443").await, Value::Null);
}

#[tokio::test]
async fn each_backends_failure_is_told_apart() {
    let echo = Echo::start("plain text");
    let silent = Backend::start();
    let cases = [
        (tls_backend(16).await, Value::Null, "20s"),
        (ports::free_address(), json!("refused"), "20s"),
        (echo.address, json!("not_tls"), "20s"),
        (silent.address, json!("silent"), "500ms"),
    ];
    let routes = Vec::from_iter(cases.iter().zip(0..).map(|((address, ..), number)| {
        let route = Route::new(&format!("r{number}"), &[*address]);
        route.with("sendProxyProtocol", "v2").with("allowFrom", json!(["192.0.2.0/24"]))
    }));
    let proxy = Proxy::start(&Vec::from_iter(&routes), "").await;
    for (route, (_, failure, timeout)) in routes.iter().zip(cases) {
        let query =
            format!("server={}&name=a.test&source=192.0.2.7&timeout={timeout}", route.host());
        let found = probe(&proxy, &query).await;
        assert_eq!(found["backends"][0]["failure"]["kind"], failure, "{found:#}");
        assert_eq!([&found["admits_source"], &found["through"]], [&json!(true), &Value::Null]);
    }
    assert_eq!(proxy.metric("seedgate_dial_failures_total").await, 0);
}

#[tokio::test]
async fn a_probe_is_bounded_and_a_bad_one_is_refused() {
    let backends = Vec::from_iter((0..20).map(|_| ports::free_address()));
    let route = Route::new("a", &backends);
    let proxy = Proxy::start(&[&route], "").await;
    let found = probe(&proxy, &format!("server={}", route.host())).await;
    assert_eq!((found["backends"].as_array().unwrap().len(), &found["untried"]), (16, &json!(4)));

    for (query, cause) in [
        ("", "server: give HOST:PORT"),
        ("server=a.test&timeout=1h", "timeout: use a duration from 1ms to 20s"),
        ("server=a.test&name=a+b", "name: "),
        ("server=a.test&source=office", "source: "),
        ("server=a.test&backend=192.0.2.1:1", "unknown parameter"),
    ] {
        let (status, message) = post(&proxy, query).await;
        assert!(status == 400 && message.contains(cause), "{message}");
    }
    assert_eq!(
        seedgate_harness::proxy::get(proxy.admin, "/probe?server=a.test").await.unwrap().0,
        405
    );
}

#[tokio::test]
async fn slow_probes_hold_up_no_other_until_the_connections_run_out() {
    let silent = Vec::from_iter((0..16).map(|_| Backend::start()));
    let frozen = Route::new("frozen", &Vec::from_iter(silent.iter().map(|it| it.address)));
    let frozen = frozen.with("allowFrom", json!(["192.0.2.0/24"]));
    let healthy = Route::new("healthy", &[tls_backend(0).await]);
    let proxy = Proxy::start(&[&frozen, &healthy], "").await;
    let query = |route: &Route| format!("server={0}&name={0}&timeout=20s", route.host());
    let slow_query = query(&frozen);
    let slow = futures::future::join_all((0..3).map(|_| post(&proxy, &slow_query)));
    let others = async {
        let _open = futures::future::join_all((0..3).map(|_| silent[0].accept())).await;
        assert_eq!(probe(&proxy, &query(&healthy)).await["through"]["failure"], Value::Null);
        assert_eq!(post(&proxy, &slow_query).await.0, 429);
    };
    tokio::select! {
        ended = slow => panic!("{ended:?}"),
        () = others => {}
    }
}

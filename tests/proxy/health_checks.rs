//! Active checks over HTTPS. Their schedule is tested in the core, under a paused clock.

use std::net::SocketAddr;

use seedgate_harness::pki::Ca;
use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::traffic::{Client, Echo, Route, Way};
use seedgate_harness::{ports, wait};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// A server with an unknown CA, which answers `/readyz` with `status`.
async fn https(status: u16) -> SocketAddr {
    let listener = TcpListener::bind(ports::free_address()).await.unwrap();
    let address = listener.local_addr().unwrap();
    let tls = TlsAcceptor::from(Ca::new("tenant").server(&["a.test"]).server_config());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(stream) = tls.accept(socket).await else { continue };
            let mut stream = BufReader::new(stream);
            let mut line = String::new();
            _ = stream.read_line(&mut line).await;
            let status = if line == "GET /readyz HTTP/1.1\r\n" { status } else { 404 };
            _ = stream.write_all(format!("HTTP/1.1 {status} X\r\n\r\n").as_bytes()).await;
            _ = stream.shutdown().await;
        }
    });
    address
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn a_status_decides_and_a_route_whose_backends_all_fail_is_still_served() {
    let plain = Echo::start("plain");
    let backends = [https(200).await, https(401).await, https(500).await, plain.address];
    let route = Route::new("a", &backends).with("healthCheck", "/readyz");
    let all_failing = Route::new("b", &[plain.address]).with("healthCheck", "/readyz");
    let proxy = Proxy::start(&[&route, &all_failing], "").await;

    wait::until("the checks have their verdicts", async || {
        let report = get(proxy.admin, "/routes").await.unwrap().1;
        let routes = &serde_json::from_str::<Value>(&report).unwrap()["items"];
        let backends = (0..2).flat_map(|route| routes[route]["backends"].as_array().unwrap());
        let errors: Value = backends.map(|backend| backend["last_error"].clone()).collect();
        errors == json!([null, null, "status_500", "not_https", "not_https"])
    })
    .await;
    assert_eq!(Client::of(&proxy).answer(Way::Sni, &all_failing).await.unwrap(), "plain");
}

//! The habits of load balancers: their health checks, and their PROXY headers.

use seedgate_harness::proxy::{Proxy, http};
use seedgate_harness::traffic::{Client, Echo, Peer, Route, WAYS, Way};

use crate::{Fixture, assert_alive};

const V1: &str = "PROXY TCP6 2001:db8::7 127.0.0.1 5555 6443\r\n";
const V2_LOCAL: &str = "\r\n\r\n\0\r\nQUIT\n\x20\x11\0\0";

#[tokio::test]
async fn a_health_check_may_have_a_header_and_may_use_options() {
    let proxy = Proxy::start(&[], "").await;
    for port in [proxy.health, proxy.metrics] {
        for header in ["", V1, V2_LOCAL] {
            for method in ["GET", "OPTIONS"] {
                let reply =
                    http(port, &format!("{header}{method} /healthz HTTP/1.0\r\n\r\n")).await;
                assert_eq!(reply.unwrap().0, 200, "{header:?} {method}");
            }
        }
    }
    let malformed = http(proxy.health, "PROXY me\r\nGET /healthz HTTP/1.0\r\n\r\n").await;
    assert_eq!(malformed.unwrap().0, 400);
}

#[tokio::test]
async fn a_source_whose_header_is_optional_is_served_with_and_without_one() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    let flags = "--proxy-protocol-from=127.0.0.0/8 --proxy-protocol-optional-from=127.0.7.1";
    let proxy = Proxy::start(&[&route], flags).await;
    for (round, (header, source)) in [(V1, "[2001:db8::7]:"), ("", "127.0.7.1:")].iter().enumerate()
    {
        let mut client = Client::of(&proxy).from("127.0.7.1");
        client.prefix = header.as_bytes().into();
        // On the route's own port this client is silent, and waits for the backend.
        for way in WAYS {
            assert_eq!(client.answer(way, &route).await.unwrap(), "a");
        }
        let log = proxy.access_log(4 * (round + 1)).await;
        let is_from =
            |line: &serde_json::Value| line["source"].as_str().unwrap().starts_with(source);
        assert!(log[4 * round..].iter().all(is_from), "{log:?}");
    }
}

#[tokio::test]
async fn a_local_header_and_a_close_on_a_routes_own_port_are_a_probe() {
    let fixture = Fixture::start("--proxy-protocol-from=127.0.7.1").await;
    let closed = fixture.neighbour.with("allowFrom", [""; 0]);
    fixture.proxy.set_routes(&[&fixture.route, &closed]).await;
    let mut balancer = Client::of(&fixture.proxy).from("127.0.7.1");
    balancer.prefix = V2_LOCAL.into();
    for port in [fixture.route.port, closed.port] {
        let mut probe = Peer::tcp(balancer.dial(port).await.unwrap());
        probe.tx.finish().unwrap();
        probe.rx.expect_end().await;
    }
    fixture.proxy.until_metric("seedgate_probes_total", 2).await;
    assert_eq!(fixture.proxy.metric("seedgate_connections_total").await, 0);

    // A balancer's own connection that stays is served, and is the backend's first.
    let (mut client, mut server) = balancer.pair(Way::Port, &fixture.route, &fixture.backend).await;
    assert_alive(&mut client, &mut server).await;
}

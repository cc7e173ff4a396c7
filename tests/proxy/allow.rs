//! Who may connect, and how the proxy and the backend learn who that is.

use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Client, Echo, Refused, Route, WAYS, Way, hello};

use crate::{Fixture, assert_alive};

const DENIED: [Refused; 4] =
    [Refused::Alert(49), Refused::Closed, Refused::Status(403), Refused::Status(403)];
const V2_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

fn v2_header(source: [u8; 4]) -> Vec<u8> {
    [V2_START, &[0x21, 0x11, 0, 16], &source, &[203, 0, 113, 9, 0, 7, 1, 187], &[4, 0, 1, 0]]
        .concat()
}

fn v1_header(source: &str) -> Vec<u8> {
    format!("PROXY TCP4 {source} 203.0.113.9 7 443\r\n").into()
}

fn behind_balancer(proxy: &Proxy, balancer: &str, header: Vec<u8>) -> Client {
    let mut client = Client::of(proxy).from(balancer);
    client.prefix = header;
    client
}

async fn answers(client: Client, route: &Route) -> Vec<Result<(), Refused>> {
    let answers = futures::future::join_all(WAYS.map(|way| client.answer(way, route))).await;
    answers.into_iter().map(|answer| answer.map(drop)).collect()
}

#[tokio::test]
async fn a_list_holds_on_every_way_in_but_not_against_the_operators_exceptions() {
    let echo = Echo::start("a");
    let listed = Route::new("listed", &[echo.address]).with("allowFrom", ["127.0.1.0/24"]);
    let closed = Route::new("closed", &[echo.address]).with("allowFrom", [""; 0]);
    // On both families, IPv4 sources arrive v4-mapped.
    let proxy = Proxy::start(&[&listed, &closed], "--bind=all --always-allow-from=127.0.9.9").await;
    let from = |source| Client::of(&proxy).from(source);

    assert_eq!(answers(from("127.0.1.5"), &listed).await, [Ok(()); 4]);
    assert_eq!(answers(from("127.0.2.5"), &listed).await, DENIED.map(Err));
    assert_eq!(answers(from("127.0.1.5"), &closed).await, DENIED.map(Err));
    assert_eq!(answers(from("127.0.9.9"), &closed).await, [Ok(()); 4]);
    proxy.until_refused("denied", 8).await;
}

#[tokio::test]
async fn connections_that_lose_their_right_are_reset_and_others_stay() {
    let fixture = Fixture::start("--revoke-after=200ms").await;
    let kept = Client::of(&fixture.proxy).from("127.0.1.5");
    let mut stay = Vec::new();
    let mut go = Vec::new();
    for way in WAYS {
        stay.push(kept.pair(way, &fixture.route, &fixture.backend).await);
        go.push(fixture.pair(way).await);
    }

    fixture.proxy.set_routes(&[&fixture.route.with("allowFrom", "127.0.1.5")]).await;
    for (client, server) in &mut go {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
    fixture.proxy.until_ended("revoked", 4).await;
    for (client, server) in &mut stay {
        assert_alive(client, server).await;
    }

    fixture.proxy.set_routes(&[]).await;
    for (client, server) in &mut stay {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
}

#[tokio::test]
async fn a_route_that_comes_back_in_time_keeps_its_connections_and_their_count() {
    let fixture = Fixture::start("--revoke-after=1h").await;
    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    fixture.proxy.set_routes(&[]).await;
    fixture.proxy.set_routes(&[&fixture.route.with("maxConnections", 1)]).await;

    assert_alive(&mut client, &mut server).await;
    assert_eq!(fixture.proxy.metric("seedgate_connections_open").await, 1);
    let second = fixture.client.answer(Way::Connect, &fixture.route).await;
    assert_eq!(second, Err(Refused::Status(503)));
}

#[tokio::test]
async fn only_a_trusted_balancers_header_names_the_source() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]).with("allowFrom", ["192.0.2.0/24"]);
    let proxy = Proxy::start(&[&route], "--proxy-protocol-from=127.0.7.0/24").await;
    let trusted = |header| behind_balancer(&proxy, "127.0.7.1", header);

    assert_eq!(answers(trusted(v1_header("192.0.2.1")), &route).await, [Ok(()); 4]);
    assert_eq!(answers(trusted(v2_header([192, 0, 2, 1])), &route).await, [Ok(()); 4]);
    let log = proxy.access_log(6).await;
    assert!(log.iter().all(|line| line["source"] == "192.0.2.1:7"), "{log:?}");
    assert_eq!(answers(trusted(v1_header("198.51.100.1")), &route).await, DENIED.map(Err));
    assert_eq!(answers(trusted(b"PROXY UNKNOWN\r\n".into()), &route).await, DENIED.map(Err));

    let forged = behind_balancer(&proxy, "127.0.8.1", v1_header("192.0.2.1"));
    let closed = Err(Refused::Closed);
    assert_eq!(answers(forged, &route).await, [closed, closed, Err(Refused::Status(400)), closed]);
    assert_eq!(answers(trusted(hello("a.b")), &route).await, [closed; 4]);
    proxy.until_refused("bad_proxy_header", 4).await;
}

#[tokio::test]
async fn a_backend_gets_a_header_only_on_request() {
    let fixture = Fixture::start("--proxy-protocol-from=127.0.7.1").await;
    let balanced = behind_balancer(&fixture.proxy, "127.0.7.1", v1_header("192.0.2.1"));
    let v2 = [V2_START, &[0x21, 0x11, 0, 12, 192, 0, 2, 1, 203, 0, 113, 9, 0, 7, 1, 187]].concat();
    for (version, header) in
        [(None, vec![]), (Some("v1"), v1_header("192.0.2.1")), (Some("v2"), v2)]
    {
        fixture.proxy.set_routes(&[&fixture.route.with("sendProxyProtocol", version)]).await;
        for way in WAYS {
            let (mut client, first) = balanced.open(way, &fixture.route).await.unwrap();
            let mut server = fixture.backend.accept().await;
            let expected = [&header[..], &first].concat();
            assert_eq!(server.rx.exact(expected.len()).await.unwrap(), expected);
            assert_alive(&mut client, &mut server).await;
        }
    }

    fixture.proxy.set_routes(&[&fixture.route.with("sendProxyProtocol", "v1")]).await;
    let direct = fixture.client.dial(fixture.route.port).await.unwrap();
    let from = direct.local_addr().unwrap().port();
    let to = fixture.route.port;
    let header = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {from} {to}\r\n");
    assert_eq!(
        fixture.backend.accept().await.rx.exact(header.len()).await.unwrap(),
        header.as_bytes()
    );
}

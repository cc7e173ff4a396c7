//! Slots: the reserve for those who hold few, the cap of a source, and slots that come back.

use seedgate_harness::hostile::Sink;
use seedgate_harness::traffic::{Backend, Client, Peer, Refused, Route, WAYS, Way};
use seedgate_harness::wait;

use crate::{Fixture, take_turn};

/// Opens tunnels until one is refused.
async fn take_all(client: &Client, route: &Route) -> Vec<Peer> {
    let mut peers = Vec::new();
    while let Ok((peer, _)) = client.open(Way::Http2, route).await {
        peers.push(peer);
    }
    peers
}

#[tokio::test]
async fn two_routes_or_one_with_a_huge_cap_leave_slots_to_those_who_hold_few() {
    let _turn = take_turn().await;
    let sink = Sink::not_reading();
    let [first, second, third] = ["a", "b", "c"].map(|name| Route::new(name, &[sink.address]));
    let uncapped = third.with("maxConnections", u32::MAX);
    for routes in [&[&first, &second][..], &[&uncapped]] {
        let mut fixture = Fixture::start(routes, "--max-connections=1000").await;
        let mut held = Vec::new();
        for route in routes {
            held.extend(take_all(&Client::of(&fixture.proxy), route).await);
        }
        assert!((896..920).contains(&held.len()), "{}", held.len());
        fixture.assert_neighbour_is_served().await;
        let other_source = Client::of(&fixture.proxy).from("127.0.0.2");
        assert!(other_source.open(Way::Connect, routes[0]).await.is_ok());
    }
}

#[tokio::test]
async fn a_sources_cap_counts_all_ways_and_goes_by_the_proxy_header_and_the_ipv6_network() {
    let fixture =
        Fixture::start(&[], "--max-connections-per-source=4 --proxy-protocol-from=127.0.0.9").await;
    for way in WAYS {
        assert!(fixture.client.answer(way, &fixture.neighbour).await.is_err());
    }
    fixture.proxy.until_refused("source_full", 4).await;

    let mut open = Vec::new();
    let sources = ["1::1", "1::2", "1::3", "1::4", "1::5", "2::1"];
    for (source, admitted) in sources.into_iter().zip([true, true, true, true, false, true]) {
        let mut client = Client::of(&fixture.proxy).from("127.0.0.9");
        client.prefix = format!("PROXY TCP6 2001:db8:0:{source} ::1 5555 443\r\n").into();
        let reached = client.reach(Way::Connect, &fixture.neighbour).await;
        assert_eq!(
            reached.as_ref().err(),
            (!admitted).then_some(&Refused::Status(503)),
            "{source}"
        );
        open.push(reached);
    }
}

#[tokio::test]
async fn a_source_that_floods_the_pending_set_evicts_only_its_own() {
    let fixture = Fixture::start(&[], "--max-pending=8 --handshake-timeout=1h").await;
    let mut slow = Peer::tcp(fixture.client.dial(fixture.proxy.tunneling).await.unwrap());
    slow.tx.send(b"CONNECT ").await.unwrap();
    fixture.proxy.until_metric("seedgate_pending_connections", 1).await;
    let flood = Client::of(&fixture.proxy).from("127.0.0.2");
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(flood.dial(fixture.proxy.sni).await.unwrap());
    }
    fixture.proxy.until_refused("evicted", 93).await;

    let rest = format!("{} HTTP/1.1\r\n\r\n", fixture.neighbour.target());
    slow.tx.send(rest.as_bytes()).await.unwrap();
    assert_eq!(slow.rx.exact(12).await.unwrap(), b"HTTP/1.1 200");
}

#[tokio::test]
async fn behind_a_balancer_the_pending_set_goes_by_the_proxy_header() {
    let flags = "--max-pending=8 --handshake-timeout=1h --proxy-protocol-from=127.0.0.9";
    let fixture = Fixture::start(&[], flags).await;
    let dial = async |source: &str| {
        let mut client = Client::of(&fixture.proxy).from("127.0.0.9");
        client.prefix = format!("PROXY TCP4 {source} 127.0.0.1 5555 443\r\n").into();
        let peer = Peer::tcp(client.dial(fixture.proxy.tunneling).await.unwrap());
        // A later connection's reply shows that the header has been read.
        client.request(b"GET / HTTP/1.1\r\n\r\n").await.map(drop).unwrap_err();
        peer
    };
    let mut slow = dial("192.0.2.1").await;
    let mut silent = Vec::new();
    for _ in 0..30 {
        silent.push(dial("192.0.2.2").await);
    }
    assert!(fixture.proxy.metric(r#"seedgate_refusals_total{reason="evicted"}"#).await >= 23);

    let request = format!("CONNECT {} HTTP/1.1\r\n\r\n", fixture.neighbour.target());
    slow.tx.send(request.as_bytes()).await.unwrap();
    assert_eq!(slow.rx.exact(12).await.unwrap(), b"HTTP/1.1 200");
}

#[tokio::test]
async fn the_half_close_timeout_ends_a_finished_connection_whose_client_reads_nothing() {
    let backend = Backend::start();
    let route = Route::new("a", &[backend.address]);
    let mut fixture = Fixture::start(&[&route], "--half-close-timeout=1s").await;
    fixture.client.make_socket = Box::new(|_| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        socket
    });
    let (mut client, mut server) = fixture.client.pair(Way::Sni, &route, &backend).await;
    // All of it fits into the proxy's send queue, so the proxy gets to see the backend's end.
    server.tx.send_pattern(1, 30_000).await.unwrap();
    server.tx.finish().unwrap();
    let down = r#"seedgate_bytes_total{route="a",direction="down"}"#;
    wait::until("all is queued", async || fixture.proxy.metric(down).await == 30_000).await;
    client.tx.finish().unwrap();

    fixture.proxy.until_ended("half_close_timeout", 1).await;
    assert!(client.rx.read_to_end(1).await.1.is_err(), "a cut stream must not look whole");
}

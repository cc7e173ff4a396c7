//! Each way in leads to the right backend.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::traffic::{
    Backend, Client, Echo, Peer, Refused, Route, WAYS, Way, assert_resets, hello, padded_hello,
};
use seedgate_harness::wait;

use crate::{Fixture, assert_alive};

#[tokio::test]
async fn each_family_of_client_reaches_each_family_of_backend() {
    let echoes = [Echo::start("v4"), Backend::on(Ipv6Addr::LOCALHOST.into()).echo("v6")];
    let routes = [Route::new("v4", &[echoes[0].address]), Route::new("v6", &[echoes[1].address])];
    let proxy = Proxy::start(&routes.each_ref(), "--bind=all").await;
    for address in [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()] {
        let mut client = Client::of(&proxy);
        client.proxy = address;
        for (way, route) in
            WAYS.into_iter().flat_map(|way| routes.iter().map(move |route| (way, route)))
        {
            assert_eq!(client.answer(way, route).await, Ok(route.name.clone()));
        }
    }
}

#[tokio::test]
async fn names_match_in_any_case_and_wildcards_at_any_depth() {
    let echoes = [Echo::start("exact"), Echo::start("wild")];
    let exact = Route::new("exact", &[echoes[0].address]).with("sni", "A.b.Example.COM.");
    let wild = Route::new("wild", &[echoes[1].address]).with("sni", "*.example.com");
    let proxy = Proxy::start(&[&exact, &wild], "").await;
    let client = Client::of(&proxy);
    for (way, name, reached) in [
        (Way::Sni, "a.B", "exact"),
        (Way::Sni, "x.a.b", "wild"),
        (Way::Connect, "EXACT", "exact"),
        (Way::Http2, "Wild", "wild"),
    ] {
        assert_eq!(client.answer(way, &Route::new(name, &[])).await.unwrap(), reached);
    }
}

#[tokio::test]
async fn a_hello_in_any_segments_and_records_reaches_the_backend_as_it_was_sent() {
    let fixture = Fixture::start("").await;
    let message = padded_hello(&fixture.route.host(), 1500).split_off(5);
    for (record, segment) in [(9999, 1), (1, 9999), (7, 11), (1200, 1400)] {
        let framed =
            |part: &[u8]| [&[22, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
        let mut bytes: Vec<u8> = message.chunks(record).flat_map(framed).collect();
        bytes.extend(b"early data");
        let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.sni).await.unwrap());
        for piece in bytes.chunks(segment) {
            client.tx.send(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
        let mut server = fixture.backend.accept().await;
        assert_eq!(server.rx.exact(bytes.len()).await.unwrap(), bytes);
    }
}

#[tokio::test]
async fn a_hello_and_a_fin_in_one_go_both_arrive() {
    let fixture = Fixture::start("").await;
    let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.sni).await.unwrap());
    let hello = hello(&fixture.route.host());
    client.tx.send(&hello).await.unwrap();
    client.tx.finish().unwrap();
    let mut server = fixture.backend.accept().await;
    assert_eq!(server.rx.exact(hello.len()).await.unwrap(), hello);
    server.rx.expect_end().await;
}

#[tokio::test]
async fn connect_goes_by_its_target_and_keeps_data_sent_before_the_reply() {
    let fixture = Fixture::start("").await;
    for version in ["1.0", "1.1"] {
        let target = fixture.route.target();
        let host = fixture.neighbour.target();
        let request =
            format!("CONNECT {target} HTTP/{version}\r\nHost: {host}\r\n\r\n{}", "e".repeat(9000));
        let mut client = fixture.client.request(request.as_bytes()).await.unwrap();
        let mut server = fixture.backend.accept().await;
        assert_eq!(server.rx.exact(9000).await.unwrap(), [b'e'; 9000]);
        assert_alive(&mut client, &mut server).await;
    }

    let mut requests = fixture.client.http2().await.unwrap().requests.clone();
    let request = http::Request::connect(fixture.route.target()).body(()).unwrap();
    let (_response, mut send) = requests.send_request(request, false).unwrap();
    send.send_data("early".into(), true).unwrap();
    let mut server = fixture.backend.accept().await;
    assert_eq!(server.rx.exact(5).await.unwrap(), b"early");
    server.rx.expect_end().await;
}

#[tokio::test]
async fn a_routes_listener_follows_the_table_and_outlasts_its_backends() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    let proxy = Proxy::start(&[], "").await;
    let client = Client::of(&proxy);
    assert!(client.dial(route.port).await.is_err());

    for _ in 0..3 {
        proxy.set_routes(&[&route]).await;
        assert_eq!(client.answer(Way::Port, &route).await.unwrap(), "a");
        proxy.set_routes(&[&route.with("backends", [""; 0])]).await;
        assert_resets((client.proxy, route.port)).await;
        proxy.set_routes(&[]).await;
        assert!(client.dial(route.port).await.is_err());
    }
}

#[tokio::test]
async fn a_port_in_use_stays_its_routes_problem_and_is_retried() {
    let fixture = Fixture::start("").await;
    let route = Route::new("late", &fixture.neighbour.backends);
    let other_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, route.port)).unwrap();
    fixture.proxy.set_routes(&[&route, &fixture.neighbour]).await;
    fixture.proxy.process.until_output(&format!("cannot listen on port {}", route.port)).await;
    assert_eq!(get(fixture.proxy.health, "/readyz").await.unwrap().0, 200);
    assert!(fixture.client.answer(Way::Sni, &route).await.is_ok());
    fixture.assert_neighbour_is_served().await;

    drop(other_listener);
    let served = async || fixture.client.answer(Way::Port, &route).await != Err(Refused::Closed);
    wait::until("the port is bound", served).await;
}

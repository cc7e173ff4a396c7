//! A backend that accepts, and then ends the connection or stays silent.

use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::traffic::{Backend, Client, Echo, Peer, Route, WAYS, Way, hello};
use seedgate_harness::{ports, wait};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{Fixture, assert_alive};

/// Sends a ClientHello on any way in, and checks that the echo called `good` has got it.
async fn handshake(client: &Client, way: Way, route: &Route) {
    let (mut peer, first) = client.open(way, route).await.unwrap();
    let hello = hello(&route.host());
    peer.tx.send(&hello[first.len()..]).await.unwrap();
    let expected = [b"good\n", &hello[..]].concat();
    assert_eq!(peer.rx.exact(expected.len()).await.unwrap(), expected, "{way:?}");
}

async fn report(proxy: &Proxy, path: &str) -> Value {
    serde_json::from_str(&get(proxy.admin, path).await.unwrap().1).unwrap()
}

#[tokio::test]
async fn on_every_way_in_a_broken_backend_costs_no_client_and_is_named() {
    let check = async |way: Way, error: &'static str| {
        let broken = TcpListener::bind(ports::free_address()).await.unwrap();
        let address = broken.local_addr().unwrap();
        let misbehave = async {
            let mut held = Vec::new();
            loop {
                let mut server = Peer::tcp(broken.accept().await.unwrap().0);
                server.rx.exact(hello("a.example.com").len()).await.unwrap();
                match error {
                    "reset" => server.reset(),
                    "closed" => drop(server),
                    _ => held.push(server),
                }
            }
        };
        let good = Echo::start("good");
        let route = Route::new("a", &[address, good.address]);
        let timeout = if error == "first_byte_timeout" { "1s" } else { "1h" };
        let proxy = Proxy::start(&[&route], &format!("--first-byte-timeout={timeout}")).await;
        let client = Client::of(&proxy);
        let clients = wait::until("a client has met the broken backend", async || {
            handshake(&client, way, &route).await;
            proxy.metric("seedgate_failovers_total").await > 0
        });
        tokio::select! {
            () = clients => {}
            never = misbehave => never,
        }

        let is_failover = |line: &&Value| line["last_error"] == error;
        let line = async || proxy.access_log(1).await.iter().find(is_failover).cloned();
        let line = wait::until_some("the failover is logged", line).await;
        assert_eq!(line["backends_tried"], json!([address, good.address]));
        assert_eq!(line["backend"], json!(good.address));
        let route = &report(&proxy, "/routes").await["items"][0];
        assert_eq!([&route["state"], &route["backends"][0]["last_error"]], ["impaired", error]);
        assert_eq!(proxy.metric("seedgate_unanswered_connections_total").await, 1);
    };
    let errors = ["reset", "closed", "first_byte_timeout"];
    let cases = WAYS.into_iter().flat_map(|way| errors.map(|error| check(way, error)));
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn the_next_backend_gets_the_proxy_header_too() {
    let backends = [Backend::start(), Backend::start()];
    let route = Route::new("a", &backends.each_ref().map(|backend| backend.address));
    let route = route.with("sendProxyProtocol", "v2");
    let proxy = Proxy::start(&[&route], "--first-byte-timeout=1h").await;
    let (_client, hello) = Client::of(&proxy).open(Way::Sni, &route).await.unwrap();

    let mut openings = Vec::new();
    for _ in 0..2 {
        let mut server = tokio::select! {
            server = backends[0].accept() => server,
            server = backends[1].accept() => server,
        };
        openings.push(server.rx.exact(28 + hello.len()).await.unwrap());
        server.reset();
    }
    assert!(openings[0] == openings[1] && openings[0].ends_with(&hello));
}

#[tokio::test]
async fn clients_that_gave_up_on_a_frozen_backend_leave_the_routes_cap_to_others() {
    let fixture = Fixture::start("--first-byte-timeout=200ms").await;
    fixture.proxy.set_routes(&[&fixture.route.with("maxConnections", 4)]).await;
    let mut frozen = Vec::new();
    for way in WAYS {
        let (mut client, mut server) = fixture.pair(way).await;
        if way != Way::Sni {
            client.tx.send(&hello("a.test")).await.unwrap();
            server.rx.exact(1).await.unwrap();
        }
        client.tx.finish().unwrap();
        frozen.push((client, server));
    }
    fixture.proxy.until_ended("abandoned", 4).await;
    let (mut client, mut server) = fixture.pair(Way::Port).await;
    assert_alive(&mut client, &mut server).await;
}

#[tokio::test]
async fn with_a_drain_timeout_only_the_connections_of_a_backend_that_left_are_reset() {
    let fixture = Fixture::start("--backend-drain-timeout=500ms").await;
    let mut pairs = fixture.pairs().await;
    let (mut other, _) = fixture.client.reach(Way::Sni, &fixture.neighbour).await.unwrap();
    let moved = fixture.route.with("backends", json!(fixture.neighbour.backends));
    fixture.proxy.set_routes(&[&moved, &fixture.neighbour]).await;

    for (client, server) in &mut pairs {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
    fixture.proxy.until_ended("backend_removed", 4).await;
    other.echoes(10).await.unwrap();
}

#[tokio::test]
async fn a_route_may_listen_on_the_source_port_of_a_dial() {
    let backend = TcpListener::bind(ports::free_address()).await.unwrap();
    let route = Route::new("a", &[backend.local_addr().unwrap()]);
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy);
    let echo = Echo::start("new");
    let mut open = Vec::new();
    // Another test's socket may have the same port, towards another address.
    wait::until("a new route listens on such a port", async || {
        let peer = client.open(Way::Sni, &route).await.unwrap();
        let (server, source) = backend.accept().await.unwrap();
        open.push((peer, server));
        let new = Route { port: source.port(), ..Route::new("new", &[echo.address]) };
        proxy.set_routes(&[&route, &new]).await;
        client.answer(Way::Port, &new).await.is_ok()
    })
    .await;
}

//! A backend whose packets are dropped.

use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{
    Backend, Client, Echo, Peer, Refused, Route, WAYS, Way, hello, padded_hello,
};
use seedgate_harness::{hostile, net, ports, wait};
use tokio::io::AsyncWriteExt;

async fn blackhole() -> std::net::SocketAddr {
    let address = ports::free_address();
    net::drop_packets(&format!("tcp dport {}", address.port())).await;
    address
}

#[test]
fn six_thousand_clients_wait_for_their_turn_to_dial_and_the_neighbour_does_not() {
    net::isolated(async {
        net::raise_descriptor_limit(8000);
        let echo = Echo::start("neighbour");
        let silent = Route::new("silent", &[blackhole().await]);
        let neighbour = Route::new("neighbour", &[echo.address]);
        let flags = "--handshake-timeout=1h --connect-timeout=1h --access-log=off";
        let proxy = Proxy::start(&[&silent, &neighbour], flags).await;
        let client = Client::of(&proxy);
        let hello = padded_hello(&silent.host(), 1400);

        let mut waiting = Vec::new();
        for number in 0..6000 {
            let mut socket = client.dial(proxy.sni).await.unwrap();
            socket.write_all(&hello).await.unwrap();
            waiting.push(socket);
            if number % 50 == 0 {
                assert!(client.answer(WAYS[number / 50 % 4], &neighbour).await.is_ok());
            }
        }
        proxy.until_metric(r#"seedgate_connections_open{route="silent"}"#, 6000).await;
        // Beside the clients there are the 256 dials that a route may have, and the neighbour's
        // HTTP/2 connection.
        let settled = async || proxy.usage().connections() == 6000 + 256 + 1;
        wait::until("the other clients have no dial", settled).await;
    });
}

#[test]
fn a_client_that_gets_no_turn_is_refused_at_the_handshake_deadline() {
    net::isolated(async {
        let route = Route::new("silent", &[blackhole().await]);
        let proxy = Proxy::start(
            &[&route],
            "--max-dials-per-route=1 --connect-timeout=1h --handshake-timeout=2s",
        )
        .await;
        let client = Client::of(&proxy);
        let _first = client.open(Way::Port, &route).await.unwrap();
        proxy.until_metric("seedgate_connections_open", 1).await;
        assert_eq!(client.answer(Way::Connect, &route).await, Err(Refused::Status(503)));
        proxy.until_refused("dial_queue_timeout", 1).await;
    });
}

#[test]
fn one_silent_backend_of_two_costs_no_connection() {
    net::isolated(async {
        let echo = Echo::start("alive");
        let route = Route::new("pair", &[blackhole().await, echo.address]);
        let proxy = Proxy::start(&[&route], "--connect-timeout=500ms").await;
        let client = Client::of(&proxy);
        for way in WAYS.into_iter().cycle().take(100) {
            assert_eq!(client.answer(way, &route).await.unwrap(), "alive");
        }
        assert!((1..20).contains(&proxy.metric("seedgate_dial_failures_total").await));
    });
}

#[test]
fn those_who_wait_dial_the_routes_new_backend() {
    net::isolated(async {
        let route = Route::new("moved", &[blackhole().await]);
        let echo = Echo::start("new");
        let proxy = Proxy::start(
            &[&route],
            "--max-dials-per-route=1 --connect-timeout=3s --handshake-timeout=1h",
        )
        .await;
        let client = Client::of(&proxy);
        let replace = async {
            proxy.until_metric("seedgate_connections_open", 4).await;
            proxy.set_routes(&[&Route { backends: vec![echo.address], ..route.clone() }]).await;
        };
        let (answers, ()) = tokio::join!(
            futures::future::join_all(WAYS.map(|way| client.answer(way, &route))),
            replace
        );
        assert_eq!(answers, vec![Ok("new".to_owned()); 4]);
    });
}

#[test]
fn padded_hellos_wait_only_within_the_routes_budget() {
    net::isolated(async {
        let route = Route::new("silent", &[blackhole().await]);
        let proxy = Proxy::start(&[&route], "--connect-timeout=1h").await;
        let client = Client::of(&proxy);
        let hello = padded_hello(&route.host(), 60_000);
        let mut waiting = Vec::new();
        for _ in 0..200 {
            let mut socket = client.dial(proxy.sni).await.unwrap();
            socket.write_all(&hello).await.unwrap();
            waiting.push(socket);
        }
        let fit = ((8 << 20) / hello.len()) as u64;
        proxy.until_refused("route_full", 200 - fit).await;
        let _usual = client.open(Way::Sni, &route).await.unwrap();
        proxy.until_metric("seedgate_connections_open", fit + 1).await;
    });
}

#[test]
fn clients_that_reset_while_they_wait_leave_at_once_and_are_not_replayed() {
    net::isolated(async {
        net::raise_descriptor_limit(8000);
        let route = Route::new("slow", &[blackhole().await]);
        let backend = Backend::start();
        let flags = "--handshake-timeout=1h --connect-timeout=1h --access-log=off";
        let proxy = Proxy::start(&[&route], flags).await;
        let client = Client::of(&proxy);
        let mut waiting = Vec::new();
        for way in [Way::Sni, Way::Port].into_iter().cycle().take(3000) {
            waiting.push(client.open(way, &route).await.unwrap().0);
        }
        proxy.until_metric("seedgate_admitted_connections", 3000).await;
        waiting.into_iter().for_each(Peer::reset);
        proxy.until_refused("abandoned", 3000).await;
        proxy.until_metric("seedgate_admitted_connections", 0).await;

        proxy.set_routes(&[&Route { backends: vec![backend.address], ..route.clone() }]).await;
        client.pair(Way::Sni, &route, &backend).await;
        assert_eq!(proxy.metric("seedgate_dial_duration_seconds_count").await, 1);
    });
}

#[test]
fn what_waiting_clients_send_ahead_counts_against_the_memory_budget() {
    net::isolated(async {
        let route = Route::new("slow", &[blackhole().await]);
        let flags = "--handshake-timeout=1h --connect-timeout=1h --max-buffer-memory=16Mi";
        let proxy = Proxy::start(&[&route], flags).await;
        let mut flood = hostile::stalled(proxy.sni_address(), &hello(&route.host()), 500, true);
        wait::until("most are reset", async || flood.active() < 250).await;
        assert!(proxy.metric(r#"seedgate_connection_ends_total{reason="stalled"}"#).await > 0);
    });
}

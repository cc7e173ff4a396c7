//! Neither pending connections nor one tenant crowd out the others.

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use seedgate_harness::net::reserve_descriptors;
use seedgate_harness::proxy::get;
use seedgate_harness::traffic::{Client, Peer, Refused, WAYS, Way};
use tokio::io::AsyncWriteExt;

use crate::{Fixture, assert_alive};

const FULL: [Refused; 4] =
    [Refused::Alert(80), Refused::Closed, Refused::Status(503), Refused::Status(503)];

async fn assert_full(fixture: &Fixture, reason: &str) {
    for (way, refusal) in WAYS.into_iter().zip(FULL) {
        assert_eq!(fixture.client.answer(way, &fixture.route).await, Err(refusal));
    }
    fixture.proxy.until_refused(reason, 4).await;
    assert_eq!(get(fixture.proxy.health, "/healthz").await.unwrap().0, 200);
}

#[tokio::test]
async fn a_routes_cap_counts_all_ways_together_and_spares_the_neighbour() {
    let fixture = Fixture::start("").await;
    fixture.proxy.set_routes(&[&fixture.route.with("maxConnections", 4), &fixture.neighbour]).await;
    let mut pairs = fixture.pairs().await;
    assert_full(&fixture, "route_full").await;
    fixture.assert_neighbour_is_served().await;

    pairs.pop();
    fixture.proxy.until_metric(r#"seedgate_connections_open{route="tenant"}"#, 3).await;
    fixture.pair(Way::Sni).await;
}

#[tokio::test]
async fn the_global_cap_refuses_newcomers_and_keeps_the_rest() {
    let fixture = Fixture::start("--max-connections=4").await;
    let mut pairs = fixture.pairs().await;
    assert_full(&fixture, "proxy_full").await;
    for (client, server) in &mut pairs {
        assert_alive(client, server).await;
    }
    pairs.clear();
    fixture.proxy.until_metric("seedgate_admitted_connections", 0).await;
    fixture.pair(Way::Sni).await;
}

#[tokio::test]
async fn one_route_leaves_a_tenth_for_the_others() {
    let _descriptors = reserve_descriptors(1000).await;
    let fixture = Fixture::start("--max-connections=1000").await;
    let mut pairs = Vec::new();
    for _ in 0..900 {
        pairs.push(fixture.pair(Way::Http2).await);
    }
    assert_full(&fixture, "route_full").await;
    fixture.assert_neighbour_is_served().await;
}

#[tokio::test]
async fn the_oldest_pending_connection_is_evicted() {
    let fixture = Fixture::start("--max-pending=3 --handshake-timeout=1h").await;
    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    let mut pending = Vec::new();
    for _ in 0..3 {
        pending.push(Peer::tcp(fixture.client.dial(fixture.proxy.sni).await.unwrap()));
    }
    fixture.proxy.until_metric("seedgate_pending_connections", 3).await;
    assert!(fixture.client.answer(Way::Sni, &fixture.neighbour).await.is_ok());
    pending[0].rx.expect_reset().await;
    fixture.proxy.until_refused("evicted", 1).await;
    assert_alive(&mut client, &mut server).await;
}

#[tokio::test]
async fn five_thousand_slow_handshakes_cost_a_neighbour_nothing() {
    let _descriptors = reserve_descriptors(5500).await;
    // With room for all of them, and with room for a fifth.
    for wrapper in ["", "prlimit --nofile=1100"] {
        let fixture = Fixture::wrapped(wrapper, "--handshake-timeout=1h --access-log=off").await;
        let _tunnel = fixture.pair(Way::Http2).await;
        let mut pending = Vec::new();
        for number in 1..=5000 {
            let mut client = fixture.client.dial(fixture.proxy.sni).await.unwrap();
            client.write_all(&[22, 3, 1, 6, 0, 1]).await.unwrap();
            pending.push(client);
            if number % 500 == 0 {
                for client in pending.iter_mut().step_by(7) {
                    _ = client.write_all(&[0]).await;
                }
                fixture.assert_neighbour_is_served().await;
            }
        }
        assert_eq!(fixture.proxy.metric("seedgate_accept_failures_total").await, 0);
        let evicted = fixture.proxy.metric(r#"seedgate_refusals_total{reason="evicted"}"#).await;
        assert_eq!(evicted > 0, !wrapper.is_empty());
    }
}

#[tokio::test]
async fn the_soft_descriptor_limit_is_raised_and_the_cap_follows_the_hard_one() {
    let fixture = Fixture::wrapped("prlimit --nofile=100:300", "").await;
    let cap = fixture.proxy.metric("seedgate_max_connections").await;
    assert!((100..150).contains(&cap), "{cap}");
    // Only routes and sources that hold few can take the last slots.
    let routes: Vec<_> =
        (0..cap.div_ceil(8)).map(|number| fixture.neighbour.alias(&format!("n{number}"))).collect();
    fixture.proxy.set_routes(&routes.iter().chain([&fixture.route]).collect::<Vec<_>>()).await;
    let cap = fixture.proxy.metric("seedgate_max_connections").await as usize;
    let mut peers = Vec::new();
    for number in 0..cap {
        let client = Client::of(&fixture.proxy).from(&format!("127.0.1.{number}"));
        peers.push(client.reach(Way::Sni, &routes[number % routes.len()]).await.unwrap());
    }
    assert_full(&fixture, "proxy_full").await;
    peers[0].0.echoes(1 << 20).await.unwrap();
    assert_eq!(fixture.proxy.metric("seedgate_accept_failures_total").await, 0);
}

#[tokio::test]
async fn with_no_descriptor_at_all_the_proxy_waits_without_spinning() {
    let fixture = Fixture::wrapped("prlimit --nofile=300", "").await;
    let limit = |current| {
        let limits = Rlimit { current: Some(current), maximum: Some(300) };
        prlimit(Pid::from_raw(fixture.proxy.process.id() as i32), Resource::Nofile, limits)
            .unwrap();
    };
    limit(3);
    let (mut waiting, _) = fixture.client.open(Way::Port, &fixture.neighbour).await.unwrap();
    fixture.proxy.usage().until_idle().await;

    limit(300);
    assert_eq!(waiting.rx.exact(9).await.unwrap(), b"neighbour");
    assert!(fixture.proxy.metric("seedgate_accept_failures_total").await > 0);
}

#[tokio::test]
async fn idle_connections_to_the_health_port_do_not_block_it() {
    let _descriptors = reserve_descriptors(400).await;
    let fixture = Fixture::wrapped("prlimit --nofile=300", "").await;
    let mut idle = Vec::new();
    for _ in 0..400 {
        idle.push(fixture.client.dial(fixture.proxy.health).await.unwrap());
    }
    assert_eq!(get(fixture.proxy.health, "/healthz").await.unwrap().0, 200);
    fixture.assert_neighbour_is_served().await;
}

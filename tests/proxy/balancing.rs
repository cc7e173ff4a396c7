//! Routes with several backends, dead ones, and none.

use std::collections::BTreeSet;

use seedgate_harness::net::reserve_descriptors;
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Backend, Client, Echo, Refused, Route, WAYS, Way};
use seedgate_harness::{ports, wait};

#[tokio::test]
async fn one_dead_backend_of_two_costs_no_connection_and_is_used_again_on_its_return() {
    let a = Echo::start("a");
    let b = Echo::start("b");
    let route = Route::new("pair", &[a.address, b.address]);
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy);
    for way in WAYS {
        let mut answers = BTreeSet::new();
        wait::until("both have answered", async || {
            answers.insert(client.answer(way, &route).await.unwrap());
            answers.len() == 2
        })
        .await;
    }

    b.kill().await;
    for way in WAYS.into_iter().cycle().take(200) {
        assert_eq!(client.answer(way, &route).await.unwrap(), "a");
    }
    assert_eq!(proxy.metric("seedgate_backends_healthy").await, 1);
    let failures = proxy.metric("seedgate_dial_failures_total").await;
    assert!((1..20).contains(&failures), "the dead one is ejected, but had {failures} dials");

    let _b = Backend::at(route.backends[1]).echo("b");
    wait::until("b answers", async || client.answer(Way::Sni, &route).await.unwrap() == "b").await;
    assert_eq!(proxy.metric("seedgate_backends_healthy").await, 2);
}

#[tokio::test]
async fn without_a_living_backend_each_way_refuses_until_one_is_back() {
    let dead: Vec<_> = (0..5).map(|_| ports::free_address()).collect();
    let routes =
        [Route::new("none", &[]), Route::new("dead", &dead), Route::new("one", &dead[..1])];
    let proxy = Proxy::start(&routes.each_ref(), "").await;
    let client = Client::of(&proxy);
    let refusals =
        [Refused::Alert(80), Refused::Closed, Refused::Status(503), Refused::Status(503)];
    for route in &routes {
        for (way, refusal) in WAYS.into_iter().zip(refusals) {
            assert_eq!(client.answer(way, route).await, Err(refusal));
        }
    }
    proxy.until_refused("no_backend", 4).await;
    proxy.until_refused("dial_failed", 8).await;
    assert_eq!(proxy.metric(r#"seedgate_dial_failures_total{route="dead"}"#).await, 4 * 3);

    let _back = Backend::at(dead[0]).echo("back");
    assert_eq!(client.answer(Way::Sni, &routes[2]).await.unwrap(), "back");
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn five_thousand_connections_to_one_route_work() {
    let _descriptors = reserve_descriptors(9000).await;
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    let proxy = Proxy::start(&[&route], "--access-log=off").await;
    let client = Client::of(&proxy);
    let mut peers = Vec::new();
    for _ in 0..50 {
        let batch = WAYS.into_iter().cycle().take(100).map(|way| client.reach(way, &route));
        peers.extend(futures::future::try_join_all(batch).await.unwrap());
    }
    assert_eq!(proxy.metric("seedgate_connections_open").await, 5000);
    for (peer, _) in &mut peers {
        peer.echoes(10).await.unwrap();
    }
}

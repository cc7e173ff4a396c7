//! Whether memory falls back after a storm of connections.

use std::time::Duration;

use futures::future::try_join_all;
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Client, Echo, Route, WAYS};

use crate::mib;

pub(crate) async fn run() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy);
    try_join_all(WAYS.map(|way| client.answer(way, &route))).await.unwrap();
    println!(
        "\n| Storm of 8,000 connections | Before: MiB | At its height | 15 s later |\n|---|--:|--:|--:|"
    );

    let mut survivors = Vec::new();
    for storm in 1..=3 {
        let before = proxy.usage().resident();
        let mut peers = Vec::new();
        for _ in 0..16 {
            let batch = WAYS.into_iter().cycle().take(500).map(async |way| {
                let (mut peer, _) = client.reach(way, &route).await.unwrap();
                peer.echoes(20_000).await.map(|()| peer)
            });
            peers.extend(try_join_all(batch).await.unwrap());
        }
        let peak = proxy.usage().resident();
        // One in a hundred stays, and pins whatever memory lies around its own.
        survivors.extend(peers.into_iter().step_by(101));
        proxy.until_metric("seedgate_connections_open", survivors.len() as u64).await;
        tokio::time::sleep(Duration::from_secs(15)).await;
        println!(
            "| Storm {storm} | {} | {} | {} |",
            mib(before),
            mib(peak),
            mib(proxy.usage().resident())
        );
    }
}

//! Signals.

use futures::future::join_all;
use rustix::process::Signal;
use seedgate_harness::proxy::get;
use seedgate_harness::traffic::{Refused, Way};
use seedgate_harness::wait;
use tokio::time::Instant;

use crate::{Fixture, MIB, assert_alive};

async fn until_closed(fixture: &Fixture) {
    wait::until("the listeners close", async || {
        fixture.client.dial(fixture.proxy.sni).await.is_err()
    })
    .await;
}

#[tokio::test]
async fn sigterm_makes_it_unready_but_accepting_and_a_second_signal_resets_all() {
    let mut fixture = Fixture::start("--term-delay=1h").await;
    fixture.proxy.process.signal(Signal::TERM);
    let unready =
        async || get(fixture.proxy.health, "/readyz").await == Some((503, "draining\n".into()));
    wait::until("it is unready", unready).await;
    for path in ["/livez", "/readyz?exclude=shutdown"] {
        assert_eq!(get(fixture.proxy.metrics, path).await.unwrap().0, 200);
    }
    let mut pairs = fixture.pairs().await;

    fixture.proxy.process.signal(Signal::TERM);
    assert!(fixture.proxy.process.exit().await.success());
    for (client, server) in &mut pairs {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
    assert!(fixture.proxy.access_log(4).await.iter().all(|line| line["reason"] == "drained"));
}

#[tokio::test]
async fn transfers_finish_during_the_drain_and_then_it_exits() {
    let mut fixture = Fixture::start("--term-delay=1h --drain-timeout=100h").await;
    let mut pairs = fixture.pairs().await;
    // Ctrl-C skips the delay.
    fixture.proxy.process.signal(Signal::INT);
    until_closed(&fixture).await;
    let goaway = async || {
        fixture.client.open(Way::Http2, &fixture.neighbour).await.err() == Some(Refused::Closed)
    };
    wait::until("GOAWAY stops new tunnels", goaway).await;

    join_all(pairs.iter_mut().map(async |(client, server)| {
        assert_alive(client, server).await;
        client.tx.finish().unwrap();
        let reply =
            async { server.tx.send_pattern(1, 4 * MIB).await.and_then(|()| server.tx.finish()) };
        tokio::try_join!(reply, client.rx.expect_pattern(1, 4 * MIB)).unwrap();
        client.rx.expect_end().await;
    }))
    .await;
    assert!(fixture.proxy.process.exit().await.success());
}

#[tokio::test]
async fn the_drain_resets_the_oldest_connection_long_before_the_newest() {
    // One connection is due every 0.6 s.
    let fixture = Fixture::start("--term-delay=0s --drain-timeout=120s").await;
    let (mut oldest, mut oldest_server) = fixture.pair(Way::Sni).await;
    let mut others = Vec::new();
    for _ in 1..200 {
        others.push(fixture.pair(Way::Http2).await);
    }
    fixture.proxy.process.signal(Signal::TERM);
    tokio::join!(oldest.rx.expect_reset(), oldest_server.rx.expect_reset());
    let (newest, newest_server) = others.last_mut().unwrap();
    assert_alive(newest, newest_server).await;
}

#[tokio::test]
async fn during_the_grace_period_the_listeners_are_closed_and_sessions_go_on() {
    // Without the grace period, these would end the process in the moment that its listeners close.
    let mut fixture = Fixture::start("--term-delay=0s --drain-timeout=0s --drain-grace=1h").await;
    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    fixture.proxy.process.signal(Signal::TERM);
    until_closed(&fixture).await;
    let sent = server.tx.fill(1).await;
    client.rx.expect_pattern(1, sent).await.unwrap();
    assert_alive(&mut client, &mut server).await;

    client.reset();
    assert!(fixture.proxy.process.exit().await.success());
}

#[tokio::test]
async fn by_the_drain_timeout_every_connection_is_reset_and_it_exits() {
    let mut fixture = Fixture::start("--term-delay=0s --drain-timeout=1s").await;
    let mut pairs = fixture.pairs().await;
    fixture.proxy.process.signal(Signal::TERM);
    for (client, server) in &mut pairs {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
    assert!(fixture.proxy.process.exit().await.success());
}

#[tokio::test]
async fn without_connections_it_exits_after_the_delay() {
    let mut fixture = Fixture::start("--term-delay=500ms --drain-timeout=1h").await;
    let idle_agent = fixture.client.answer(Way::Http2, &fixture.neighbour).await;
    assert!(idle_agent.is_ok());
    let signalled = Instant::now();
    fixture.proxy.process.signal(Signal::TERM);
    assert!(fixture.proxy.process.exit().await.success());
    // A slow machine can only make this longer.
    assert!(signalled.elapsed().as_millis() >= 500);
}

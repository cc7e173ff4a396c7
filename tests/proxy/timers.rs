//! Silence ends a connection only where a timer says so.

use std::time::Duration;

use futures::future::join_all;
use seedgate_harness::traffic::{Pattern, WAYS, Way};
use seedgate_harness::wait;
use tokio::time::sleep;

use crate::{Fixture, assert_alive};

const SHORT_IDLE: &str = "--sni-listener-idle-timeout=3s --port-idle-timeout=3s \
    --tunneling-stream-idle-timeout=3s --tunneling-connection-idle-timeout=3s";
const SHORT_KEEPALIVE: &str = "--downstream-tcp-keepalive-time=1s --upstream-tcp-keepalive-time=1s \
    --downstream-tcp-keepalive-interval=1s --upstream-tcp-keepalive-interval=1s \
    --downstream-tcp-keepalive-probes=1 --upstream-tcp-keepalive-probes=1";

#[tokio::test]
async fn an_idle_connection_is_reset_on_every_way_in() {
    let fixture = Fixture::start(SHORT_IDLE).await;
    let mut pairs = Vec::new();
    for way in WAYS {
        pairs.push(fixture.pair(way).await);
    }
    for (client, server) in &mut pairs {
        tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
    }
    fixture.proxy.until_ended("idle_timeout", 4).await;
    let agent = &fixture.client.http2().await.unwrap().task;
    wait::until("the HTTP/2 connection is closed", async || agent.is_finished()).await;
}

#[tokio::test]
async fn traffic_one_way_keeps_a_connection_alive() {
    let fixture = Fixture::start(SHORT_IDLE).await;
    let mut pairs = Vec::new();
    for way in WAYS {
        let (client, server) = fixture.pair(way).await;
        pairs.extend([fixture.pair(way).await, (server, client)]);
    }
    for _ in 0..25 {
        for (from, to) in &mut pairs {
            from.tx.send(b"log line").await.unwrap();
            to.rx.exact(8).await.unwrap();
        }
        sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(fixture.proxy.metric("seedgate_connection_ends_total").await, 0);
}

#[tokio::test]
async fn a_backends_keepalive_starts_by_its_time_however_far_apart_the_probes_are() {
    let flags = "--upstream-tcp-keepalive-time=1s --upstream-tcp-keepalive-interval=1h \
        --downstream-tcp-keepalive-interval=1h";
    let fixture = Fixture::start(flags).await;
    let mut pairs = Vec::new();
    for way in WAYS {
        pairs.push(fixture.pair(way).await);
    }
    // The peer's port, an established socket, empty queues and the keepalive timer.
    let probing = format!(":{:04X} 01 00000000:00000000 02:", fixture.backend.address.port());
    wait::until("the kernel probes each backend", async || {
        std::fs::read_to_string("/proc/net/tcp").unwrap().matches(&probing).count() >= WAYS.len()
    })
    .await;
}

#[tokio::test]
async fn silent_and_paused_peers_outlive_every_short_timer() {
    let flags = format!(
        "{SHORT_KEEPALIVE} --handshake-timeout=2s --half-close-timeout=1s --revoke-after=0s --port-idle-timeout=off"
    );
    let fixture = Fixture::start(&flags).await;
    let (mut silent, mut paused) = (Vec::new(), Vec::new());
    for way in WAYS {
        silent.push(fixture.pair(way).await);
        paused.push(fixture.pair(way).await);
    }
    let fills = paused
        .iter_mut()
        .map(async |(client, server)| tokio::join!(client.tx.fill(1), server.tx.fill(2)));
    let sizes = join_all(fills).await;
    sleep(Duration::from_secs(6)).await;

    for ((client, server), (up, down)) in paused.iter_mut().zip(sizes) {
        tokio::try_join!(server.rx.expect_pattern(1, up), client.rx.expect_pattern(2, down))
            .unwrap();
    }
    for (client, server) in silent.iter_mut().chain(&mut paused) {
        assert_alive(client, server).await;
    }
}

#[tokio::test]
async fn after_a_half_close_a_slow_reply_completes_and_a_silent_pair_is_reaped() {
    let fixture = Fixture::start("--half-close-timeout=3s").await;
    let (mut slow, mut unread, mut silent) = (Vec::new(), Vec::new(), Vec::new());
    for way in WAYS {
        for pairs in [&mut slow, &mut unread, &mut silent] {
            let (mut client, mut server) = fixture.pair(way).await;
            client.tx.finish().unwrap();
            server.rx.expect_end().await;
            pairs.push((client, server));
        }
    }
    let trickle = async {
        let mut pattern = Pattern::new(1);
        for _ in 0..25 {
            let piece = pattern.take(10);
            join_all(slow.iter_mut().map(|(_, server)| server.tx.send(piece))).await;
            sleep(Duration::from_millis(200)).await;
        }
    };
    let ((), sizes) =
        tokio::join!(trickle, join_all(unread.iter_mut().map(|(_, server)| server.tx.fill(1))));

    fixture.proxy.until_ended("half_close_timeout", 4).await;
    let replies = slow.iter_mut().zip([250; 4]).chain(unread.iter_mut().zip(sizes));
    join_all(replies.map(async |((client, server), size)| {
        server.tx.finish().unwrap();
        client.rx.expect_pattern(1, size).await.unwrap();
        client.rx.expect_end().await;
    }))
    .await;
    for (client, _) in &mut silent {
        client.rx.expect_reset().await;
    }
}

#[tokio::test]
async fn each_idle_flag_is_for_its_own_way_in() {
    let fixture = Fixture::start("--port-idle-timeout=300ms -sni-listener-idle-timeout=0s").await;
    let ((mut sni, mut server), (mut port, _server)) =
        (fixture.pair(Way::Sni).await, fixture.pair(Way::Port).await);
    port.rx.expect_reset().await;
    assert_alive(&mut sni, &mut server).await;
}

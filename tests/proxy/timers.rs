//! Silence ends a connection only where a timer says so.

use futures::future::join_all;
use seedgate_harness::traffic::{Client, Pattern, WAYS, Way};
use seedgate_harness::wait;

use crate::{Fixture, assert_alive};

const SHORT_KEEPALIVE: &str = "--downstream-tcp-keepalive-time=1s --upstream-tcp-keepalive-time=1s \
    --downstream-tcp-keepalive-interval=1s --upstream-tcp-keepalive-interval=1s \
    --downstream-tcp-keepalive-probes=1 --upstream-tcp-keepalive-probes=1";

#[tokio::test]
async fn each_idle_flag_ends_the_connections_of_its_own_ways_in_and_no_others() {
    let check = async |flag: &str, affected: &[Way]| {
        let fixture = Fixture::start(&format!("{flag}=1s")).await;
        // These are older, so the flag would end them first if it applied to them.
        let mut others = Vec::new();
        for way in WAYS.into_iter().filter(|way| !affected.contains(way)) {
            others.push(fixture.pair(way).await);
        }
        let mut idle = Vec::new();
        for &way in affected {
            idle.push(fixture.pair(way).await);
        }

        for (client, server) in &mut idle {
            tokio::join!(client.rx.expect_reset(), server.rx.expect_reset());
        }
        fixture.proxy.until_ended("idle_timeout", affected.len() as u64).await;
        for (client, server) in &mut others {
            assert_alive(client, server).await;
        }
    };
    tokio::join!(
        check("--sni-listener-idle-timeout", &[Way::Sni]),
        check("--port-idle-timeout", &[Way::Port]),
        check("--tunneling-stream-idle-timeout", &[Way::Connect, Way::Http2]),
    );
}

#[tokio::test]
async fn an_idle_timeout_of_zero_is_off() {
    let fixture = Fixture::start("--port-idle-timeout=300ms -sni-listener-idle-timeout=0s").await;
    let (mut sni, mut server) = fixture.pair(Way::Sni).await;
    let (mut port, _server) = fixture.pair(Way::Port).await;
    port.rx.expect_reset().await;
    assert_alive(&mut sni, &mut server).await;
}

#[tokio::test]
async fn a_backends_keepalive_starts_by_its_time_however_far_apart_the_probes_are() {
    let flags = "--upstream-tcp-keepalive-time=1s --upstream-tcp-keepalive-interval=1h \
        --downstream-tcp-keepalive-interval=1h";
    let fixture = Fixture::start(flags).await;
    let _pairs = fixture.pairs().await;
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
        "{SHORT_KEEPALIVE} --handshake-timeout=2s --half-close-timeout=1s --revoke-after=0s \
         --port-idle-timeout=off --tunneling-connection-idle-timeout=5s"
    );
    let fixture = Fixture::start(&flags).await;
    let mut silent = fixture.pairs().await;
    let mut paused = fixture.pairs().await;
    let fills = paused
        .iter_mut()
        .map(async |(client, server)| tokio::join!(client.tx.fill(1), server.tx.fill(2)));
    let sizes = join_all(fills).await;
    // This timer is the longest. By its end, the kernel's probes of a closed window are further
    // apart than the keepalive deadline.
    until_an_idle_http2_connection_is_closed(&fixture).await;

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
    let fixture = Fixture::start("--half-close-timeout=3s --first-byte-timeout=1h").await;
    let mut slow = Vec::new();
    let mut unread = Vec::new();
    let mut silent = Vec::new();
    for way in WAYS {
        for pairs in [&mut slow, &mut unread, &mut silent] {
            let (mut client, mut server) = fixture.pair(way).await;
            client.tx.finish().unwrap();
            server.rx.expect_end().await;
            pairs.push((client, server));
        }
    }
    let mut pattern = Pattern::new(1);
    // The silent pairs are the newest, so their end shows that the others have outlived the timeout.
    let timed_out = r#"seedgate_connection_ends_total{reason="half_close_timeout"}"#;
    let reply_slowly = wait::until("the silent pairs have timed out", async || {
        let piece = pattern.take(10);
        for (_, server) in &mut slow {
            server.tx.send(piece).await.unwrap();
        }
        fixture.proxy.metric(timed_out).await == 4
    });
    let fills = join_all(unread.iter_mut().map(|(_, server)| server.tx.fill(1)));
    let ((), sizes) = tokio::join!(reply_slowly, fills);

    let replies = slow.iter_mut().zip([pattern.position; 4]).chain(unread.iter_mut().zip(sizes));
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

/// Opens an HTTP/2 connection that has carried a tunnel, and waits until the proxy closes it.
async fn until_an_idle_http2_connection_is_closed(fixture: &Fixture) {
    let client = Client::of(&fixture.proxy);
    client.answer(Way::Http2, &fixture.neighbour).await.unwrap();
    let connection = &client.http2().await.unwrap().task;
    wait::until("the HTTP/2 connection is closed", async || connection.is_finished()).await;
}

//! What holds for the bytes of a connection: on every way in, spliced and copied.

use futures::future::join_all;
use seedgate_harness::traffic::{Pattern, Peer, WAYS, Way};

use crate::{Fixture, MIB, assert_alive};

/// Runs `check` side by side on a proxy of its own for each way in, with and without splicing.
async fn on_each_way(check: impl AsyncFn(Fixture, Way)) {
    let mut checks = Vec::new();
    for flags in ["--splice=true", "--splice=false"] {
        for way in WAYS {
            checks.push(check(Fixture::start(flags).await, way));
        }
    }
    join_all(checks).await;
}

/// Like [`on_each_way`], once with the client as the first peer and once with the backend.
async fn each_way_round(check: impl AsyncFn(Peer, Peer)) {
    on_each_way(async |fixture, way| {
        let (client, server) = fixture.pair(way).await;
        let (other_client, other_server) = fixture.pair(way).await;
        tokio::join!(check(client, server), check(other_server, other_client));
        fixture.proxy.until_metric("seedgate_admitted_connections", 0).await;
    })
    .await;
}

#[tokio::test]
async fn every_byte_arrives_in_order_both_ways_at_once() {
    each_way_round(async |mut a, mut b| {
        let size = 6 * MIB + 1;
        tokio::try_join!(
            a.tx.send_pattern(1, size),
            b.tx.send_pattern(2, size),
            a.rx.expect_pattern(2, size),
            b.rx.expect_pattern(1, size)
        )
        .unwrap();
        a.tx.finish().unwrap();
        b.tx.finish().unwrap();
        tokio::join!(a.rx.expect_end(), b.rx.expect_end());
    })
    .await;
}

#[tokio::test]
async fn messages_of_every_size_arrive_without_waiting_for_more() {
    each_way_round(async |mut a, mut b| {
        let mut sizes = fastrand::Rng::with_seed(1);
        let edges = [1, 16_384, 32_767, 32_768, 1, 65_535, 65_536, 65_537, 1, 1, 1, 1];
        for size in edges.into_iter().chain((0..40).map(|_| 1 << sizes.usize(..19))) {
            tokio::try_join!(
                a.tx.send_pattern(size as u64, size),
                b.rx.expect_pattern(size as u64, size)
            )
            .unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn after_a_half_close_the_other_direction_goes_on() {
    each_way_round(async |mut a, mut b| {
        a.tx.send(b"question").await.unwrap();
        a.tx.finish().unwrap();
        assert_eq!(b.rx.exact(8).await.unwrap(), b"question");
        b.rx.expect_end().await;
        tokio::try_join!(b.tx.send_pattern(3, 2 * MIB), a.rx.expect_pattern(3, 2 * MIB)).unwrap();
        b.tx.finish().unwrap();
        a.rx.expect_end().await;
    })
    .await;
}

#[tokio::test]
async fn a_reset_arrives_as_a_reset_after_the_bytes_before_it() {
    each_way_round(async |mut a, mut b| {
        a.tx.send_pattern(4, 3000).await.unwrap();
        // The sender's own reset would drop what its HTTP/2 library has not written yet.
        b.rx.expect_pattern(4, 1).await.unwrap();
        a.reset();
        assert_eq!(b.rx.exact(2999).await.unwrap(), Pattern::new(4).take(3000)[1..]);
        b.rx.expect_reset().await;
    })
    .await;
}

#[tokio::test]
async fn a_reset_during_bulk_both_ways_is_never_a_clean_end() {
    each_way_round(async |mut a, mut b| {
        let resetter = async {
            tokio::select! {
                _ = a.tx.send_pattern(5, usize::MAX) => unreachable!(),
                read = a.rx.expect_pattern(6, MIB) => read.unwrap(),
            }
            a.reset();
        };
        // Whichever of its calls comes first learns of the reset; the read may then see an end.
        let reader = async { b.rx.read_to_end(5).await.1.is_err() };
        let ((), read_failed, sent) =
            tokio::join!(resetter, reader, b.tx.send_pattern(6, usize::MAX));
        assert!(read_failed || sent.unwrap_err().kind() == std::io::ErrorKind::ConnectionReset);
    })
    .await;
}

#[tokio::test]
async fn a_reader_that_pauses_holds_the_sender_back_and_then_gets_the_tail() {
    each_way_round(async |mut a, mut b| {
        b.tx.finish().unwrap();
        a.rx.expect_end().await;
        let sent = a.tx.fill(7).await;
        a.tx.finish().unwrap();
        drop(a);
        let (received, end) = b.rx.read_to_end(7).await;
        assert_eq!((received, end.is_ok()), (sent, true));
    })
    .await;
}

#[tokio::test]
async fn what_the_proxy_has_read_before_a_reset_reaches_a_slow_reader() {
    on_each_way(async |fixture, way| {
        let (mut client, mut server) = fixture.pair(way).await;
        server.tx.fill(8).await;
        let taken = fixture.proxy.metric(r#"seedgate_bytes_total{direction="down"}"#).await;
        server.reset();
        // The proxy has seen the reset before the client starts to read.
        fixture.proxy.usage().until_idle().await;
        let (received, end) = client.rx.read_to_end(8).await;
        assert!(received as u64 >= taken, "{way:?}: {received} of {taken}");
        assert!(end.is_err(), "{way:?}");
    })
    .await;
}

#[tokio::test]
async fn a_reset_gets_past_a_reader_that_has_stopped() {
    let fixture = Fixture::start("").await;
    let resets = fixture.pairs().await.into_iter().map(async |(client, mut server)| {
        server.tx.fill(9).await;
        server.reset();
        client
    });
    let stopped = join_all(resets).await;
    fixture.proxy.until_ended("backend_reset", 4).await;
    for mut client in stopped {
        assert!(client.rx.read_to_end(9).await.1.is_err());
    }
}

#[tokio::test]
async fn a_reset_after_a_half_close_ends_the_connection_unprompted() {
    let fixture = Fixture::start("").await;
    for way in WAYS {
        let (mut client, mut server) = fixture.pair(way).await;
        client.tx.finish().unwrap();
        server.rx.expect_end().await;
        client.reset();
        fixture.proxy.until_metric("seedgate_admitted_connections", 0).await;
    }
    fixture.proxy.until_ended("client_reset", 4).await;
}

#[tokio::test]
async fn a_backends_reset_is_connect_error_on_http2() {
    let fixture = Fixture::start("").await;
    let (mut client, mut server) = fixture.pair(Way::Http2).await;
    assert_alive(&mut client, &mut server).await;
    server.reset();
    assert!(client.rx.expect_reset().await.to_string().contains("CONNECT_ERROR"));
}

//! The memory budget: the heaviest holder loses, and paused readers beside it lose nothing.

use futures::future::join_all;
use seedgate_harness::hostile::frames::{self, frame, kind};
use seedgate_harness::hostile::{self, Flood, Sink};
use seedgate_harness::traffic::{Backend, Route, WAYS, Way, hello};
use seedgate_harness::wait;

use crate::{Fixture, Paused, take_turn};

const BUDGET: u64 = 48 << 20;
const CEILING: u64 = BUDGET + BUDGET / 8;
const FLAGS: &str = "--max-buffer-memory=48Mi --access-log=off";

const HELD: &str = "seedgate_buffer_memory_bytes";
const RESETS: &str = r#"seedgate_buffer_memory_actions_total{action="reset"}"#;
const SLOWED: &str = r#"seedgate_buffer_memory_actions_total{action="slowed"}"#;

/// Runs `flood` on a route to `sink` until the budget has had to reset something.
async fn overdraw(sink: Sink, flood: impl FnOnce(&Fixture, &Route) -> Flood) {
    let _turn = take_turn().await;
    let backend = Backend::start();
    let heavy = Route::new("a", &[sink.address]);
    let light = Route::new("b", &[backend.address]);
    let mut fixture = Fixture::start(&[&heavy, &light], FLAGS).await;
    let mut pairs = Vec::new();
    for way in WAYS {
        let (client, server) = fixture.client.pair(way, &light, &backend).await;
        pairs.push((client, server));
        let (client, server) = fixture.client.pair(way, &light, &backend).await;
        pairs.push((server, client));
    }
    let paused = Paused::fill(pairs).await;

    let flood = flood(&fixture, &heavy);
    wait::until("something is reset", async || fixture.proxy.metric(RESETS).await > 0).await;
    fixture.assert_neighbour_is_served().await;
    wait::until("the budget holds", async || fixture.proxy.metric(HELD).await <= CEILING).await;
    paused.assert_whole().await;
    drop((flood, sink));
    fixture.proxy.until_metric(HELD, 0).await;
}

#[tokio::test]
async fn stalled_uploads_over_http2_cost_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::uploads(fixture.proxy.tunneling_address(), &route.target(), 6, 100)
    };
    overdraw(Sink::not_reading(), flood).await;
}

#[tokio::test]
async fn uploads_to_a_backend_that_reads_slowly_cost_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::uploads(fixture.proxy.tunneling_address(), &route.target(), 6, 100)
    };
    overdraw(Sink::slow(), flood).await;
}

#[tokio::test]
async fn unread_downloads_over_http2_cost_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::unread_downloads(fixture.proxy.tunneling_address(), &route.target(), 200)
    };
    overdraw(Sink::sending(), flood).await;
}

#[tokio::test]
async fn the_state_of_malformed_streams_costs_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::malformed_streams(fixture.proxy.tunneling_address(), &route.target(), 40)
    };
    overdraw(Sink::not_reading(), flood).await;
}

#[tokio::test]
async fn header_blocks_that_never_end_cost_only_their_own_route() {
    // A field whose name claims 2 MiB, and five more frames of it.
    let first = frame(kind::HEADERS, 0, 3, &[0, 0x7f, 0xff, 0xff, 0x7f]);
    let rest = frame(kind::CONTINUATION, 0, 3, &[b'a'; 16_000]).repeat(5);
    let flood = |fixture: &Fixture, route: &Route| {
        let tunnel = frames::requests(&route.target(), &[], 0);
        let opening = [frames::opening(&[]), tunnel, first, rest].concat();
        hostile::stalled(fixture.proxy.tunneling_address(), &opening, 400, false)
    };
    overdraw(Sink::not_reading(), flood).await;
}

#[tokio::test]
async fn the_socket_queues_of_stalled_downloads_cost_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::stalled(fixture.proxy.sni_address(), &hello(&route.host()), 600, false)
    };
    overdraw(Sink::sending(), flood).await;
}

#[tokio::test]
async fn the_socket_queues_of_stalled_uploads_cost_only_their_own_route() {
    let flood = |fixture: &Fixture, route: &Route| {
        hostile::stalled(fixture.proxy.sni_address(), &hello(&route.host()), 600, true)
    };
    overdraw(Sink::not_reading(), flood).await;
}

#[tokio::test]
async fn on_one_http2_connection_the_route_that_fills_the_window_loses() {
    let _turn = take_turn().await;
    // With small buffers, the uploads wait in the proxy and not in the kernel.
    let sink = Backend::start();
    sink.shrink_buffers();
    let backend = Backend::start();
    backend.shrink_buffers();
    let heavy = Route::new("a", &[sink.address]);
    let light = Route::new("b", &[backend.address]);
    let fixture =
        Fixture::start(&[&heavy, &light], "--max-buffer-memory=4Gi --access-log=off").await;
    let mut pairs = Vec::new();
    for _ in 0..20 {
        pairs.push(fixture.client.pair(Way::Http2, &light, &backend).await);
    }
    let paused = Paused::fill(pairs).await;

    // The kernel may take half of a stream's window, so it takes up to 448 to congest the connection.
    let uploads = join_all((0..520).map(async |_| {
        let (mut peer, _) = fixture.client.open(Way::Http2, &heavy).await.unwrap();
        peer.tx.send_pattern(1, usize::MAX).await
    }));
    let stalled = r#"seedgate_connection_ends_total{route="a",reason="stalled"}"#;
    tokio::select! {
        _ = uploads => panic!("all were reset"),
        () = wait::until("some are reset", async || fixture.proxy.metric(stalled).await >= 50) => {}
    }
    paused.assert_whole().await;
}

#[tokio::test]
async fn twenty_paused_readers_are_slowed_and_never_reset() {
    let _turn = take_turn().await;
    let backend = Backend::start();
    let route = Route::new("b", &[backend.address]);
    let fixture = Fixture::start(&[&route], FLAGS).await;
    let mut pairs = Vec::new();
    for _ in 0..20 {
        let (client, server) = fixture.client.pair(Way::Sni, &route, &backend).await;
        pairs.push((server, client));
    }
    let paused = Paused::fill(pairs).await;
    let held = r#"seedgate_route_buffer_memory_bytes{route="b"}"#;
    wait::until("they are slowed", async || fixture.proxy.metric(SLOWED).await > 0).await;
    wait::until("their queues are charged", async || {
        fixture.proxy.metric(held).await >= BUDGET / 4
    })
    .await;
    assert!(fixture.proxy.metric(held).await <= CEILING);
    paused.assert_whole().await;
    assert_eq!(fixture.proxy.metric(RESETS).await, 0);
}

#[tokio::test]
async fn idle_connections_do_not_count_whatever_they_have_moved() {
    let _turn = take_turn().await;
    let fixture = Fixture::start(&[], "--max-buffer-memory=8Mi").await;
    let mut idle = Vec::new();
    for way in WAYS.into_iter().cycle().take(200) {
        let (mut peer, _) = fixture.client.reach(way, &fixture.neighbour).await.unwrap();
        peer.echoes(100_000).await.unwrap();
        idle.push(peer);
    }
    fixture.proxy.until_metric(HELD, 0).await;
    assert_eq!(fixture.proxy.metric("seedgate_admitted_connections").await, 204);
    assert_eq!(fixture.proxy.metric("seedgate_max_buffer_memory_bytes").await, 8 << 20);
}

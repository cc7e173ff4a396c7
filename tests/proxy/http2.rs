//! Many tunnels on one connection: no stream can hurt another.

use futures::future::join_all;
use seedgate_harness::hostile::frames::{END_HEADERS, HUGE_WINDOWS, connect, frame, kind, opening};
use seedgate_harness::net::reserve_descriptors;
use seedgate_harness::traffic::{Pattern, Peer, Refused, Sender, Way};

use crate::{Fixture, MIB, assert_alive};

/// A client that writes its own frames, and has sent these SETTINGS.
async fn raw_client(fixture: &Fixture, settings: &[u8]) -> Peer {
    let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.tunneling).await.unwrap());
    client.tx.send(&opening(settings)).await.unwrap();
    client
}

async fn tunnels(fixture: &Fixture, count: usize) -> Vec<(Peer, Peer)> {
    let mut pairs = Vec::new();
    for _ in 0..count {
        pairs.push(fixture.pair(Way::Http2).await);
    }
    pairs
}

#[tokio::test]
async fn stalled_uploads_and_downloads_delay_no_other_stream_and_lose_nothing() {
    let fixture = Fixture::start("").await;
    let before = fixture.proxy.usage().anonymous();
    let mut stalled = tunnels(&fixture, 24).await;
    let fills = stalled
        .iter_mut()
        .map(async |(client, server)| tokio::join!(client.tx.fill(1), server.tx.fill(2)));
    let sizes = join_all(fills).await;

    let (mut peer, _) = fixture.client.reach(Way::Http2, &fixture.neighbour).await.unwrap();
    peer.echoes(8 * MIB).await.unwrap();
    let grown = fixture.proxy.usage().anonymous().saturating_sub(before);
    assert!(grown < 16 << 10, "{grown} KiB for 24 windows of 128 KiB");
    for ((client, server), (up, down)) in stalled.iter_mut().zip(sizes) {
        tokio::try_join!(server.rx.expect_pattern(1, up), client.rx.expect_pattern(2, down))
            .unwrap();
    }
}

#[tokio::test]
async fn when_stalled_uploads_would_close_the_connections_window_some_have_to_go() {
    let _descriptors = reserve_descriptors(600).await;
    let fixture = Fixture::start("").await;
    fixture.backend.shrink_buffers();
    let mut stalled = tunnels(&fixture, 500).await;
    let (mut peer, _) = fixture.client.reach(Way::Http2, &fixture.neighbour).await.unwrap();
    tokio::select! {
        _ = join_all(stalled.iter_mut().map(|(client, _)| client.tx.send_pattern(1, usize::MAX))) => panic!("all were reset"),
        () = async {
            let stalled = r#"seedgate_connection_ends_total{reason="stalled"}"#;
            let evicted = async || fixture.proxy.metric(stalled).await > 0;
            seedgate_harness::wait::until("the surplus is reset", evicted).await;
            peer.echoes(MIB).await.unwrap();
        } => {}
    }
    assert!(fixture.proxy.metric("seedgate_connections_open").await > 200);
}

#[tokio::test]
async fn a_client_that_grants_huge_windows_and_reads_nothing_costs_little_memory() {
    let fixture = Fixture::start("").await;
    let before = fixture.proxy.usage().anonymous();
    let mut client = raw_client(&fixture, HUGE_WINDOWS).await;
    let head = connect(&fixture.route.target());
    let requests: Vec<u8> = (0..50)
        .flat_map(|number| frame(kind::HEADERS, END_HEADERS, 2 * number + 1, &head))
        .collect();
    client.tx.send(&requests).await.unwrap();

    let _servers = join_all((0..50).map(async |_| {
        let mut server = fixture.backend.accept().await;
        server.tx.fill(1).await;
        server
    }))
    .await;
    let grown = fixture.proxy.usage().anonymous().saturating_sub(before);
    assert!(grown < 4 << 10, "{grown} KiB");
}

#[tokio::test]
async fn thousands_of_tiny_frames_and_cancelled_streams_leave_a_long_stream_alone() {
    let fixture = Fixture::start("--access-log=off").await;
    let (mut long, mut long_server) = fixture.pair(Way::Http2).await;
    let (mut tiny, mut tiny_server) = fixture.pair(Way::Http2).await;

    let Sender::Http2(frames) = &mut tiny.tx else { unreachable!() };
    let mut pattern = Pattern::new(1);
    for _ in 0..80_000 {
        frames.send_data(pattern.take(1).into(), false).unwrap();
    }
    tiny_server.rx.expect_pattern(1, 80_000).await.unwrap();

    let mut requests = fixture.client.http2().await.unwrap().requests.clone();
    for _ in 0..6 {
        let request = || http::Request::connect(fixture.neighbour.target()).body(()).unwrap();
        let mut streams: Vec<_> =
            (0..500).map(|_| requests.send_request(request(), false).unwrap()).collect();
        tokio::task::yield_now().await;
        streams.iter_mut().for_each(|(_, send)| send.send_reset(h2::Reason::CANCEL));
        assert_alive(&mut long, &mut long_server).await;
    }
    fixture.proxy.until_metric("seedgate_admitted_connections", 2).await;
    assert_eq!(fixture.proxy.metric("seedgate_http2_errors_total").await, 0);
}

#[tokio::test]
async fn when_the_connection_breaks_its_backends_are_reset() {
    let fixture = Fixture::start("").await;
    let mut pairs = tunnels(&fixture, 3).await;
    fixture.client.http2().await.unwrap().task.abort();
    for (_, server) in &mut pairs {
        server.rx.expect_reset().await;
    }
    fixture.proxy.until_ended("client_reset", 3).await;
}

#[tokio::test]
async fn garbage_after_the_preface_closes_only_that_connection_and_is_counted() {
    let fixture = Fixture::start("").await;
    let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.tunneling).await.unwrap());
    client.tx.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nthis is no frame at all").await.unwrap();
    while client.rx.recv(999).await.unwrap().is_some() {}
    fixture.proxy.until_metric("seedgate_http2_errors_total", 1).await;
    fixture.assert_neighbour_is_served().await;
}

#[tokio::test]
async fn a_flood_of_malformed_streams_ends_its_connection() {
    let fixture = Fixture::start("--handshake-timeout=1h").await;
    let flood: Vec<u8> = (1..40_000)
        .flat_map(|number| frame(kind::HEADERS, END_HEADERS, 2 * number + 1, &[0x82]))
        .collect();
    // With a tunnel it has a budget of its own, and without one it shares the pending set's.
    let mut agent = raw_client(&fixture, &[]).await;
    agent
        .tx
        .send(&frame(kind::HEADERS, END_HEADERS, 1, &connect(&fixture.route.target())))
        .await
        .unwrap();
    let mut server = fixture.backend.accept().await;
    _ = tokio::join!(agent.tx.send(&flood), async {
        while let Ok(Some(_)) = agent.rx.recv(1 << 16).await {}
    });
    server.rx.expect_reset().await;
    fixture.proxy.until_metric("seedgate_http2_errors_total", 1).await;

    let mut client = raw_client(&fixture, &[]).await;
    _ = client.tx.send(&frame(kind::WINDOW_UPDATE, 0, 0, &[0, 0, 0, 1]).repeat(100_000)).await;
    fixture.proxy.until_refused("evicted", 1).await;
}

#[tokio::test]
async fn a_pending_connection_that_reads_nothing_does_not_outlive_the_handshake_deadline() {
    let mut fixture = Fixture::start("--handshake-timeout=1s --access-log=off").await;
    fixture.client.make_socket = Box::new(|_| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(1024).unwrap();
        socket
    });
    let mut client = raw_client(&fixture, &[]).await;
    client.tx.send(&frame(kind::PING, 0, 0, b"pingping").repeat(2000)).await.unwrap();
    fixture.proxy.until_refused("handshake_timeout", 1).await;
    fixture.proxy.until_metric("seedgate_pending_connections", 0).await;
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn more_than_a_thousand_idle_agents_keep_their_connections() {
    let _descriptors = reserve_descriptors(1200).await;
    let fixture = Fixture::start("--access-log=off").await;
    let mut agents = Vec::new();
    for _ in 0..1100 {
        let agent = seedgate_harness::traffic::Client::of(&fixture.proxy);
        agent.answer(Way::Http2, &fixture.neighbour).await.unwrap();
        agents.push(agent);
    }
    fixture.proxy.until_metric("seedgate_pending_connections", 1100).await;
    fixture.proxy.until_refused("evicted", 0).await;
}

#[tokio::test]
async fn cancelled_tunnels_that_still_flush_hold_no_room_in_the_send_queue() {
    let fixture = Fixture::start("").await;
    fixture.backend.shrink_buffers();
    let mut client = raw_client(&fixture, HUGE_WINDOWS).await;
    let head = connect(&fixture.route.target());
    let mut servers = Vec::new();
    for stream in (1..26).step_by(2) {
        let upload = frame(kind::DATA, 0, stream, &[0; 16_000]).repeat(4);
        client
            .tx
            .send(&[frame(kind::HEADERS, END_HEADERS, stream, &head), upload].concat())
            .await
            .unwrap();
        servers.push(fixture.backend.accept().await);
    }
    join_all(servers.iter_mut().map(|server| server.tx.fill(1))).await;
    let cancels: Vec<u8> = (3..26)
        .step_by(2)
        .flat_map(|stream| frame(kind::RST_STREAM, 0, stream, &[0, 0, 0, 8]))
        .collect();
    client.tx.send(&cancels).await.unwrap();

    // The backends keep taking a little, so the flushes go on until the survivor is done.
    let (survivor, cancelled) = servers.split_first_mut().unwrap();
    let read_slowly = join_all(cancelled.iter_mut().map(async |server| {
        while server.rx.exact(1000).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    }));
    tokio::select! {
        _ = read_slowly => panic!("the survivor had to wait for the flushes"),
        () = async { while client.rx.recv(MIB).await.unwrap().is_some() {} } => panic!("closed"),
        sent = survivor.tx.send_pattern(1, 16 * MIB) => sent.unwrap(),
    }
    assert_eq!(fixture.proxy.metric("seedgate_connection_ends_total").await, 0);
}

#[tokio::test]
async fn a_connect_with_a_content_length_is_refused_at_once_and_not_at_its_first_data() {
    let fixture = Fixture::start("").await;
    let request = http::Request::connect(fixture.route.target()).header("content-length", 0);
    let refused = fixture.client.request_http2(request.body(()).unwrap()).await.err();
    assert_eq!(refused, Some(Refused::Status(400)));
    fixture.proxy.until_refused("bad_request", 1).await;
    fixture.assert_neighbour_is_served().await;
}

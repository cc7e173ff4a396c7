//! Many tunnels on one connection: no stream can hurt another.

use futures::future::join_all;
use seedgate_harness::net::raise_descriptor_limit;
use seedgate_harness::traffic::{Pattern, Peer, Sender, Way};

use crate::{CROWD, MIB, Rig, assert_alive};

async fn tunnels(rig: &Rig, count: usize) -> Vec<(Peer, Peer)> {
    let mut pairs = Vec::new();
    for _ in 0..count {
        pairs.push(rig.pair(Way::Http2).await);
    }
    pairs
}

#[tokio::test]
async fn stalled_uploads_and_downloads_delay_no_other_stream_and_lose_nothing() {
    let rig = Rig::start("").await;
    let before = rig.proxy.usage().anonymous();
    let mut stalled = tunnels(&rig, 24).await;
    let fills = stalled
        .iter_mut()
        .map(async |(client, server)| tokio::join!(client.tx.fill(1), server.tx.fill(2)));
    let sizes = join_all(fills).await;

    let (mut peer, _) = rig.client.reach(Way::Http2, &rig.neighbour).await.unwrap();
    peer.echoes(8 * MIB).await.unwrap();
    let grown = rig.proxy.usage().anonymous() - before;
    assert!(grown < 16 << 10, "{grown} KiB for 24 windows of 128 KiB");
    for ((client, server), (up, down)) in stalled.iter_mut().zip(sizes) {
        tokio::try_join!(server.rx.expect(1, up), client.rx.expect(2, down)).unwrap();
    }
}

#[tokio::test]
async fn when_stalled_uploads_would_close_the_connections_window_some_have_to_go() {
    let _turn = CROWD.lock().await;
    raise_descriptor_limit(2000);
    let rig = Rig::start("").await;
    rig.backend.shrink_buffers();
    let mut stalled = tunnels(&rig, 300).await;
    let (mut peer, _) = rig.client.reach(Way::Http2, &rig.neighbour).await.unwrap();
    tokio::select! {
        _ = join_all(stalled.iter_mut().map(|(client, _)| client.tx.pour(1, usize::MAX))) => panic!("all were reset"),
        () = async {
            let stalled = r#"seedgate_connection_ends_total{reason="stalled"}"#;
            let evicted = async || rig.proxy.metric(stalled).await >= 300 - 224;
            seedgate_harness::wait::until("the surplus is reset", evicted).await;
            peer.echoes(MIB).await.unwrap();
        } => {}
    }
    assert!(rig.proxy.metric("seedgate_connections_open").await > 200);
}

#[tokio::test]
async fn a_client_that_grants_huge_windows_and_reads_nothing_costs_little_memory() {
    let rig = Rig::start("").await;
    let before = rig.proxy.usage().anonymous();
    let mut client = Peer::tcp(rig.client.dial(rig.proxy.tunneling).await.unwrap());
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload]
            .concat()
    };
    let target = rig.route.target();
    let head = [b"\x02\x07CONNECT\x01", &[target.len() as u8][..], target.as_bytes()].concat();
    let mut bytes = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    bytes.extend(
        [frame(4, 0, 0, &[0, 4, 0x7f, 0, 0, 0]), frame(8, 0, 0, &[0x7f, 0, 0, 0])].concat(),
    );
    bytes.extend((0..50).flat_map(|number| frame(1, 4, 2 * number + 1, &head)));
    client.tx.send(&bytes).await.unwrap();

    join_all((0..50).map(async |_| {
        let mut server = rig.backend.accept().await;
        server.tx.fill(1).await;
        server
    }))
    .await;
    let grown = rig.proxy.usage().anonymous() - before;
    assert!(grown < 4 << 10, "{grown} KiB");
}

#[tokio::test]
async fn thousands_of_tiny_frames_and_cancelled_streams_leave_a_long_stream_alone() {
    let rig = Rig::start("--access-log=off").await;
    let (mut long, mut long_server) = rig.pair(Way::Http2).await;
    let (mut tiny, mut tiny_server) = rig.pair(Way::Http2).await;

    let (Sender::Http2(frames), mut pattern) = (&mut tiny.tx, Pattern::new(1)) else {
        unreachable!()
    };
    for _ in 0..80_000 {
        frames.send_data(pattern.take(1).into(), false).unwrap();
    }
    tiny_server.rx.expect(1, 80_000).await.unwrap();

    let mut requests = rig.client.http2().await.unwrap().requests.clone();
    for _ in 0..6 {
        let request = || http::Request::connect(rig.neighbour.target()).body(()).unwrap();
        let mut streams: Vec<_> =
            (0..500).map(|_| requests.send_request(request(), false).unwrap()).collect();
        tokio::task::yield_now().await;
        streams.iter_mut().for_each(|(_, send)| send.send_reset(h2::Reason::CANCEL));
        assert_alive(&mut long, &mut long_server).await;
    }
    rig.proxy.until_metric("seedgate_admitted_connections", 2).await;
    assert_eq!(rig.proxy.metric("seedgate_http2_errors_total").await, 0);
}

#[tokio::test]
async fn when_the_connection_breaks_its_backends_are_reset() {
    let rig = Rig::start("").await;
    let mut pairs = tunnels(&rig, 3).await;
    rig.client.http2().await.unwrap().task.abort();
    for (_, server) in &mut pairs {
        server.rx.is_reset().await;
    }
    rig.proxy.until_ended("client_reset", 3).await;
}

#[tokio::test]
async fn garbage_after_the_preface_closes_only_that_connection_and_is_counted() {
    let rig = Rig::start("").await;
    let mut client = Peer::tcp(rig.client.dial(rig.proxy.tunneling).await.unwrap());
    client.tx.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nthis is no frame at all").await.unwrap();
    while client.rx.recv(999).await.unwrap().is_some() {}
    rig.proxy.until_metric("seedgate_http2_errors_total", 1).await;
    rig.assert_neighbour_is_served().await;
}

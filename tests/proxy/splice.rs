//! Which bytes go through pipes, and what a connection holds at rest.

use futures::future::join_all;
use seedgate_harness::traffic::{Peer, Way};
use seedgate_harness::wait;
use socket2::SockRef;
use tokio::net::TcpSocket;

use crate::{Fixture, MIB, assert_alive};

const RAW_WAYS: [Way; 3] = [Way::Sni, Way::Port, Way::Connect];
const SPLICED: &str = r#"seedgate_relayed_bytes_total{method="splice"}"#;

/// A download whose client doesn't read.
struct Stalled {
    client: Peer,
    _server: Peer,
    sent: usize,
}

/// Starts `count` downloads, and sends until nothing more is taken.
async fn stall(fixture: &Fixture, count: u64) -> Vec<Stalled> {
    let mut pairs = Vec::new();
    for _ in 0..count {
        pairs.push(fixture.pair(Way::Sni).await);
    }
    let fill = async |(client, mut server): (Peer, Peer)| {
        let sent = server.tx.fill(1).await;
        Stalled { client, _server: server, sent }
    };
    join_all(pairs.into_iter().map(fill)).await
}

/// Stalls downloads until they hold `pipes`. One whose last reads were small holds a copy instead.
async fn stall_in_pipes(fixture: &Fixture, pipes: u64) -> Vec<Stalled> {
    let mut stalled = Vec::new();
    wait::until(&format!("stalled downloads hold {pipes} pipes"), async || {
        let busy = fixture.proxy.metric(r#"seedgate_pipes{state="busy"}"#).await;
        stalled.extend(stall(fixture, pipes.saturating_sub(busy)).await);
        busy >= pipes
    })
    .await;
    stalled
}

#[tokio::test]
async fn bulk_is_spliced_and_small_messages_are_not() {
    let fixture = Fixture::start("").await;
    for way in RAW_WAYS {
        let (mut client, mut server) = fixture.pair(way).await;
        let before = fixture.proxy.metric(SPLICED).await;
        assert_alive(&mut client, &mut server).await;
        assert_eq!(fixture.proxy.metric(SPLICED).await, before);

        let size = 16 * MIB;
        tokio::try_join!(server.tx.send_pattern(1, size), client.rx.expect_pattern(1, size))
            .unwrap();
        tokio::try_join!(client.tx.send_pattern(2, size), server.rx.expect_pattern(2, size))
            .unwrap();
        let spliced = (fixture.proxy.metric(SPLICED).await - before) as usize;
        assert!(spliced > 2 * size / 10 * 9, "{way:?}: {spliced}");
    }
}

#[tokio::test]
async fn the_kernel_confirms_that_a_stalled_transfer_waits_in_a_pipe() {
    for (flags, in_a_pipe) in [("--splice=true", true), ("--splice=false", false)] {
        let fixture = Fixture::start(flags).await;
        let _stalled =
            if in_a_pipe { stall_in_pipes(&fixture, 1).await } else { stall(&fixture, 1).await };
        let descriptors =
            std::fs::read_dir(format!("/proc/{}/fd", fixture.proxy.process.id())).unwrap();
        let mut pipes = descriptors.map(|entry| entry.unwrap().path()).filter(|path| {
            std::fs::read_link(path).is_ok_and(|link| link.to_string_lossy().starts_with("pipe:"))
        });
        let holds_the_stream = |path| {
            let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::NONBLOCK;
            let pipe = rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap();
            rustix::io::ioctl_fionread(pipe).unwrap() > 0
        };
        assert_eq!(pipes.any(holds_the_stream), in_a_pipe);
        assert_eq!(fixture.proxy.metric(SPLICED).await > 0, in_a_pipe);
    }
}

#[tokio::test]
async fn an_idle_connection_holds_two_descriptors_and_no_pipe() {
    let fixture = Fixture::start("").await;
    let usage = fixture.proxy.usage();
    let pipes = usage.descriptors("pipe");
    let mut pairs = Vec::new();
    for way in RAW_WAYS.into_iter().cycle().take(30) {
        let (mut client, mut server) = fixture.pair(way).await;
        tokio::try_join!(server.tx.send_pattern(1, MIB), client.rx.expect_pattern(1, MIB)).unwrap();
        pairs.push((client, server));
    }
    assert!(fixture.proxy.metric(SPLICED).await > 0);
    let at_rest =
        async || usage.descriptors("pipe") == pipes && usage.connections() == 2 * pairs.len();
    wait::until("each holds two sockets and nothing else", at_rest).await;
}

#[tokio::test]
async fn with_the_pool_held_by_stalled_readers_others_copy() {
    // This descriptor limit allows nine pipes.
    let fixture = Fixture::wrapped("prlimit --nofile=512", "").await;
    let stalled = stall_in_pipes(&fixture, 9).await;

    let fallbacks = fixture.proxy.metric("seedgate_pipe_fallbacks_total").await;
    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    tokio::try_join!(server.tx.send_pattern(2, 8 * MIB), client.rx.expect_pattern(2, 8 * MIB))
        .unwrap();
    assert!(fixture.proxy.metric("seedgate_pipe_fallbacks_total").await > fallbacks);
    for mut download in stalled {
        download.client.rx.expect_pattern(1, download.sent).await.unwrap();
    }
}

#[tokio::test]
async fn bytes_left_in_a_pipe_reach_no_other_connection() {
    let fixture = Fixture::start("").await;
    for (download, ended) in stall_in_pipes(&fixture, 1).await.into_iter().zip(1..) {
        download.client.reset();
        fixture.proxy.until_ended("client_reset", ended).await;
    }

    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    tokio::try_join!(server.tx.send_pattern(2, 8 * MIB), client.rx.expect_pattern(2, 8 * MIB))
        .unwrap();
}

/// Small segments fill a pipe's slots long before its bytes, which loopback's large ones hide.
#[tokio::test]
async fn with_small_segments_a_paused_reader_costs_no_cpu_and_loses_nothing() {
    let mut fixture = Fixture::start("").await;
    fixture.client.make_socket = Box::new(|_| {
        let socket = TcpSocket::new_v4().unwrap();
        SockRef::from(&socket).set_tcp_mss(1400).unwrap();
        socket
    });
    let (mut client, mut server) = fixture.pair(Way::Sni).await;
    let (up, down) = tokio::join!(client.tx.fill(1), server.tx.fill(2));

    fixture.proxy.usage().until_idle().await;
    tokio::try_join!(server.rx.expect_pattern(1, up), client.rx.expect_pattern(2, down)).unwrap();
    assert!(fixture.proxy.metric(SPLICED).await > 0);
}

//! Hubs and agents that come and go, and the ways between them.

use std::net::{Ipv4Addr, SocketAddr};

use seedgate_harness::{ports, wait};
use seedgate_tunnel::{Agent, AgentSettings};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::fixture::*;

#[tokio::test]
async fn an_agent_meets_each_hub_behind_one_address_and_replaces_one_that_leaves() {
    let ca = Ca::new();
    let cluster = ca.cluster("a");
    let files = ca.hub_files(2, &[&cluster]);
    let host = |last| Ipv4Addr::new(127, 0, 0, last);
    let (first, second, third) = tokio::join!(
        start_hub(&files, host(2)),
        start_hub(&files, host(3)),
        start_hub(&files, host(4))
    );
    let balancer_address =
        balancer(vec![first.1, first.1, second.1, third.1], CancellationToken::new()).await;
    let agent =
        Agent::start(settings(balancer_address, &[echo(b'a').await]), cluster.files.clone())
            .unwrap();
    until_agents(&first.0, &cluster, 1).await;
    until_agents(&second.0, &cluster, 1).await;
    until_metric(|| agent.metrics(), &[r#"dials_total{outcome="duplicate"} 1"#]).await;

    let mut client = TcpStream::connect((host(2), cluster.entry.port)).await.unwrap();
    name(&mut client).await;
    first.0.leave();
    until_agents(&third.0, &cluster, 1).await;
    round_trip(&mut client, 1000).await;

    drop(first);
    expect_reset(&mut client).await;
    wait::until("the agent has let the first hub go", async || agent.hubs() == 2).await;
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn no_connection_fails_while_one_of_two_agents_is_silent() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let freeze = CancellationToken::new();
    let nowhere = (Ipv4Addr::LOCALHOST, ports::free()).into();
    let link = balancer(vec![fixture.hub_address, nowhere], freeze.clone()).await;
    let _silent =
        Agent::start(settings(link, &[echo(b's').await]), fixture.cluster.files.clone()).unwrap();
    until_agents(&fixture.hub, &fixture.cluster, 2).await;

    freeze.cancel();
    // They stay open, so the silent agent has the fewest streams and is asked first.
    let mut clients = Vec::new();
    for _ in 0..20 {
        let mut client = fixture.cluster.connect().await;
        assert_eq!(name(&mut client).await, b'a');
        clients.push(client);
    }
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn a_tunnel_that_falls_silent_is_replaced_while_its_client_waits() {
    let ca = Ca::new();
    let cluster = ca.cluster("a");
    let freeze = CancellationToken::new();
    let (hub, hub_address) = start_hub(&ca.hub_files(1, &[&cluster]), Ipv4Addr::LOCALHOST).await;
    let link = balancer(vec![hub_address], freeze.clone()).await;
    let agent = Agent::start(settings(link, &[echo(b'a').await]), cluster.files.clone()).unwrap();
    until_agents(&hub, &cluster, 1).await;

    freeze.cancel();
    assert_eq!(name(&mut cluster.connect().await).await, b'a');
    assert_eq!(agent.hubs(), 1);
}

#[tokio::test]
async fn an_agent_that_leaves_finishes_its_streams_and_gets_no_more() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let mut old = fixture.cluster.connect().await;
    name(&mut old).await;
    let _next = Agent::start(
        settings(fixture.hub_address, &[echo(b'n').await]),
        fixture.cluster.files.clone(),
    )
    .unwrap();
    until_agents(&fixture.hub, &fixture.cluster, 2).await;

    fixture.agent.leave();
    until_agents(&fixture.hub, &fixture.cluster, 1).await;
    assert_eq!(name(&mut fixture.cluster.connect().await).await, b'n');
    round_trip(&mut old, 100_000).await;
    old.write_all(&[7; 50_000]).await.unwrap();
    old.shutdown().await.unwrap();
    wait::until("the tunnel has closed", async || fixture.agent.hubs() == 0).await;
    assert_eq!(old.read_to_end(&mut Vec::new()).await.unwrap(), 50_000);
}

#[tokio::test]
async fn an_agent_goes_out_through_an_http_proxy_with_a_password() {
    let ca = Ca::new();
    let cluster = ca.cluster("a");
    let (hub, hub_address) = start_hub(&ca.hub_files(1, &[&cluster]), Ipv4Addr::LOCALHOST).await;
    let (listener, proxy) = listen().await;
    let http_proxy = Some(format!("http://user:p%40ss@{proxy}").parse().unwrap());
    // Only the proxy knows where this name leads.
    let through = AgentSettings {
        hub: "hub.invalid:443".parse().unwrap(),
        http_proxy,
        ..settings(hub_address, &[echo(b'a').await])
    };
    let agent = Agent::start(through, cluster.files.clone()).unwrap();

    let answer = async |reply: &str| {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(socket.read_line(&mut head).await.unwrap(), 0);
        }
        assert!(head.starts_with("CONNECT hub.invalid:443 HTTP/1.1\r\n"), "{head}");
        assert!(head.contains("\r\nProxy-Authorization: Basic dXNlcjpwQHNz\r\n"), "{head}");
        socket.write_all(reply.as_bytes()).await.unwrap();
        socket
    };
    let _refused = answer("HTTP/1.1 407 Who?\r\n\r\n").await;
    let mut socket = answer("HTTP/1.0 200 Connection established\r\nVia: test\r\n\r\n").await;
    tokio::spawn(async move {
        copy_bidirectional(&mut socket, &mut TcpStream::connect(hub_address).await?).await
    });
    until_agents(&hub, &cluster, 1).await;
    assert_eq!(name(&mut cluster.connect().await).await, b'a');
    until_metric(|| agent.metrics(), &[r#"dials_total{outcome="failed"} 1"#]).await;
}

/// Forwards to `backends` in turn, and then always to the last.
///
/// Cancelling `freeze` leaves the connections of that moment open, and stops their bytes.
async fn balancer(backends: Vec<SocketAddr>, freeze: CancellationToken) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        for &backend in backends.iter().chain(backends.last().into_iter().cycle()) {
            let (mut client, _) = listener.accept().await.unwrap();
            let freeze =
                if freeze.is_cancelled() { CancellationToken::new() } else { freeze.clone() };
            tokio::spawn(async move {
                let Ok(mut backend) = TcpStream::connect(backend).await else { return };
                let copy = copy_bidirectional(&mut client, &mut backend);
                let finished = freeze.run_until_cancelled(copy).await;
                if finished.is_none() {
                    std::future::pending().await
                }
            });
        }
    });
    address
}

//! One cluster's agents and clients can't hurt another cluster on the hub.

use seedgate_harness::hostile::frames::{frame, kind};
use seedgate_harness::hostile::{self, Sink};
use seedgate_harness::proxy::seedgate;
use seedgate_harness::traffic::{Backend, Echo, Peer};
use seedgate_harness::tunnel::Hub;
use seedgate_harness::wait;
use tokio::net::TcpStream;

use crate::{Paused, take_turn};

const AGENTS_OF_A: &str = r#"seedgate_hub_agents{cluster="a"}"#;
const HELD: &str = "seedgate_hub_buffer_memory_bytes";

async fn start(wrapper: &str, flags: &str) -> Hub {
    Hub::start(seedgate(wrapper), &["a", "b"], flags).await
}

/// A hostile agent of cluster a.
async fn dial(hub: &Hub, settings: &[u8]) -> std::io::Result<hostile::Agent> {
    hostile::Agent::dial(hub.address, &hub.clusters[0].tls, settings).await
}

/// A new client of a cluster, as soon as its port is open.
async fn connect(hub: &Hub, cluster: usize) -> Peer {
    let connected = async || TcpStream::connect(hub.clusters[cluster].address).await.ok();
    Peer::tcp(wait::until_some("the cluster's port is open", connected).await)
}

async fn assert_b_is_served(hub: &Hub) {
    let mut client = connect(hub, 1).await;
    assert_eq!(client.rx.exact(2).await.unwrap(), b"b\n");
    client.echoes(100_000).await.unwrap();
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn the_cluster_that_stalls_hundreds_of_uploads_loses_and_twenty_paused_ones_stay() {
    let _turn = take_turn().await;
    let hub = start("", "--max-buffer-memory=48Mi").await;
    let sink = Sink::not_reading();
    let backend = Backend::start();
    backend.shrink_buffers();
    let _agents = [
        hub.agent(seedgate(""), 0, sink.address).await,
        hub.agent(seedgate(""), 1, backend.address).await,
    ];
    let mut pairs = Vec::new();
    for _ in 0..20 {
        pairs.push((connect(&hub, 1).await, backend.accept().await));
    }
    let paused = Paused::fill(pairs).await;

    let flood = hostile::stalled(hub.clusters[0].address, &[], 800, true);
    let resets = r#"seedgate_hub_buffer_memory_actions_total{action="reset"}"#;
    wait::until("something is reset", async || hub.metric(resets).await > 0).await;
    wait::until("the budget holds", async || hub.metric(HELD).await <= 54 << 20).await;
    paused.assert_whole().await;
    drop((flood, sink));
}

#[tokio::test]
async fn an_agent_that_pushes_loses_its_tunnel() {
    let hub = start("", "").await;
    let agent = dial(&hub, &[]).await.unwrap();
    let mut client = connect(&hub, 0).await;
    wait::within("the hub hangs up", agent.push()).await.unwrap();
    client.rx.expect_reset().await;
    hub.until_metric(AGENTS_OF_A, 0).await;
    hub.until_metric(HELD, 0).await;
}

#[tokio::test]
async fn tunnels_that_are_going_away_count_against_the_limit_and_in_the_gauge() {
    let hub = start("", "").await;
    let mut clients = Vec::new();
    let mut agents = tokio::task::JoinSet::new();
    for count in 1..=16 {
        let mut agent = dial(&hub, &[]).await.unwrap();
        hub.until_metric(AGENTS_OF_A, count).await;
        clients.push(connect(&hub, 0).await);
        wait::within("the agent is asked", agent.go_away()).await.unwrap();
        agents.spawn(async move { agent.answer_pings().await });
    }
    assert!(dial(&hub, &[]).await.is_err());
    hub.until_metric(r#"seedgate_hub_handshakes_total{outcome="too_many_agents"}"#, 1).await;
    let closed = async || TcpStream::connect(hub.clusters[0].address).await.is_err();
    wait::until("the hub offers none of them", closed).await;
    assert_eq!(hub.metric(AGENTS_OF_A).await, 16);

    clients.pop().unwrap().reset();
    hub.until_metric(AGENTS_OF_A, 15).await;
    assert!(dial(&hub, &[]).await.is_ok());
}

#[tokio::test]
async fn frames_that_mean_nothing_are_paced_while_another_cluster_is_served() {
    let _turn = take_turn().await;
    let hub = start("", "").await;
    let echo = Echo::start("b");
    let _honest = hub.agent(seedgate(""), 1, echo.address).await;
    let mut agent = dial(&hub, &[]).await.unwrap();
    let noise = [frame(0xfe, 0, 0, &[]).repeat(100_000), frame(kind::SETTINGS, 0, 0, &[])].concat();
    let flood = async {
        agent.send(&noise).await.unwrap();
        let paced = async || hub.metric("seedgate_hub_http2_paced_total").await > 150;
        wait::until("the noise is read", paced).await;
    };
    tokio::join!(flood, assert_b_is_served(&hub));
}

#[tokio::test]
async fn clients_that_reset_while_their_agent_is_silent_leave_at_once() {
    let hub = start("", "").await;
    let _silent = dial(&hub, &[]).await.unwrap();
    for _ in 0..20 {
        let client = connect(&hub, 0).await;
        hub.until_metric("seedgate_hub_open_connections", 1).await;
        client.reset();
        hub.until_metric("seedgate_hub_open_connections", 0).await;
    }
    assert_eq!(hub.metric(r#"seedgate_hub_connections_total{outcome="abandoned"}"#).await, 20);
}

#[tokio::test]
async fn one_cluster_cannot_take_all_of_the_hubs_descriptors() {
    let _turn = take_turn().await;
    let hub = start("prlimit --nofile=500", "").await;
    let sink = Sink::not_reading();
    let echo = Echo::start("b");
    let _heavy = hub.agent(seedgate(""), 0, sink.address).await;
    let _flood = hostile::stalled(hub.clusters[0].address, &[], 600, false);
    let full = r#"seedgate_hub_connections_total{cluster="a",outcome="hub_full"}"#;
    wait::until("the rest are refused", async || hub.metric(full).await > 200).await;

    let _light = hub.agent(seedgate(""), 1, echo.address).await;
    assert_b_is_served(&hub).await;
}

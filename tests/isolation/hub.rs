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

#[tokio::test]
async fn a_flood_on_a_named_service_leaves_descriptors_for_its_clusters_apiserver() {
    let _turn = take_turn().await;
    let hub = start("prlimit --nofile=250", "").await;
    let sink = Sink::not_reading();
    let echo = Echo::start("a");
    let flags = format!(
        "--hub={} --target={} --service=db={},web={1}",
        hub.address, echo.address, sink.address
    );
    let agent = hub.agent_with(seedgate(""), 0, &flags).await;
    let [db, web] = hub.set_services(["db", "web"]);
    for address in [db, web] {
        wait::until("the port is open", async || TcpStream::connect(address).await.is_ok()).await;
    }
    let mut client = Peer::tcp(TcpStream::connect(web).await.unwrap());
    assert_eq!(client.rx.exact(2).await.unwrap(), b"a\n");

    let _flood = hostile::stalled(db, &[], 400, false);
    let full = r#"seedgate_hub_service_connections_total{service="db",outcome="hub_full"}"#;
    wait::until("the rest are refused", async || hub.metric(full).await > 270).await;
    let mut clients = Vec::new();
    for _ in 0..50 {
        let client = clients.push_mut(connect(&hub, 0).await);
        assert_eq!(client.rx.exact(2).await.unwrap(), b"a\n");
    }

    assert_eq!(hub.metric("seedgate_build_info").await, 1);
    let build = concat!("seedgate_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"} 1");
    assert!(agent.metrics().await.contains(build));
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn stalled_uploads_to_a_named_service_never_close_the_tunnels_window() {
    let _turn = take_turn().await;
    let hub = start("", "--max-buffer-memory=8Gi").await;
    let sink = Sink::not_reading();
    let echo = Echo::start("a");
    let flags = format!(
        "--hub={} --target={} --service=db={} --max-buffer-memory=8Gi",
        hub.address, echo.address, sink.address
    );
    let agent = hub.agent_with(seedgate(""), 0, &flags).await;
    let [db] = hub.set_services(["db"]);
    wait::until("the port is open", async || TcpStream::connect(db).await.is_ok()).await;

    let _flood = hostile::stalled(db, &[], 400, true);
    let refused = r#"seedgate_hub_service_connections_total{outcome="too_many_connections"}"#;
    wait::until("the rest are refused", async || hub.metric(refused).await >= 400 - 192).await;
    hub.process.usage().until_idle().await;

    // With the window closed, these bytes would pass only after a stalled stream had been reset.
    let mut client = connect(&hub, 0).await;
    assert_eq!(client.rx.exact(2).await.unwrap(), b"a\n");
    client.echoes(1 << 20).await.unwrap();
    assert!(!agent.metrics().await.contains("stalled"));
}

#[tokio::test]
async fn an_agent_with_too_many_services_does_not_start() {
    let list = Vec::from_iter((0..17).map(|number| format!("--service=s{number}=127.0.0.1:1")));
    let mut agent = seedgate("");
    agent.args(["agent", "--dir=.", "--hub=127.0.0.1:1", "--target=127.0.0.1:1"]).args(list);
    let output = agent.output().await.unwrap();
    assert!(!output.status.success());
    let message = "cannot use --service: an agent can list at most 16 services, and these are 17";
    assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
}

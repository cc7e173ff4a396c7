//! Hubs and agents of both versions, in every pairing.

use std::fs;
use std::io::ErrorKind;
use std::net::SocketAddr;

use rustix::process::Signal;
use seedgate_harness::pki::Ca;
use seedgate_harness::traffic::{Backend, Echo, Peer};
use seedgate_harness::tunnel::{Hub, Tunnel};
use seedgate_harness::{proxy, wait};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::facts::Facts;
use crate::release::Version::{self, Current, Released};

/// Several times a stream's window, so that the ends must agree on flow control.
const LENGTH: usize = 8 << 20;

#[tokio::test]
async fn the_released_agent_works_with_todays_hub() {
    exercise(Current, Released).await;
}

#[tokio::test]
async fn the_released_hub_works_with_todays_agent() {
    exercise(Released, Current).await;
}

#[tokio::test]
async fn hub_and_agent_keep_their_metrics_and_log_fields() {
    let released = exercise(Released, Released).await;
    released.assert_has(&[
        "hub seedgate_hub_agents cluster=\"cluster\"",
        "agent seedgate_agent_connections_total outcome=\"opened\"",
        "hub INFO [the hub has started].port is a number",
        "agent INFO [a tunnel is open].hub is a string",
    ]);
    released.assert_kept_in(&exercise(Current, Current).await);
}

#[tokio::test]
async fn the_released_agent_refuses_a_named_service_and_serves_its_apiserver() {
    let apiserver = Echo::start("a");
    let hub = Hub::start(Current.command(), &["cluster"], "").await;
    let [db] = hub.set_services(["db"]);
    let agent = hub.agent(Released.command(), 0, apiserver.address).await;

    let is_reset = async || {
        let read = async { TcpStream::connect(db).await?.read_u8().await };
        read.await.unwrap_err().kind() == ErrorKind::ConnectionReset
    };
    wait::until("the service's port is open, and resets its client", is_reset).await;
    let refused = r#"seedgate_hub_service_connections_total{service="db",outcome="not_listed"}"#;
    assert_eq!(hub.metric(refused).await, 1);
    let forbidden = r#"seedgate_agent_connections_total{outcome="forbidden"} 1"#;
    assert!(agent.metrics().await.contains(forbidden));
    assert_reaches_apiserver(hub.clusters[0].address).await;
    assert_eq!(hub.metric("seedgate_hub_handshakes_total").await, 1);
}

#[tokio::test]
async fn the_released_hub_ignores_the_list_of_services() {
    let apiserver = Echo::start("a");
    let hub = Hub::start(Released.command(), &["cluster"], "").await;
    let flags = format!("--hub={} --target={1} --service=db={1}", hub.address, apiserver.address);
    let agent = hub.agent_with(Current.command(), 0, &flags).await;
    let [db] = hub.set_services(["db"]);

    // A new CA at the agent shows that the hub has read its folder since, and accepted it.
    let trust = hub.ca.pem() + &Ca::new("next").pem();
    hub.replace_file("ca.crt", &trust);
    agent.process.until_output("the hub has sent a new certificate or CA").await;
    assert!(!hub.process.stderr().contains("services.json"));
    assert_eq!(TcpStream::connect(db).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    assert_reaches_apiserver(hub.clusters[0].address).await;
}

async fn assert_reaches_apiserver(address: SocketAddr) {
    let mut client = Peer::tcp(TcpStream::connect(address).await.unwrap());
    assert_eq!(client.rx.exact(2).await.unwrap(), b"a\n");
    client.echoes(100_000).await.unwrap();
}

/// Takes a tunnel through all that its protocol does, and returns what its ends have shown.
async fn exercise(hub: Version, agent: Version) -> Facts {
    let target = Backend::start();
    let mut tunnel = Tunnel::between(hub.command(), agent.command(), target.address).await;
    carries_both_ways_with_half_closes(&tunnel, &target).await;
    passes_resets_on(&tunnel, &target).await;
    hands_the_agent_a_new_ca(&tunnel).await;

    let mut facts = Facts::default();
    for (end, port) in ["hub", "agent"].into_iter().zip(tunnel.health_ports) {
        assert_eq!(proxy::get(port, "/readyz").await.unwrap().0, 200, "{end}");
        facts.add_metrics(end, &proxy::get(port, "/metrics").await.unwrap().1);
    }

    // A connection outlives the agent's notice that it is leaving.
    let (client, server) = connect(&tunnel, &target).await;
    tunnel.agent.signal(Signal::TERM);
    tunnel.agent.until_output("draining").await;
    exchange(client, server).await;
    assert!(tunnel.agent.exit().await.success());
    tunnel.hub.signal(Signal::TERM);
    assert!(tunnel.hub.exit().await.success());
    facts.add_log("hub", &tunnel.hub.stderr());
    facts.add_log("agent", &tunnel.agent.stderr());
    facts
}

async fn carries_both_ways_with_half_closes(tunnel: &Tunnel, target: &Backend) {
    let (client, server) = connect(tunnel, target).await;
    exchange(client, server).await;
    let (client, server) = connect(tunnel, target).await;
    exchange(server, client).await;
}

async fn passes_resets_on(tunnel: &Tunnel, target: &Backend) {
    let (client, mut server) = connect(tunnel, target).await;
    client.reset();
    server.rx.expect_reset().await;
    let (mut client, server) = connect(tunnel, target).await;
    server.reset();
    client.rx.expect_reset().await;
}

async fn hands_the_agent_a_new_ca(tunnel: &Tunnel) {
    let [hub, agent] = tunnel.folders.each_ref().map(|folder| folder.path().join("ca.crt"));
    let trust = tunnel.ca.pem() + &Ca::new("next").pem();
    // By a rename, so that the hub never reads half of the file and logs that.
    let next = hub.with_extension("next");
    fs::write(&next, &trust).unwrap();
    fs::rename(next, hub).unwrap();
    let stored = async || fs::read_to_string(&agent).unwrap() == trust;
    wait::until("the agent has stored the new CA", stored).await;
}

/// Both ends of a new connection, once a byte from the target has shown that it is open.
async fn connect(tunnel: &Tunnel, target: &Backend) -> (Peer, Peer) {
    let mut client = Peer::tcp(TcpStream::connect(tunnel.address).await.unwrap());
    let mut server = target.accept().await;
    tokio::try_join!(server.tx.send_pattern(0, 1), client.rx.expect_pattern(0, 1)).unwrap();
    (client, server)
}

/// The first peer sends and finishes, and then the second does.
async fn exchange(mut first: Peer, mut second: Peer) {
    for (sender, receiver) in [(&mut first.tx, &mut second.rx), (&mut second.tx, &mut first.rx)] {
        tokio::try_join!(sender.send_pattern(1, LENGTH), receiver.expect_pattern(1, LENGTH))
            .unwrap();
        sender.finish().unwrap();
        receiver.expect_end().await;
    }
}

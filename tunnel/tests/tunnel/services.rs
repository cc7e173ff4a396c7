//! Named services beside the apiserver, on one tunnel.

use std::net::{Ipv4Addr, SocketAddr};

use seedgate_core::limits::Capacity;
use seedgate_harness::{ports, wait};
use seedgate_tunnel::Hub;
use seedgate_tunnel::files::{REGISTRY, SERVICES};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::*;

#[tokio::test]
async fn one_tunnel_carries_the_apiserver_and_each_listed_service() {
    let [db, web] = [(); 2].map(|()| ports::free());
    let site = Site::with_services(&[("db", db), ("web", web)]).await;
    let dead = ports::free_address();
    let list = [("db", echo(b'd').await), ("web", dead), ("web", echo(b'w').await)];
    let agent = site.agent("1", &list).await;

    let mut clients = Vec::new();
    for (port, expected) in [(site.cluster.entry.port, b'a'), (db, b'd'), (web, b'w'), (db, b'd')] {
        let mut client = connect(port).await;
        assert_eq!(name(&mut client).await, expected);
        round_trip(&mut client, 300_000).await;
        clients.push(client);
    }
    assert_eq!((site.hub.connections(), agent.connections(), agent.hubs()), (4, 4, 1));
    assert_eq!(
        samples(&site.hub.metrics(), "connections_total"),
        [
            r#"seedgate_hub_connections_total{cluster="a",outcome="opened"} 1"#,
            r#"seedgate_hub_service_connections_total{cluster="a",service="db",outcome="opened"} 2"#,
            r#"seedgate_hub_service_connections_total{cluster="a",service="web",outcome="opened"} 1"#,
        ]
    );
    assert_eq!(
        samples(&agent.metrics(), "connections_total"),
        [
            r#"seedgate_agent_connections_total{outcome="opened"} 1"#,
            r#"seedgate_agent_service_connections_total{service="db",outcome="opened"} 2"#,
            r#"seedgate_agent_service_connections_total{service="web",outcome="opened"} 1"#,
        ]
    );
}

#[tokio::test]
async fn a_service_is_refused_and_counted_at_both_ends_until_an_agent_lists_it() {
    let db = ports::free();
    let site = Site::with_services(&[("db", db)]).await;
    let others = [site.agent("1", &[]).await, site.agent("1", &[("web", echo(b'w').await)]).await];
    until_open(db).await;
    expect_refusal(db).await;
    assert_eq!(
        samples(&site.hub.metrics(), "connections_total"),
        [
            r#"seedgate_hub_service_connections_total{cluster="a",service="db",outcome="not_listed"} 1"#
        ]
    );
    for agent in &others {
        assert_eq!(
            samples(&agent.metrics(), "connections_total"),
            [r#"seedgate_agent_connections_total{outcome="forbidden"} 1"#]
        );
    }

    let _listing = site.agent("1", &[("db", echo(b'd').await)]).await;
    assert_eq!(name(&mut connect(db).await).await, b'd');
}

#[tokio::test]
async fn a_service_that_is_down_is_counted_apart_from_the_apiserver() {
    let db = ports::free();
    let site = Site::with_services(&[("db", db)]).await;
    let agent = site.agent("1", &[("db", ports::free_address())]).await;
    until_open(db).await;
    expect_refusal(db).await;
    for metrics in [site.hub.metrics(), agent.metrics()] {
        let [sample] = samples(&metrics, "connections_total")[..] else { panic!("{metrics}") };
        assert!(sample.ends_with(r#"service="db",outcome="target_unreachable"} 1"#), "{sample}");
    }
    assert_eq!(name(&mut site.cluster.connect().await).await, b'a');
}

#[tokio::test]
async fn a_port_closes_with_the_last_agent_and_with_its_cluster() {
    let db = ports::free();
    let site = Site::with_services(&[("db", db)]).await;
    let list = [("db", echo(b'd').await)];
    let first = site.agent("1", &list).await;
    assert_eq!(name(&mut connect(db).await).await, b'd');
    drop(first);
    until_closed(db).await;
    until_agents(&site.hub, &site.cluster, 0).await;

    let _second = site.agent("1", &list).await;
    let mut client = connect(db).await;
    name(&mut client).await;
    site.hub.configure(&site.ca.hub_files(1, &[])).unwrap();
    expect_reset(&mut client).await;
    until_closed(db).await;
}

#[tokio::test]
async fn a_change_of_one_service_disturbs_no_other_connection() {
    let [db, web, moved] = [(); 3].map(|()| ports::free());
    let site = Site::with_services(&[("db", db)]).await;
    let (listener, web_target) = listen().await;
    let _agent = site.agent("1", &[("db", echo(b'd').await), ("web", web_target)]).await;
    let mut bystanders = [site.cluster.connect().await, connect(db).await];
    for client in &mut bystanders {
        name(client).await;
    }

    site.set_services(&[("db", db), ("web", web)]);
    for (port, next) in [(web, vec![("db", db), ("web", moved)]), (moved, vec![("db", db)])] {
        let mut client = connect(port).await;
        let (mut server, _) = wait::within("the agent dials", listener.accept()).await.unwrap();
        until_metric(|| site.hub.metrics(), &[r#"service="web",outcome="opened"} 1"#]).await;
        site.set_services(&next);
        expect_reset(&mut client).await;
        expect_reset(&mut server).await;
        until_closed(port).await;
    }

    for client in &mut bystanders {
        round_trip(client, 1000).await;
    }
    let metrics = site.hub.metrics();
    assert!(!metrics.contains("web"), "{metrics}");
    assert_eq!(
        samples(&metrics, "handshakes_total"),
        [r#"seedgate_hub_handshakes_total{outcome="accepted"} 1"#]
    );
    assert_eq!(site.hub.connections(), 2);
}

#[tokio::test]
async fn two_services_can_swap_their_ports_and_one_waits_for_a_port_that_is_taken() {
    let [first, second] = [(); 2].map(|()| ports::free());
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, second)).await.unwrap();
    let site = Site::with_services(&[("db", first), ("web", second)]).await;
    let _agent = site.agent("1", &[("db", echo(b'd').await)]).await;
    site.until_reports(|reports| reports.listed == [first].into()).await;

    site.set_services(&[("db", second), ("web", first)]);
    site.until_reports(|reports| reports.listed.is_empty()).await;
    assert_eq!(name(&mut site.cluster.connect().await).await, b'a');
    drop(taken);
    site.until_reports(|reports| reports.listed == [second].into()).await;
    assert_eq!(name(&mut connect(second).await).await, b'd');
    until_open(first).await;
    expect_refusal(first).await;
}

#[tokio::test]
async fn a_flood_on_a_service_that_reads_nothing_leaves_room_for_the_apiserver() {
    let db = ports::free();
    let mut capacity = Capacity::default();
    capacity.slots = Some(41);
    let site = Site::within(&capacity, &[("db", db)]).await;
    let (_never_accepts, target) = listen().await;
    let _agent = site.agent("1", &[("db", target)]).await;
    until_open(db).await;

    let mut flood = Vec::new();
    for _ in 0..60 {
        let Ok(client) = TcpStream::connect((Ipv4Addr::LOCALHOST, db)).await else { continue };
        while client.try_write(&[0; 64 << 10]).is_ok() {}
        flood.push(client);
    }
    // The tunnel has one slot, and the service gets half of the others.
    until_metric(|| site.hub.metrics(), &[r#"service="db",outcome="hub_full"} 40"#]).await;
    let mut client = site.cluster.connect().await;
    assert_eq!(name(&mut client).await, b'a');
    round_trip(&mut client, 1 << 20).await;
}

#[tokio::test]
async fn a_bad_list_is_refused_with_its_cause_and_changes_nothing() {
    let db = ports::free();
    let site = Site::with_services(&[("db", db)]).await;
    let _agent = site.agent("1", &[("db", echo(b'd').await)]).await;
    let id = &site.cluster.entry.id;
    let entry = |name: &str, port: u16| json!({ "cluster": id, "name": name, "port": port });
    let list = |entries: &[Value]| json!({ "version": 1, "services": entries });
    let seventeen = Vec::from_iter((1..=17).map(|port| entry(&format!("s{port}"), port)));
    for (content, cause) in [
        (json!({ "version": 2, "other": [] }), "has the version 2, which this hub does not know"),
        (json!({ "services": [] }), "missing field `version`"),
        (json!({ "version": 1, "services": [], "more": 1 }), "unknown field `more`"),
        (list(&[entry("a", 1), entry("a", 2)]), "is listed twice"),
        (list(&[entry("a", 1), entry("b", 1)]), r#"service "b" of the cluster with the id"#),
        (list(&[entry("a", site.cluster.entry.port)]), "needs a port of its own"),
        (list(&[entry("a", 0)]), "needs a port of its own, and can't have 0"),
        (list(&[entry("10.0.0.1", 1)]), "has a name that must consist of lower-case letters"),
        (list(&[entry("apiserver", 1)]), "has a name that is reserved"),
        (list(&seventeen), "is one more than the 16 that a cluster may have"),
    ] {
        let files = with(&site.files, SERVICES, content.to_string());
        let error = site.hub.configure(&files).unwrap_err().to_string();
        assert!(error.starts_with("services.json: ") && error.contains(cause), "{error}");
        assert!(Hub::new(&files, None).is_err());
    }
    let mut open = connect(db).await;
    assert_eq!(name(&mut open).await, b'd');

    // A service whose cluster is gone is no error, or it would hold up the revocation.
    let files = with(&site.files, SERVICES, list(&[entry("db", db)]).to_string());
    site.hub.configure(&with(&files, REGISTRY, r#"{"clusters": []}"#.into())).unwrap();
    expect_reset(&mut open).await;
}

/// The lines of `metrics` that have `part` in their name.
fn samples<'a>(metrics: &'a str, part: &str) -> Vec<&'a str> {
    metrics.lines().filter(|line| !line.starts_with('#') && line.contains(part)).collect()
}

fn local(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// A new client, as soon as the port is open.
async fn connect(port: u16) -> TcpStream {
    wait::until_some("the port is open", async || TcpStream::connect(local(port)).await.ok()).await
}

/// The reset may come before the client has seen its connection established.
async fn expect_refusal(port: u16) {
    match TcpStream::connect(local(port)).await {
        Ok(mut client) => expect_reset(&mut client).await,
        Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
    }
}

async fn until_open(port: u16) {
    wait::until("the port is open", async || is_listening(port)).await;
}

async fn until_closed(port: u16) {
    wait::until("the port is closed", async || !is_listening(port)).await;
}

/// It asks the kernel, because a connection would be counted.
fn is_listening(port: u16) -> bool {
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    sockets.contains(&format!(":{port:04X} 00000000:0000 0A"))
}

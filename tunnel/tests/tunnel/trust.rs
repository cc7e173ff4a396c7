//! Who gets a tunnel, and for how long.

use std::net::Ipv4Addr;
use std::sync::Arc;

use futures::FutureExt;
use http::{Request, StatusCode};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seedgate_harness::pki::Identity;
use seedgate_harness::wait;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY, REGISTRY};
use seedgate_tunnel::{Agent, AgentSettings, Hub};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::fixture::*;

#[tokio::test]
async fn an_agent_with_another_clusters_certificate_gets_only_that_cluster() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let other = fixture.ca.cluster("b");
    fixture.hub.configure(&fixture.ca.hub_files(1, &[&fixture.cluster, &other])).unwrap();
    let _agent =
        Agent::start(settings(fixture.hub_address, &[echo(b'b').await]), other.files.clone())
            .unwrap();
    until_agents(&fixture.hub, &other, 1).await;
    for _ in 0..10 {
        assert_eq!(name(&mut fixture.cluster.connect().await).await, b'a');
        assert_eq!(name(&mut other.connect().await).await, b'b');
    }

    drop(fixture.agent);
    until_agents(&fixture.hub, &fixture.cluster, 0).await;
    assert!(TcpStream::connect(fixture.cluster.address()).await.is_err());
}

#[tokio::test]
async fn expired_foreign_and_lookalike_certificates_get_nothing() {
    let ca = Ca::new();
    let cluster = ca.cluster("a");
    let key = &cluster.files[KEY];
    for (files, outcome) in [
        (with(&cluster.files, CERTIFICATE, ca.issue("a", key, 25)), "expired_certificate"),
        (with(&cluster.files, CERTIFICATE, Ca::new().issue("a", key, 1)), "bad_certificate"),
        (ca.files(HUB_NAME), "bad_certificate"),
        // The right CA with the right name but another key, and the other way round.
        (ca.files("a"), "unknown_cluster"),
        (with(&cluster.files, CERTIFICATE, ca.issue("b", key, 1)), "unknown_cluster"),
    ] {
        let (hub, hub_address) =
            start_hub(&ca.hub_files(1, &[&cluster]), Ipv4Addr::LOCALHOST).await;
        let agent =
            Agent::start(settings(hub_address, &[echo(b'x').await]), files.clone()).unwrap();
        until_metric(|| hub.metrics(), &["handshakes_total", outcome]).await;
        until_metric(|| agent.metrics(), &["dials_total", "failed"]).await;
        assert!(hub.connected().borrow().is_empty(), "{outcome}");
        assert!(TcpStream::connect(cluster.address()).await.is_err(), "{outcome}");
        assert_eq!(agent.renewal(&files).now_or_never(), None, "{outcome}");
    }
}

#[tokio::test]
async fn an_agent_refuses_a_hub_with_another_name_or_ca() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let misnamed = AgentSettings {
        server_name: "other.test".try_into().unwrap(),
        ..settings(fixture.hub_address, &[])
    };
    let other_ca = with(&fixture.cluster.files, CA, Ca::new().pem());
    for (settings, files) in
        [(misnamed, fixture.cluster.files.clone()), (settings(fixture.hub_address, &[]), other_ca)]
    {
        let agent = Agent::start(settings, files).unwrap();
        until_metric(|| agent.metrics(), &["dials_total", "failed"]).await;
        assert_eq!(agent.hubs(), 0);
    }
}

#[tokio::test]
async fn a_hub_cannot_choose_what_the_agent_dials() {
    let ca = Ca::new();
    let (listener, hub_address) = listen().await;
    let (other_server, elsewhere) = listen().await;
    let _agent = Agent::start(settings(hub_address, &[echo(b'a').await]), ca.files("a")).unwrap();

    let files = ca.files(HUB_NAME);
    let mut tls =
        Identity { cert: files[CERTIFICATE].clone(), key: files[KEY].clone() }.server_config();
    Arc::make_mut(&mut tls).alpn_protocols = vec![b"seedgate-tunnel/1".into()];
    let stream = TlsAcceptor::from(tls).accept(listener.accept().await.unwrap().0).await.unwrap();
    let (mut requests, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    for (target, status) in
        [(&*elsewhere.to_string(), StatusCode::FORBIDDEN), ("apiserver:443", StatusCode::OK)]
    {
        let (reply, _body) =
            requests.send_request(Request::connect(target).body(()).unwrap(), false).unwrap();
        assert_eq!(reply.await.unwrap().status(), status);
    }
    assert!(other_server.accept().now_or_never().is_none());
}

#[tokio::test]
async fn a_removed_cluster_is_cut_off_and_another_of_its_name_does_not_let_it_back_in() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let mut client = fixture.cluster.connect().await;
    name(&mut client).await;

    let mut same_name = fixture.ca.cluster("a");
    same_name.entry.port = fixture.cluster.entry.port;
    fixture.hub.configure(&fixture.ca.hub_files(1, &[&same_name])).unwrap();
    expect_reset(&mut client).await;
    until_metric(|| fixture.hub.metrics(), &["handshakes_total", "unknown_cluster"]).await;
    assert!(fixture.hub.connected().borrow().is_empty());

    let _agent =
        Agent::start(settings(fixture.hub_address, &[echo(b'n').await]), same_name.files.clone())
            .unwrap();
    until_agents(&fixture.hub, &same_name, 1).await;
    assert_eq!(name(&mut same_name.connect().await).await, b'n');
}

#[tokio::test]
async fn certificates_and_the_ca_are_replaced_under_traffic() {
    let target = echo(b'a').await;
    let fixture = Fixture::to(&[target]).await;
    let mut client = fixture.cluster.connect().await;
    name(&mut client).await;

    let next = Ca::new();
    let mut cluster = fixture.cluster.clone();
    cluster.entry.certificate = next.issue("a", &cluster.files[KEY], 1);
    // With so many CAs, the notice spans several frames.
    let files =
        with(&next.hub_files(1, &[&cluster]), CA, next.pem() + &fixture.ca.pem().repeat(60));
    let renew = async {
        fixture.hub.configure(&files).unwrap();
        wait::within("the agent has its new certificate", fixture.agent.renewal(&cluster.files))
            .await
    };
    let ((), renewed) = tokio::join!(round_trip(&mut client, 2 << 20), renew);
    assert_eq!([&renewed[CERTIFICATE], &renewed[CA]], [&cluster.entry.certificate, &files[CA]]);
    round_trip(&mut client, 1000).await;

    // The first files, applied again, don't take it back. Nor is the old CA needed any more.
    fixture.agent.configure(cluster.files.clone()).unwrap();
    assert_eq!(fixture.agent.renewal(&cluster.files).now_or_never(), Some(renewed.clone()));
    fixture.hub.configure(&next.hub_files(1, &[&cluster])).unwrap();
    let _restarted = Agent::start(
        settings(fixture.hub_address, &[target]),
        cluster.files.clone().into_iter().chain(renewed).collect(),
    )
    .unwrap();
    until_agents(&fixture.hub, &cluster, 2).await;
}

#[tokio::test]
async fn bad_files_are_refused_by_name_and_change_nothing() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let good = fixture.ca.hub_files(1, &[]);
    let mut twin = fixture.ca.cluster("twin");
    twin.entry.port = fixture.cluster.entry.port;
    for (files, cause) in [
        (with(&good, CA, String::new()), "ca.crt: missing or empty"),
        (with(&good, CERTIFICATE, "text".into()), "tls.crt: holds no certificates"),
        (
            with(&good, KEY, fixture.cluster.files[KEY].clone()),
            "tls.key: is not the key of tls.crt",
        ),
        (
            with(&good, REGISTRY, r#"{"cluster": []}"#.into()),
            "clusters.json: unknown field `cluster`",
        ),
        (
            fixture.ca.hub_files(1, &[&fixture.cluster, &twin]),
            r#"cluster "twin" needs a port of its own"#,
        ),
    ] {
        let error = fixture.hub.configure(&files).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(Hub::new(&files, None).is_err());
    }
    assert_eq!(name(&mut fixture.cluster.connect().await).await, b'a');
}

#[tokio::test]
async fn idle_sockets_cannot_lock_agents_out() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let mut idle = Vec::new();
    for _ in 0..1100 {
        idle.push(TcpStream::connect(fixture.hub_address).await.unwrap());
    }
    until_metric(|| fixture.hub.metrics(), &["handshakes_total", "evicted"]).await;
    let _second =
        Agent::start(settings(fixture.hub_address, &[]), fixture.cluster.files.clone()).unwrap();
    until_agents(&fixture.hub, &fixture.cluster, 2).await;
}

#[tokio::test]
async fn one_cluster_has_at_most_sixteen_tunnels() {
    let fixture = Fixture::to(&[echo(b'a').await]).await;
    let start = |_| {
        Agent::start(settings(fixture.hub_address, &[]), fixture.cluster.files.clone()).unwrap()
    };
    let _agents: Vec<_> = (0..16).map(start).collect();
    until_metric(|| fixture.hub.metrics(), &["handshakes_total", "too_many_agents"]).await;
    until_agents(&fixture.hub, &fixture.cluster, 16).await;
}

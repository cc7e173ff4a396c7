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

use crate::rig::*;

#[tokio::test]
async fn an_agent_with_another_clusters_certificate_gets_only_that_cluster() {
    let rig = Rig::to(&[echo(b'a').await]).await;
    let other = rig.ca.guest("b");
    rig.hub.configure(&rig.ca.hub_files(1, &[&rig.guest, &other])).unwrap();
    let _agent =
        Agent::start(settings(rig.door, &[echo(b'b').await]), other.files.clone()).unwrap();
    has_agents(&rig.hub, &other, 1).await;
    for _ in 0..10 {
        assert_eq!(name(&mut rig.guest.connect().await).await, b'a');
        assert_eq!(name(&mut other.connect().await).await, b'b');
    }

    drop(rig.agent);
    has_agents(&rig.hub, &rig.guest, 0).await;
    assert!(TcpStream::connect(rig.guest.address()).await.is_err());
}

#[tokio::test]
async fn expired_foreign_and_lookalike_certificates_get_nothing() {
    let ca = Ca::new();
    let guest = ca.guest("a");
    let key = &guest.files[KEY];
    for (files, outcome) in [
        (with(&guest.files, CERTIFICATE, ca.issue("a", key, 25)), "expired_certificate"),
        (with(&guest.files, CERTIFICATE, Ca::new().issue("a", key, 1)), "bad_certificate"),
        (ca.files(HUB_NAME), "bad_certificate"),
        // The right CA with the right name but another key, and the other way round.
        (ca.files("a"), "unknown_cluster"),
        (with(&guest.files, CERTIFICATE, ca.issue("b", key, 1)), "unknown_cluster"),
    ] {
        let (hub, door) = start_hub(&ca.hub_files(1, &[&guest]), Ipv4Addr::LOCALHOST).await;
        let agent = Agent::start(settings(door, &[echo(b'x').await]), files.clone()).unwrap();
        counts(|| hub.metrics(), &["handshakes_total", outcome]).await;
        counts(|| agent.metrics(), &["dials_total", "failed"]).await;
        assert!(hub.connected().borrow().is_empty(), "{outcome}");
        assert!(TcpStream::connect(guest.address()).await.is_err(), "{outcome}");
        assert_eq!(agent.renewal(&files).now_or_never(), None, "{outcome}");
    }
}

#[tokio::test]
async fn an_agent_refuses_a_hub_with_another_name_or_ca() {
    let rig = Rig::to(&[echo(b'a').await]).await;
    let misnamed =
        AgentSettings { server_name: "other.test".try_into().unwrap(), ..settings(rig.door, &[]) };
    let distrustful = with(&rig.guest.files, CA, Ca::new().pem());
    for (settings, files) in
        [(misnamed, rig.guest.files.clone()), (settings(rig.door, &[]), distrustful)]
    {
        let agent = Agent::start(settings, files).unwrap();
        counts(|| agent.metrics(), &["dials_total", "failed"]).await;
        assert_eq!(agent.hubs(), 0);
    }
}

#[tokio::test]
async fn a_hub_cannot_choose_what_the_agent_dials() {
    let (ca, (listener, door), (bystander, elsewhere)) =
        (Ca::new(), listen().await, listen().await);
    let _agent = Agent::start(settings(door, &[echo(b'a').await]), ca.files("a")).unwrap();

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
    assert!(bystander.accept().now_or_never().is_none());
}

#[tokio::test]
async fn a_removed_cluster_is_cut_off_and_a_namesake_does_not_let_it_back_in() {
    let rig = Rig::to(&[echo(b'a').await]).await;
    let mut client = rig.guest.connect().await;
    name(&mut client).await;

    let mut namesake = rig.ca.guest("a");
    namesake.entry.port = rig.guest.entry.port;
    rig.hub.configure(&rig.ca.hub_files(1, &[&namesake])).unwrap();
    is_reset(&mut client).await;
    counts(|| rig.hub.metrics(), &["handshakes_total", "unknown_cluster"]).await;
    assert!(rig.hub.connected().borrow().is_empty());

    let _agent =
        Agent::start(settings(rig.door, &[echo(b'n').await]), namesake.files.clone()).unwrap();
    has_agents(&rig.hub, &namesake, 1).await;
    assert_eq!(name(&mut namesake.connect().await).await, b'n');
}

#[tokio::test]
async fn certificates_and_the_ca_are_replaced_under_traffic() {
    let target = echo(b'a').await;
    let rig = Rig::to(&[target]).await;
    let mut client = rig.guest.connect().await;
    name(&mut client).await;

    let (next, mut guest) = (Ca::new(), rig.guest.clone());
    guest.entry.certificate = next.issue("a", &guest.files[KEY], 1);
    // With so many CAs, the notice spans several frames.
    let files = with(&next.hub_files(1, &[&guest]), CA, next.pem() + &rig.ca.pem().repeat(60));
    let renew = async {
        rig.hub.configure(&files).unwrap();
        wait::within("the agent has its new certificate", rig.agent.renewal(&guest.files)).await
    };
    let ((), renewed) = tokio::join!(round_trip(&mut client, 2 << 20), renew);
    assert_eq!([&renewed[CERTIFICATE], &renewed[CA]], [&guest.entry.certificate, &files[CA]]);
    round_trip(&mut client, 1000).await;

    // The first files, applied again, don't take it back. Nor is the old CA needed any more.
    rig.agent.configure(guest.files.clone()).unwrap();
    assert_eq!(rig.agent.renewal(&guest.files).now_or_never(), Some(renewed.clone()));
    rig.hub.configure(&next.hub_files(1, &[&guest])).unwrap();
    let _restarted = Agent::start(
        settings(rig.door, &[target]),
        guest.files.clone().into_iter().chain(renewed).collect(),
    )
    .unwrap();
    has_agents(&rig.hub, &guest, 2).await;
}

#[tokio::test]
async fn bad_files_are_refused_by_name_and_change_nothing() {
    let rig = Rig::to(&[echo(b'a').await]).await;
    let good = rig.ca.hub_files(1, &[]);
    let mut twin = rig.ca.guest("twin");
    twin.entry.port = rig.guest.entry.port;
    for (files, cause) in [
        (with(&good, CA, String::new()), "ca.crt: missing or empty"),
        (with(&good, CERTIFICATE, "text".into()), "tls.crt: holds no certificates"),
        (with(&good, KEY, rig.guest.files[KEY].clone()), "tls.key: is not the key of tls.crt"),
        (
            with(&good, REGISTRY, r#"{"cluster": []}"#.into()),
            "clusters.json: unknown field `cluster`",
        ),
        (rig.ca.hub_files(1, &[&rig.guest, &twin]), r#"cluster "twin" needs a port of its own"#),
    ] {
        let error = rig.hub.configure(&files).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(Hub::new(&files, None).is_err());
    }
    assert_eq!(name(&mut rig.guest.connect().await).await, b'a');
}

#[tokio::test]
async fn idle_sockets_cannot_lock_agents_out() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let rig = Rig::to(&[echo(b'a').await]).await;
    let mut idle = Vec::new();
    for _ in 0..1100 {
        idle.push(TcpStream::connect(rig.door).await.unwrap());
    }
    counts(|| rig.hub.metrics(), &["handshakes_total", "evicted"]).await;
    let _second = Agent::start(settings(rig.door, &[]), rig.guest.files.clone()).unwrap();
    has_agents(&rig.hub, &rig.guest, 2).await;
}

#[tokio::test]
async fn one_cluster_has_at_most_sixteen_tunnels() {
    let rig = Rig::to(&[echo(b'a').await]).await;
    let start = |_| Agent::start(settings(rig.door, &[]), rig.guest.files.clone()).unwrap();
    let _agents: Vec<_> = (0..16).map(start).collect();
    counts(|| rig.hub.metrics(), &["handshakes_total", "too_many_agents"]).await;
    has_agents(&rig.hub, &rig.guest, 16).await;
}

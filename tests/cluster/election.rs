//! Several replicas and one LoadBalancer.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, WatchEvent};
use rustix::process::Signal;
use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::Cluster;

use tokio::time::Instant;

use crate::support::*;

const LEASE: &str = "kubermatic/nodeport-proxy-ports";
const LEADER: &str = "seedgate_leader";
const UPDATES: &str = r#"seedgate_load_balancer_updates_total{result="ok"}"#;
const FIXED: [(&str, u16); 3] =
    [("sni-listener", 6443), ("healthz", 8002), ("tunneling-listener", 8088)];

async fn seed(users: &[&str]) -> Cluster {
    let cluster = Cluster::start().await;
    let rules = [
        rule("", "services", "get list watch update"),
        rule("discovery.k8s.io", "endpointslices", "list watch"),
        rule("coordination.k8s.io", "leases", "get create update"),
    ];
    for user in users {
        cluster.grant(user, "", &rules).await;
    }
    cluster.put(balancer(LB, &FIXED)).await;
    cluster
}

/// Exposes the `count`th Service, and waits for its entry. The other entries must stay as they are.
async fn expose(cluster: &Cluster, count: u16) {
    let before = cluster.entries(LB).await;
    let port = 30_000 + count;
    cluster.put(by_port(&format!("a/web{count}"), port)).await;
    let ports: Vec<u64> = before.keys().copied().chain([port.into()]).collect();
    let mut after = cluster.publishes(LB, &ports).await;
    after.remove(&port.into());
    assert_eq!(after, before);
}

/// Who has changed the LoadBalancer, in order, once `count` changes are on record.
async fn writers(cluster: &Cluster, count: usize) -> Vec<String> {
    wait::until_some("the writes are on record", async || {
        let done =
            writes(cluster, "replica", "services").into_iter().filter(|it| it.code == Some(200));
        Some(done.map(|write| write.user).collect::<Vec<_>>()).filter(|all| all.len() >= count)
    })
    .await
}

#[test]
fn one_of_three_replicas_writes_and_another_takes_over_after_a_kill_or_a_shutdown() {
    net::isolated(async {
        let users = ["replica1", "replica2", "replica3"];
        let cluster = seed(&users).await;
        let flags = format!("{LB_FLAGS} --term-delay 5m --lease-duration 12s");
        let start = |(user, number)| Replica::start(number, &login(&cluster, user), &flags);
        let mut replicas: Vec<Replica> = users.into_iter().zip(1..).map(start).collect();
        for replica in &replicas {
            replica.until_ready().await;
        }
        let index = |user: &str| users.iter().position(|known| *known == user).unwrap();

        expose(&cluster, 1).await;
        expose(&cluster, 2).await;
        let first = writers(&cluster, 2).await.remove(0);
        for (user, replica) in users.iter().zip(&replicas) {
            let leads = u64::from(*user == first);
            assert_eq!(replica.metric(LEADER).await, leads, "{user}");
            replica.until_metric(UPDATES, 2 * leads..=2 * leads).await;
        }

        assert_eq!(cluster.get("Lease", LEASE).await["spec"]["leaseDurationSeconds"], 12);

        replicas[index(&first)].process.kill().await;
        expose(&cluster, 3).await;

        // At shutdown the Lease is released, while the replica still takes new routes.
        let second = writers(&cluster, 3).await.remove(2);
        let leaving = &replicas[index(&second)];
        let leases = Api::<Lease>::namespaced(cluster.client(), "kubermatic");
        let version =
            leases.list(&<_>::default()).await.unwrap().metadata.resource_version.unwrap();
        let mut changes = leases.watch(&<_>::default(), &version).await.unwrap().boxed();
        cluster.put(slice("a/web4", echo_backend("four").await)).await;
        assert_eq!(leaving.metric(LEADER).await, 1);
        leaving.process.signal(Signal::TERM);
        leaving.until_unready("").await;
        tokio::join!(expose(&cluster, 4), leaving.reaches(Way::Port(30_004), "four"));
        assert_eq!(leaving.metric(LEADER).await, 0);
        // A Lease that expires goes straight from one holder to the next.
        wait::until("the Lease has been without a holder", async || {
            let WatchEvent::Modified(lease) = changes.next().await.unwrap().unwrap() else {
                return false;
            };
            lease.spec.unwrap().holder_identity.unwrap_or_default().is_empty()
        })
        .await;

        let all = writers(&cluster, 4).await;
        assert_eq!((all.len(), &all[1]), (4, &first), "one write for each change: {all:?}");
        assert_eq!(BTreeSet::from_iter(&all).len(), 3, "{all:?}");
    });
}

#[test]
fn a_replica_that_is_refused_leases_for_a_moment_waits_for_the_holder() {
    net::isolated(async {
        let cluster = seed(&["replica1"]).await;
        let leader = Replica::start(1, &login(&cluster, "replica1"), LB_FLAGS);
        leader.process.until_output("now the leader").await;
        let rules = [
            rule("", "services", "get list watch update"),
            rule("discovery.k8s.io", "endpointslices", "list watch"),
        ];
        cluster.grant("replica2", "", &rules).await;
        let api_proxy = ApiProxy::start(&cluster, "replica2").await;
        let start = Instant::now();
        let late = Replica::start(2, &api_proxy.kubeconfig, LB_FLAGS);

        // It asks once a second, so the third request comes two seconds after the first.
        let asked_thrice = async |since| api_proxy.requests(since, &["GET", "leases"]).len() >= 3;
        wait::until("it has asked thrice", async || asked_thrice(start).await).await;
        api_proxy.stall(|request| request.line.contains("leases"));
        let leases = rule("coordination.k8s.io", "leases", "get create update");
        cluster.grant("replica2", "kubermatic", &[leases]).await;
        api_proxy.open();
        let allowed = Instant::now();
        expose(&cluster, 1).await;
        wait::until("it has seen the Lease", async || asked_thrice(allowed).await).await;

        assert!(!late.process.stderr().contains("no election"), "{}", late.process.stderr());
        assert_eq!(late.metric(LEADER).await, 0);
        assert_eq!(writes(&cluster, "replica2", "services"), []);
    });
}

#[test]
fn a_replica_that_is_behind_or_cut_off_undoes_nothing() {
    net::isolated(async {
        let cluster = seed(&["replica1", "replica2"]).await;
        let api_proxy = ApiProxy::start(&cluster, "replica2").await;
        without_election_a_stale_view_is_never_written(&cluster, &api_proxy, "", 1).await;
        // Here no event tells the stale replica how new the LoadBalancer is.
        without_election_a_stale_view_is_never_written(&cluster, &api_proxy, "--namespace a", 2)
            .await;
        a_leader_that_cannot_renew_steps_down(&cluster, &api_proxy).await;
    });
}

async fn without_election_a_stale_view_is_never_written(
    cluster: &Cluster,
    api_proxy: &ApiProxy,
    scope: &str,
    count: u16,
) {
    let flags = format!("{LB_FLAGS} --leader-elect=false {scope}");
    let stale = Replica::start(10 + count as u8, &api_proxy.kubeconfig, &flags);
    stale.process.until_output("ports are in step").await;
    let _fresh = Replica::start(20 + count as u8, &login(cluster, "replica1"), &flags);

    // Only its watch on the LoadBalancer goes on, so it sees an entry for no Service that it knows.
    let start = Instant::now();
    api_proxy.stall(|request| {
        request.line.contains("watch=true") && !request.line.contains("fieldSelector")
    });
    cluster.put(slice(&format!("a/web{count}"), echo_backend("web").await)).await;
    expose(cluster, count).await;
    api_proxy.sees_a_read_but_no_write(start, &stale).await;
    api_proxy.open();
    stale.reaches(Way::Port(30_000 + count), "web").await;
    assert!(api_proxy.requests(start, &["PUT"]).is_empty());
    assert_eq!(writes(cluster, "replica", "leases"), []);
}

async fn a_leader_that_cannot_renew_steps_down(cluster: &Cluster, api_proxy: &ApiProxy) {
    let flags = format!("{LB_FLAGS} --lease-duration 6s");
    let cut_off = Replica::start(1, &api_proxy.kubeconfig, &flags);
    cut_off.process.until_output("now the leader").await;
    let start = Instant::now();
    api_proxy.stall(|request| request.line.contains("leases"));
    let rival = Replica::start(2, &login(cluster, "replica1"), &flags);
    rival.process.until_output("now the leader").await;
    assert!(cut_off.process.stderr().contains("no longer the leader"));
    expose(cluster, 3).await;
    assert!(api_proxy.requests(start, &["PUT", "services"]).is_empty());
}

use std::sync::{Arc, Mutex};

use futures::future::pending;
use http::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep_until;

use super::*;
use crate::kube::fake_api::{FakeApi, Reply, Request, secs};

/// One stored Lease of 15 seconds, and the record of who worked when.
#[derive(Clone)]
struct Cluster {
    started: Instant,
    lease: Arc<Mutex<Value>>,
    log: Arc<Mutex<Vec<String>>>,
}

struct Replica {
    link: Arc<Mutex<Link>>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// What happens to one replica's requests.
#[derive(Clone, Copy)]
enum Link {
    Works,
    Answers(u16),
    Hangs,
}

/// Logs the end of the work, which is dropped and never finishes.
struct Working(Cluster, &'static str);

impl Cluster {
    fn new() -> Self {
        Self { started: Instant::now(), lease: Arc::default(), log: Arc::default() }
    }

    fn start(&self, name: &'static str, link: Link) -> Replica {
        self.start_with(name, link, |election| election)
    }

    fn start_with(
        &self,
        name: &'static str,
        link: Link,
        set_up: fn(Election) -> Election,
    ) -> Replica {
        let link = Arc::new(Mutex::new(link));
        let current_link = Arc::clone(&link);
        let cluster = self.clone();
        let api = FakeApi::new(move |request| match *current_link.lock().unwrap() {
            Link::Works => cluster.answer(request),
            Link::Answers(code) => Reply::error(code),
            Link::Hangs => Reply::Never,
        });
        let election = set_up(Election::new(api.client, "ns", "lease", DEFAULT_DURATION));

        let cluster = self.clone();
        let work = move || {
            cluster.record(name, "starts");
            let working = Working(cluster.clone(), name);
            async move {
                let _working = working;
                pending().await
            }
        };
        let stop = CancellationToken::new();
        Replica { link, task: tokio::spawn(election.lead(stop.clone(), work)), stop }
    }

    fn answer(&self, request: &Request) -> Reply {
        let mut lease = self.lease.lock().unwrap();
        if request.method == Method::GET {
            return if lease.is_null() { Reply::error(404) } else { Reply::ok(lease.clone()) };
        }
        let version = &lease["metadata"]["resourceVersion"];
        if request.body["metadata"]["resourceVersion"] != *version {
            return Reply::error(409);
        }
        let next_version = format!("{}1", version.as_str().unwrap_or_default());
        *lease = request.body.clone();
        lease["metadata"]["resourceVersion"] = next_version.into();
        Reply::ok(lease.clone())
    }

    /// Runs until the middle of this second, when no replica is due to act.
    async fn run_until(&self, second: u64) {
        sleep_until(self.started + secs(second) + secs(1) / 2).await;
    }

    fn record(&self, name: &str, what: &str) {
        let second = self.started.elapsed().as_secs();
        self.log.lock().unwrap().push(format!("{second}s {name} {what}"));
    }

    fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    fn spec(&self) -> Value {
        self.lease.lock().unwrap()["spec"].clone()
    }
}

impl Replica {
    fn set_link(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }

    async fn shut_down(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.0.record(self.1, "stops");
    }
}

/// The leader `a`, which renews every 3 seconds, and the follower `b`, which polls every second.
async fn leader_and_follower(cluster: &Cluster) -> [Replica; 2] {
    let leader = cluster.start("a", Link::Works);
    sleep(secs(1) / 4).await;
    [leader, cluster.start("b", Link::Works)]
}

#[tokio::test(start_paused = true)]
async fn the_first_replica_acquires_the_lease_and_keeps_it_by_renewing() {
    let cluster = Cluster::new();
    let _replicas = leader_and_follower(&cluster).await;
    let holder = cluster.spec()["holderIdentity"].take();
    cluster.run_until(100).await;

    assert_eq!(cluster.log(), ["0s a starts"]);
    assert_eq!(cluster.spec()["holderIdentity"], holder);
    assert_eq!(cluster.spec()["leaseDurationSeconds"], 15);
    assert_eq!(cluster.spec()["leaseTransitions"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_renewals_fail_or_hang_stops_before_its_rival_starts() {
    for link in [Link::Answers(500), Link::Hangs] {
        let cluster = Cluster::new();
        let [leader, _follower] = leader_and_follower(&cluster).await;
        cluster.run_until(6).await;
        leader.set_link(link);
        cluster.run_until(60).await;

        // The last renewal was at 6 s.
        assert_eq!(cluster.log(), ["0s a starts", "16s a stops", "18s b starts"]);
        assert_eq!(cluster.spec()["leaseTransitions"], 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_leaves_the_term_running_and_a_long_one_leads_to_another() {
    let cluster = Cluster::new();
    let leader = cluster.start("a", Link::Works);
    for (second, link) in
        [(0, Link::Answers(500)), (8, Link::Works), (9, Link::Answers(500)), (29, Link::Works)]
    {
        cluster.run_until(second).await;
        leader.set_link(link);
    }
    cluster.run_until(60).await;
    assert_eq!(cluster.log(), ["0s a starts", "19s a stops", "30s a starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_rivals_lease_expires_by_its_own_duration_whatever_its_clock_says() {
    let cluster = Cluster::new();
    let long_ago = "2001-01-01T00:00:00.000000Z";
    *cluster.lease.lock().unwrap() = json!({
        "metadata": { "name": "lease", "resourceVersion": "1" },
        "spec": { "holderIdentity": "rival", "leaseDurationSeconds": 50, "renewTime": long_ago },
    });
    let _replica = cluster.start("a", Link::Works);
    cluster.run_until(60).await;
    assert_eq!(cluster.log(), ["40s a starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_releases_the_lease_at_shutdown_and_a_follower_leaves_it_alone() {
    let cluster = Cluster::new();
    let [leader, _follower] = leader_and_follower(&cluster).await;
    let other_follower = cluster.start("c", Link::Works);
    cluster.run_until(4).await;
    other_follower.shut_down().await;
    assert!(cluster.spec()["holderIdentity"].is_string());

    leader.shut_down().await;
    assert!(cluster.spec()["holderIdentity"].is_null());
    cluster.run_until(10).await;
    assert_eq!(cluster.log(), ["0s a starts", "4s a stops", "5s b starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_hangs_holds_up_the_shutdown_for_two_seconds() {
    let cluster = Cluster::new();
    let leader = cluster.start("a", Link::Works);
    cluster.run_until(1).await;
    leader.set_link(Link::Hangs);
    leader.shut_down().await;
    assert_eq!(cluster.log(), ["0s a starts", "1s a stops"]);
    assert_eq!(cluster.started.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn where_leases_stay_forbidden_only_an_optional_election_is_skipped() {
    let cluster = Cluster::new();
    let _optional = cluster.start("optional", Link::Answers(403));
    let _required = cluster.start_with("required", Link::Answers(403), Election::required);
    cluster.run_until(60).await;
    assert_eq!(cluster.log(), ["5s optional starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_has_seen_a_leader_waits_a_whole_duration_of_refusals() {
    let cluster = Cluster::new();
    let [_leader, follower] = leader_and_follower(&cluster).await;
    cluster.run_until(0).await;
    follower.set_link(Link::Answers(403));
    cluster.run_until(60).await;
    assert_eq!(cluster.log(), ["0s a starts", "16s b starts"]);
}

//! The timers of a cluster source, against a fake API server under a paused clock.

use std::sync::Mutex;

use http::Method;
use seedgate_core::config::{Reason, Warning};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::port_writer::{MIN_WRITE_INTERVAL, RESYNC_INTERVAL};
use super::*;
use crate::kube::fake_api::{FakeApi, Reply, Request, secs};
use crate::kube::object::Key;
use crate::routes::settings::LoadBalancer;
use crate::routes::tests::{exposed, service};

/// A cluster with `services` and the LoadBalancer `ns/lb`. Its watches bring no event.
///
/// Writes to the LoadBalancer get the codes of `failures` in turn, and succeed after them.
fn cluster(services: Vec<Value>, failures: &[u16]) -> FakeApi {
    let mut failures = Vec::from(failures).into_iter();
    let mut load_balancer = json!({
        "metadata": { "namespace": "ns", "name": "lb", "uid": "lb", "resourceVersion": "1" },
        "spec": { "ports": [] },
    });
    let list = |items| Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }));
    FakeApi::new(move |request| match request.method {
        Method::POST => Reply::ok(request.body.clone()),
        Method::PUT => {
            if let Some(code) = failures.next() {
                return Reply::error(code);
            }
            load_balancer = request.body.clone();
            Reply::ok(load_balancer.clone())
        }
        _ if request.uri.contains("watch=true") => {
            Reply::Watch { events: vec![], ends_at: Some(10) }
        }
        _ if request.uri.contains("/services/lb") => Reply::ok(load_balancer.clone()),
        _ if request.uri.starts_with("/api/v1/services") => list(services.clone()),
        _ => list(Vec::new()),
    })
}

fn with_load_balancer() -> Settings {
    let load_balancer = LoadBalancer { namespace: "ns".into(), name: "lb".into(), max_ports: None };
    Settings { load_balancer: Some(load_balancer), ..Settings::default() }
}

/// Reads and writes without a Lease until `script` ends. Returns the reports with their times.
async fn run(
    api: &FakeApi,
    settings: Settings,
    script: impl AsyncFnOnce(&State<'_>),
) -> Vec<(Duration, Report)> {
    let started = Instant::now();
    let reports = Mutex::new(Vec::new());
    let report = |report| reports.lock().unwrap().push((started.elapsed(), report));
    let state = State::new(&api.client, &settings, &report);
    let recorder = Recorder::new(&api.client);
    tokio::select! {
        biased;
        () = script(&state) => std::mem::take(&mut reports.lock().unwrap()),
        never = read(&state) => match never {},
        never = leader::run(&state, &recorder, None, CancellationToken::new()) => match never {},
    }
}

/// Exposes the Service `s<number>`, which has two routes with a port each.
fn add_service(state: &State<'_>, number: u8) {
    let name = format!("s{number}");
    let added = exposed(&service(&name, number, "NodePort", &[]));
    state.update(|planner| planner.set_service(&Key::new("ns", &name), added));
}

fn requests(api: &FakeApi, method: Method, path: &str) -> Vec<Request> {
    let all = api.requests().into_iter();
    all.filter(|request| request.method == method && request.uri.contains(path)).collect()
}

fn count(reports: &[(Duration, Report)], wanted: &Report) -> usize {
    reports.iter().filter(|(_, report)| report == wanted).count()
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[tokio::test(start_paused = true)]
async fn the_first_change_is_published_at_once_and_those_right_after_it_together() {
    let reports = run(&cluster(vec![], &[]), Settings::default(), async |state| {
        sleep(secs(1)).await;
        for number in 0..4 {
            add_service(state, number);
            sleep(millis(1)).await;
        }
        sleep(secs(1)).await;
        add_service(state, 0);
        sleep(secs(60)).await;
    })
    .await;

    let mut route_counts = Vec::new();
    for (at, report) in reports {
        if let Report::Config(config) = report {
            route_counts.push((at, config.routes.len()));
        }
    }
    assert_eq!(route_counts, [(secs(0), 0), (secs(1), 2), (secs(1) + publish::MIN_INTERVAL, 8)]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_new_ports_shares_one_write() {
    let api = cluster(vec![], &[]);
    run(&api, with_load_balancer(), async |state| {
        sleep(secs(1)).await;
        for number in 0..4 {
            add_service(state, number);
            sleep(millis(50)).await;
        }
        sleep(secs(60)).await;
    })
    .await;

    let port_count = |write: &Request| write.body["spec"]["ports"].as_array().unwrap().len();
    let writes = requests(&api, Method::PUT, "/services/lb");
    let writes: Vec<_> = writes.iter().map(|write| (write.at, port_count(write))).collect();
    assert_eq!(writes, [(secs(0), 3), (secs(1), 5), (secs(1) + MIN_WRITE_INTERVAL, 11)]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_retried_with_growing_delays_and_its_problem_then_goes() {
    let api = cluster(vec![], &[503, 503, 409]);
    let reports = run(&api, with_load_balancer(), async |_| sleep(secs(20)).await).await;

    let writes = requests(&api, Method::PUT, "/services/lb");
    let delays: Vec<Duration> = writes.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    assert_eq!(delays.len(), 3);
    assert!(delays[0] >= millis(50) && delays[2] >= 2 * delays[0], "{delays:?}");
    assert_eq!(count(&reports, &Report::PortsNotUpdated), 3);
    assert_eq!(count(&reports, &Report::PortsUpdated), 1);

    let mut reasons = Vec::new();
    for (_, report) in &reports {
        if let Report::LoadBalancerProblems(problems) = report {
            reasons.push(problems.first().map(|problem| problem.reason));
        }
    }
    let failed = Some("LoadBalancerNotUpdated");
    assert_eq!(reasons[..3], [failed, failed, None], "a conflict is no problem");
    assert_eq!(requests(&api, Method::POST, "/events").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn at_rest_the_load_balancer_is_read_again_but_not_written() {
    let api = cluster(vec![], &[]);
    run(&api, with_load_balancer(), async |_| sleep(RESYNC_INTERVAL * 7 / 2).await).await;

    let reads = requests(&api, Method::GET, "/services/lb");
    let times: Vec<Duration> = reads.iter().map(|read| read.at).collect();
    let period = MIN_WRITE_INTERVAL + RESYNC_INTERVAL;
    assert_eq!(times, [0, 1, 2, 3].map(|round| period * round));
    assert_eq!(requests(&api, Method::PUT, "/services/lb").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bind_failure_becomes_an_event_on_the_origin_of_its_route() {
    let api = cluster(vec![service("s", 0, "NodePort", &[])], &[]);
    let (failures, receiver) = watch::channel(Vec::new());
    let report = |report| {
        if let Report::Config(config) = report {
            let busy = Warning::new(Reason::PortUnavailable, "busy");
            let of_route = busy.to_problem(&config.routes[1].name);
            failures.send_replace(vec![of_route, busy.to_problem("port 6443")]);
        }
    };
    let source = ClusterSource::new(api.client.clone(), Settings::default(), None, receiver);
    tokio::select! {
        never = source.run(report, CancellationToken::new()) => match never {},
        () = sleep(secs(60)) => {}
    }

    let events = requests(&api, Method::POST, "/namespaces/ns/events");
    assert_eq!(events.len(), 1);
    assert_eq!(events[0].body["involvedObject"]["uid"], "s");
    assert_eq!(events[0].body["reason"], "PortUnavailable");
}

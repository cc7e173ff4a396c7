//! The recorder's timers, against a fake API server under a paused clock.

use seedgate_core::config::{OriginKind, Reason, Warning};
use serde_json::json;

use super::*;
use crate::kube::fake_api::{FakeApi, Reply, Request, secs};

fn warnings(services: &[&str]) -> Vec<OriginWarning> {
    let warning = |name: &&str| OriginWarning {
        origin: Origin::new(OriginKind::Service, "ns", name, "uid").into(),
        warning: Warning::new(Reason::NoNodePort, "a message"),
    };
    services.iter().map(warning).collect()
}

fn accepting() -> FakeApi {
    FakeApi::new(|request| Reply::ok(request.body.clone()))
}

/// Runs a recorder until `script` ends, and returns its requests.
async fn record(
    api: FakeApi,
    warnings: &watch::Sender<Vec<OriginWarning>>,
    script: impl Future<Output = ()>,
) -> Vec<Request> {
    let recorder = Recorder::new(&api.client);
    tokio::select! {
        never = recorder.record(warnings) => match never {},
        () = script => api.requests(),
    }
}

fn services(requests: &[Request]) -> Vec<&str> {
    requests.iter().map(|it| it.body["involvedObject"]["name"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_lasting_problem_is_sent_again_under_the_same_name_and_a_fixed_one_is_not() {
    let list = watch::Sender::new(warnings(&["lasting", "fixed"]));
    let half_an_hour = async {
        sleep(secs(300)).await;
        list.send_replace(warnings(&["lasting"]));
        sleep(secs(1490)).await;
    };
    let requests = record(accepting(), &list, half_an_hour).await;

    assert_eq!(services(&requests), ["lasting", "fixed", "lasting", "lasting"]);
    let name = |index: usize| requests[index].body["metadata"]["name"].as_str().unwrap();
    assert!(name(0).starts_with("lasting.") && name(1).starts_with("fixed."));
    assert_eq!([name(2), name(3)], [name(0); 2]);
    let object = json!({
        "apiVersion": "v1", "kind": "Service", "namespace": "ns", "name": "lasting", "uid": "uid",
    });
    assert_eq!(requests[0].body["involvedObject"], object);
}

#[tokio::test(start_paused = true)]
async fn events_are_paced_and_one_that_is_fixed_while_it_waits_is_never_sent() {
    let list = watch::Sender::new(warnings(&["a", "b", "c", "d"]));
    let fix_one = async {
        sleep(PACE * 3 / 2).await;
        list.send_replace(warnings(&["a", "b", "d"]));
        sleep(secs(60)).await;
    };
    let requests = record(accepting(), &list, fix_one).await;

    assert_eq!(services(&requests), ["a", "b", "d"]);
    let times: Vec<Duration> = requests.iter().map(|request| request.at).collect();
    assert_eq!(times, [Duration::ZERO, PACE, PACE * 2]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_retried_with_growing_delays_and_a_refusal_is_not_retried() {
    let api = FakeApi::scripted([503, 429, 504, 403, 409, 422].map(Reply::error));
    let list = watch::Sender::new(warnings(&["a", "b", "c"]));
    let requests = record(api, &list, sleep(secs(60))).await;

    assert_eq!(services(&requests), ["a", "a", "a", "a", "b", "c"]);
    let delays: Vec<Duration> = requests[..4].windows(2).map(|it| it[1].at - it[0].at).collect();
    assert!(delays[0] >= Duration::from_millis(50) && delays[2] >= 2 * delays[0], "{delays:?}");
}

#[tokio::test(start_paused = true)]
async fn a_request_without_an_answer_is_made_again() {
    let api = FakeApi::scripted([Reply::Never, Reply::error(409)]);
    let list = watch::Sender::new(warnings(&["a"]));
    let requests = record(api, &list, sleep(secs(60))).await;

    assert_eq!(services(&requests), ["a", "a"]);
}

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::*;
use crate::kube::fake_api::{FakeApi, Reply, secs};

/// Like a custom resource, it can't be parsed from a bookmark or an error.
#[derive(serde::Deserialize)]
struct Item {
    data: String,
}

fn all_for_controllers() -> Query<Item> {
    Query::all(&ApiResource::erase::<ConfigMap>(&()))
}

fn all() -> Query<Item> {
    let mut query = all_for_controllers();
    query.reader = Reader::Routes;
    query
}

fn only_a() -> Query<Item> {
    Query::one(&ApiResource::erase::<ConfigMap>(&()), "ns", "a")
}

fn object(name: &str, version: u64) -> Value {
    let metadata =
        json!({ "namespace": "ns", "name": name, "resourceVersion": version.to_string() });
    json!({ "metadata": metadata, "data": name })
}

fn page(names: &[&str], next: &str) -> Reply {
    let items: Vec<Value> = names.iter().map(|name| object(name, 1)).collect();
    Reply::ok(json!({ "metadata": { "resourceVersion": "1", "continue": next }, "items": items }))
}

fn event(kind: &str, object: Value) -> Value {
    json!({ "type": kind, "object": object })
}

/// A watch that sends each event at the given second, and then stays silent.
fn watch(events: &[(u64, Value)]) -> Reply {
    Reply::Watch { events: events.into(), ends_at: None }
}

fn watch_that_ends(second: u64) -> Reply {
    Reply::Watch { events: Vec::new(), ends_at: Some(second) }
}

/// Follows `query` for some seconds, and describes each update after the second in which it came.
async fn updates(api: &FakeApi, query: Query<Item>, seconds: u64) -> Vec<String> {
    let started = Instant::now();
    let mut seen = Vec::new();
    let describe = |update: Update<String>| {
        let text = match update {
            Update::Listed(items, version) => format!("listed [{}] @{version}", items.join(" ")),
            Update::Changed(key, Some(_), version) => format!("stored {key} @{version}"),
            Update::Changed(key, None, version) => format!("deleted {key} @{version}"),
            Update::Quiet(version) => format!("quiet @{version}"),
            Update::Failed(error) => error.to_string(),
            Update::Resumed => "resumed".into(),
        };
        seen.push(format!("{}s {text}", started.elapsed().as_secs()));
    };
    let relist = Notify::new();
    let following = follow(&api.client, query, &relist, |item: Item| Some(item.data), describe);
    _ = timeout(secs(seconds), following).await;
    seen
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_the_last_version_without_a_list() {
    let events = vec![
        (1, event("ADDED", object("c", 2))),
        (2, event("DELETED", object("a", 3))),
        (3, event("BOOKMARK", json!({ "metadata": { "resourceVersion": "9" } }))),
    ];
    let first_watch = Reply::Watch { events, ends_at: Some(20) };
    let api = FakeApi::scripted([page(&["a"], "more"), page(&["b"], ""), first_watch, watch(&[])]);

    let expected = ["0s listed [a b] @1", "1s stored ns/c @2", "2s deleted ns/a @3", "3s quiet @9"];
    assert_eq!(updates(&api, all().with_labels("mine"), 30).await, expected);
    let requests = api.requests();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|request| request.uri.contains("labelSelector=mine")));
    assert!(requests[1].uri.contains("continue=more"));
    assert!(requests[3].uri.ends_with("resourceVersion=9"));
}

#[tokio::test(start_paused = true)]
async fn a_list_without_an_answer_fails_at_its_deadline() {
    let api = FakeApi::scripted([Reply::Never, page(&["a"], ""), watch(&[])]);
    let late = "20s cannot list configmaps: the API server did not answer in time";
    assert_eq!(updates(&api, all(), 30).await, [late, "20s listed [a] @1"]);
}

#[tokio::test(start_paused = true)]
async fn for_routes_a_list_counts_only_once_its_watch_is_accepted() {
    let api = FakeApi::scripted([page(&["a"], ""), Reply::Never]);
    let late = "20s cannot watch configmaps: the API server did not answer in time";
    assert_eq!(updates(&api, all(), 30).await, [late]);
}

#[tokio::test(start_paused = true)]
async fn controllers_go_on_by_lists_while_watches_are_refused() {
    let refused = || Reply::error(403);
    let api = FakeApi::scripted([page(&["a"], ""), refused(), page(&["b"], ""), refused()]);
    let seen = updates(&api, all_for_controllers(), 1).await;
    assert_eq!([&seen[0], &seen[2]], ["0s listed [a] @1", "0s listed [b] @1"]);
    assert!(seen[1].starts_with("0s cannot watch configmaps"), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_controllers_watch_lasts_a_minute() {
    let api = FakeApi::scripted([page(&[], ""), watch(&[])]);
    let dead = "65s cannot watch configmaps: the API server did not answer in time";
    assert_eq!(updates(&api, all_for_controllers(), 66).await, ["0s listed [] @1", dead]);
    assert!(api.requests()[1].uri.contains("timeoutSeconds=60"));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_silent_past_its_end_is_dead() {
    let api = FakeApi::scripted([page(&["a"], ""), watch(&[]), page(&[], ""), watch(&[])]);
    let dead = "25s cannot watch configmaps: the API server did not answer in time";
    assert_eq!(updates(&api, all(), 30).await, ["0s listed [a] @1", dead, "25s listed [] @1"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_still_sends_past_its_end_is_alive() {
    let events = [(24, event("ADDED", object("a", 2))), (28, event("MODIFIED", object("a", 3)))];
    let api = FakeApi::scripted([page(&[], ""), watch(&events)]);
    let expected = ["0s listed [] @1", "24s stored ns/a @2", "28s stored ns/a @3"];
    assert_eq!(updates(&api, all(), 32).await, expected);
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_leads_to_a_list_and_is_no_failure() {
    let expired = event("ERROR", json!({ "status": "Failure", "code": 410, "metadata": {} }));
    let api =
        FakeApi::scripted([page(&["a"], ""), watch(&[(2, expired)]), page(&[], ""), watch(&[])]);
    assert_eq!(updates(&api, all(), 10).await, ["0s listed [a] @1", "2s listed [] @1"]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_server_is_asked_again_when_it_says_so_and_only_for_what_it_refused() {
    let details = json!({ "retryAfterSeconds": 7 });
    let busy = event("ERROR", json!({ "code": 429, "message": "Busy", "details": details }));
    let api = FakeApi::scripted([
        Reply::Busy(10),
        page(&["a"], ""),
        Reply::Busy(30),
        watch(&[(1, event("ADDED", object("b", 2))), (2, busy)]),
        watch(&[]),
    ]);
    let expected = [
        "0s cannot list configmaps: Too many requests",
        "10s cannot watch configmaps: Too many requests",
        "40s listed [a] @1",
        "41s stored ns/b @2",
        "42s cannot watch configmaps: Busy",
        "49s resumed",
    ];
    assert_eq!(updates(&api, all(), 60).await, expected);
    let requests = api.requests();
    assert!(requests.len() == 5 && requests[4].uri.ends_with("resourceVersion=2"), "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn watches_that_end_at_once_back_off_although_the_lists_work() {
    let api = FakeApi::new(|request| {
        if request.uri.contains("watch=true") { watch_that_ends(0) } else { page(&[], "") }
    });
    updates(&api, all(), 60).await;

    let lists: Vec<Duration> = api.requests().iter().step_by(2).map(|list| list.at).collect();
    let delays: Vec<Duration> = lists.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(delays[0] < secs(1) / 5, "{delays:?}");
    let longest = secs(5) / 2..secs(6);
    assert!(delays[6..].iter().all(|delay| longest.contains(delay)), "{delays:?}");
}

#[tokio::test(start_paused = true)]
async fn the_back_off_starts_again_after_a_watch_that_worked() {
    let outage = (0..8).map(|_| Reply::error(503));
    let api = FakeApi::scripted(outage.chain([page(&[], ""), watch(&[])]));
    updates(&api, all(), 60).await;

    let requests = api.requests();
    let watch_died = requests[9].at + secs(25);
    assert!(requests[10].at - watch_died < secs(1) / 5);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_too_long_is_asked_for_in_parts() {
    let too_long = Reply::ok(json!("x".repeat(8 << 20)));
    let api = FakeApi::scripted([too_long, page(&["a"], ""), watch(&[])]);
    assert_eq!(updates(&api, all(), 1).await, ["0s listed [a] @1"]);
    assert!(api.requests()[1].uri.contains("limit=63"));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_sends_more_than_the_one_object_is_refused() {
    let unrequested = "configmaps: the server sends objects that were not asked for";
    let api = FakeApi::scripted([page(&["a"], "more"), page(&["b"], "")]);
    assert_eq!(updates(&api, only_a(), 5).await, [format!("0s cannot list {unrequested}")]);

    let api = FakeApi::scripted([page(&[], ""), watch(&[(1, event("ADDED", object("b", 2)))])]);
    assert_eq!(updates(&api, only_a(), 5).await[1..], [format!("1s cannot watch {unrequested}")]);
}

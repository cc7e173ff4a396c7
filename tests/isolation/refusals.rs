//! Floods of refused requests are paced, bounded, and summed up in the log.

use seedgate_harness::hostile::{self, frames};
use seedgate_harness::traffic::{Client, Peer, Route, Way};
use seedgate_harness::wait;
use serde_json::Value;

use crate::{Fixture, take_turn};

const UNKNOWN: &str = "nobody.example.com:443";

fn lines_with(log: &[Value], field: &str, value: &str) -> Vec<Value> {
    log.iter().filter(|line| line[field] == value).cloned().collect()
}

fn connections(lines: &[Value]) -> u64 {
    lines.iter().map(|line| line["count"].as_u64().unwrap_or(1)).sum()
}

async fn assert_summed_up(routes: &[&Route], target: &str, reason: &str) {
    let _turn = take_turn().await;
    let mut fixture = Fixture::start(routes, "--handshake-timeout=1h").await;
    let _flood = hostile::refused_requests(fixture.proxy.tunneling_address(), target, 4, 8000, 1);
    for _ in 0..10 {
        fixture.assert_neighbour_is_served().await;
    }
    fixture.proxy.until_refused(reason, 32_000).await;
    assert!(fixture.proxy.metric("seedgate_http2_paced_total").await > 900);

    let log = wait::until_some("the log accounts for every connection", async || {
        let log = fixture.proxy.access_log(1).await;
        let all_refusals = connections(&lines_with(&log, "reason", reason)) == 32_000;
        (all_refusals && lines_with(&log, "route", "neighbour").len() == 40).then_some(log)
    })
    .await;
    let flood = lines_with(&log, "reason", reason);
    let (summaries, single): (Vec<_>, Vec<_>) =
        flood.into_iter().partition(|line| line["count"].is_u64());
    assert!(single.len() + summaries.len() < 5000, "{}", single.len());
    assert_eq!(summaries[0]["name"], target);
    let summarized = fixture.proxy.metric("seedgate_log_lines_summarized_total").await;
    assert_eq!(summarized, connections(&summaries));
}

#[tokio::test]
async fn pipelined_requests_for_an_unknown_name_cost_a_neighbour_no_line() {
    assert_summed_up(&[], UNKNOWN, "unknown_name").await;
}

#[tokio::test]
async fn requests_that_a_list_of_17_000_networks_denies_cost_a_neighbour_no_line() {
    let networks = (0..17_000).map(|at| format!("10.{}.{}.0/25", at / 256, at % 256));
    let route = Route::new("locked", &[]).with("allowFrom", networks.collect::<Vec<_>>());
    assert_summed_up(&[&route], &route.target(), "denied").await;
}

#[tokio::test]
async fn connections_that_are_only_refused_are_evicted_before_an_idle_agent() {
    let _turn = take_turn().await;
    let down = Route::new("down", &[]);
    let fixture = Fixture::start(&[&down], "--handshake-timeout=1h --max-pending=40").await;
    let agent = Client::of(&fixture.proxy);
    for _ in 0..2000 {
        agent.answer(Way::Http2, &down).await.unwrap_err();
    }

    let mut flood =
        hostile::refused_requests(fixture.proxy.tunneling_address(), UNKNOWN, 250, 8000, 1);
    wait::until("most are evicted", async || flood.active() <= 40).await;
    assert_eq!(agent.answer(Way::Http2, &fixture.neighbour).await.unwrap(), "neighbour");
}

#[tokio::test]
async fn a_connection_with_a_tunnel_is_paced_for_frames_that_mean_nothing_and_keeps_the_tunnel() {
    let _turn = take_turn().await;
    let fixture = Fixture::start(&[], "").await;
    let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.tunneling).await.unwrap());
    let opening = [frames::opening(&[]), frames::requests(&fixture.neighbour.target(), &[], 0)];
    let noise = frames::frame(0xfe, 0, 0, &[]);
    let data = frames::frame(0, 0, 1, b"the last word");
    client.tx.send(&[opening.concat(), noise.repeat(100_000), data].concat()).await.unwrap();

    let mut received = Vec::new();
    while !received.ends_with(b"the last word") {
        received.extend(client.rx.exact(1).await.unwrap());
    }
    assert!(fixture.proxy.metric("seedgate_http2_paced_total").await > 150);
}

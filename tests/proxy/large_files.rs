//! Routes files that are too large, or that are made to be slow.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use seedgate_harness::proxy::{Proxy, seedgate};
use seedgate_harness::traffic::{Client, Echo, Route, Way};

use crate::{Fixture, MIB};

const TOO_LARGE: &str = "larger than the limit of 16 MiB";

#[tokio::test]
async fn a_file_or_a_device_past_the_limit_leaves_the_last_good_routes() {
    for is_device in [false, true] {
        // The proxy would abort if it took the file in whole.
        let fixture = Fixture::wrapped("prlimit --data=300000000", "--workers=1").await;
        let new = fixture.proxy.folder.path().join("new");
        if is_device {
            symlink("/dev/zero", &new).unwrap();
        } else {
            File::create(&new).unwrap().set_len(600 * MIB as u64).unwrap();
        }
        fs::rename(new, fixture.proxy.path()).unwrap();
        fixture.proxy.process.until_output(TOO_LARGE).await;
        fixture.proxy.until_metric(r#"seedgate_route_problems{reason="BadRoutesFile"}"#, 1).await;
        fixture.assert_neighbour_is_served().await;
        fixture.proxy.set_file("routes: []").await;
    }
}

#[tokio::test]
async fn a_file_past_the_limit_at_the_start_is_an_error() {
    let text = format!("routes: []{}", " ".repeat(16 * MIB));
    let mut proxy = Proxy::launch(seedgate(""), &text, "", |_| ());
    assert_eq!(proxy.process.exit().await.code(), Some(2));
    assert!(proxy.process.stderr().contains(TOO_LARGE));
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn a_list_of_200000_names_is_served_whole() {
    let echo = Echo::start("a");
    let names: Vec<String> = (0..200_000).map(|number| format!("n{number}.example.com")).collect();
    let route = Route::new("n199999", &[echo.address]).with("sni", names);
    let proxy = Proxy::start(&[&route], "").await;
    assert_eq!(Client::of(&proxy).answer(Way::Sni, &route).await.unwrap(), "a");
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn problems_past_the_limit_are_counted() {
    let routes = (0..10_005).map(|number| format!("- {{name: r{number}, backends: []}}\n"));
    let text = format!("routes:\n{}", routes.collect::<String>());
    let proxy = Proxy::launch(seedgate(""), &text, "", |_| ()).ready().await;
    assert_eq!(proxy.metric(r#"seedgate_route_problems{reason="NoWayIn"}"#).await, 10_000);
    assert_eq!(proxy.metric(r#"seedgate_route_problems{reason="MoreProblems"}"#).await, 1);
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn names_past_the_limit_are_reported_and_not_resolved() {
    let names =
        |host: &str, last: u16| Vec::from_iter((1..=last).map(|port| format!("{host}:{port}")));
    let first = Route::new("first", &[]).with("backends", names("localhost", u16::MAX));
    let second = Route::new("second", &[]).with("backends", names("LOCALHOST", 20));
    let proxy = Proxy::start(&[&first, &second], "").await;
    proxy
        .process
        .until_output("LOCALHOST:2: only the first 65536 names of a file are resolved")
        .await;
    let unresolved = r#"seedgate_route_problems{subject="second",reason="UnresolvedBackend"}"#;
    assert_eq!(proxy.metric(unresolved).await, 10);
}

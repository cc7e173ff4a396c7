//! The routes file changes under traffic.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;

use seedgate_harness::process::output;
use seedgate_harness::proxy::{Proxy, get, routes_file, seedgate};
use seedgate_harness::traffic::{Client, Echo, Route, WAYS, Way};
use seedgate_harness::wait;

/// Ten rounds through each pairing of the route's backends with the number of other routes.
const CHANGES: usize = 240;

#[tokio::test]
async fn streams_on_every_way_in_survive_hundreds_of_changes() {
    let old = Echo::start("old");
    let new = Echo::start("new");
    let route = Route::new("own", &[old.address]);
    let others: Vec<_> =
        (0..7).map(|number| Route::new(&format!("other{number}"), &[new.address])).collect();
    let proxy = Proxy::start(&[&route], "--revoke-after=0s").await;
    let client = Client::of(&proxy);
    let peers =
        futures::future::try_join_all(WAYS.map(|way| client.reach(way, &route))).await.unwrap();

    let changes = Cell::new(0);
    let churn = async {
        let backends = [vec![new.address], vec![], vec![old.address, new.address]];
        for change in 0..CHANGES {
            let own = Route { backends: backends[change % 3].clone(), ..route.clone() };
            proxy.set_routes(&others[..change % 8].iter().chain([&own]).collect::<Vec<_>>()).await;
            changes.set(change + 1);
            if change % 100 == 0 {
                assert_eq!(get(proxy.health, "/healthz").await.unwrap().0, 200);
            }
        }
    };
    let streams = peers.into_iter().map(async |(mut peer, _)| {
        while changes.get() < CHANGES {
            peer.echoes(fastrand::usize(1..100_000)).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        peer.tx.finish().unwrap();
        peer.rx.expect_end().await;
    });
    tokio::join!(churn, futures::future::join_all(streams));
    proxy.until_ended("client_closed", 4).await;
}

#[tokio::test]
async fn a_rename_an_edit_and_a_symlink_swap_are_all_noticed() {
    let echo = Echo::start("a");
    let proxy = Proxy::start(&[], "").await;
    let client = Client::of(&proxy);
    let path = proxy.path();
    let folder = proxy.folder.path();
    let swap = |link: &str, target: &str| {
        symlink(target, folder.join("link")).unwrap();
        fs::rename(folder.join("link"), folder.join(link)).unwrap();
    };
    for way in ["rename", "edit", "mount", "swap"] {
        let route = Route::new(way, &[echo.address]);
        let text = routes_file([&route]);
        match way {
            "rename" => {
                fs::write(folder.join("new"), text).unwrap();
                fs::rename(folder.join("new"), &path).unwrap();
            }
            "edit" => fs::write(&path, text).unwrap(),
            _ => {
                fs::create_dir(folder.join(way)).unwrap();
                fs::write(folder.join(way).join("routes.yaml"), text).unwrap();
                swap("..data", way);
            }
        }
        if way == "mount" {
            swap("routes.yaml", "..data/routes.yaml");
        }
        wait::until(way, async || client.answer(Way::Sni, &route).await.is_ok()).await;
    }
}

#[tokio::test]
async fn a_broken_empty_or_missing_file_leaves_the_last_good_routes() {
    let fixture = crate::Fixture::start("").await;
    for (text, cause) in [
        (Some("routes:\n  - name: a\n    bakends: []\n"), "line 3"),
        (Some(""), "it is empty"),
        (None, "cannot read routes.yaml"),
    ] {
        match text {
            Some(text) => fs::write(fixture.proxy.path(), text).unwrap(),
            None => fs::remove_file(fixture.proxy.path()).unwrap(),
        }
        fixture.proxy.process.until_output(cause).await;
        fixture.assert_neighbour_is_served().await;
        assert_eq!(get(fixture.proxy.health, "/readyz").await.unwrap().0, 200);
    }
    fixture.proxy.set_file("routes: []").await;
    assert_eq!(fixture.proxy.metric("seedgate_routes").await, 0);
}

#[tokio::test]
async fn a_bad_file_at_the_start_is_an_error_with_its_line() {
    let text = "routes:\n  - name: a\n    port: 1\n    backends: 10.0.0.1\n";
    let mut proxy = Proxy::launch(seedgate(""), text, "", |_| ());
    assert_eq!(proxy.process.exit().await.code(), Some(2));
    let error = proxy.process.stderr();
    assert!(error.contains("has no port") && error.contains("line 4"), "{error}");

    let both = output(seedgate("").args(["serve", "--routes=a", "--lb-name=b"]), b"").await;
    assert!(both.stderr.contains("cannot be used with"), "{both:?}");
}

#[tokio::test]
async fn a_backend_may_be_a_name() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[]).with("backends", format!("localhost:{}", echo.address.port()));
    let proxy = Proxy::start(&[&route], "").await;
    assert_eq!(Client::of(&proxy).answer(Way::Sni, &route).await.unwrap(), "a");
}

//! A route's state, where no single backend or problem gives it away.

use std::fs;

use seedgate_harness::proxy::{Proxy, routes_file, seedgate};
use seedgate_harness::traffic::{Backend, Client, Route, Way};
use seedgate_harness::{ports, wait};
use serde_json::{Value, json};

use crate::report;

async fn first_route(proxy: &Proxy) -> Value {
    report(proxy, "/routes").await["items"][0].take()
}

#[tokio::test]
async fn five_dead_backends_are_down_until_one_accepts() {
    let addresses = [(); 5].map(|()| ports::free_address());
    let route = Route::new("a", &addresses);
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy);
    let before = jiff::Timestamp::now();
    client.answer(Way::Sni, &route).await.unwrap_err();

    let shown = first_route(&proxy).await;
    assert_eq!(shown["state"], "down");
    let times = shown["backends"].as_array().unwrap().iter().map(|it| &it["last_error_time"]);
    let times = Vec::from_iter(times.filter_map(Value::as_str));
    assert_eq!(times.len(), 3);
    assert!(times.iter().all(|time| time.parse::<jiff::Timestamp>().unwrap() > before));

    let _echoes = addresses.map(|address| Backend::at(address).echo("echo"));
    client.answer(Way::Sni, &route).await.unwrap();
    assert_ne!(first_route(&proxy).await["state"], "down");
}

#[tokio::test]
async fn five_frozen_backends_are_down() {
    let backends = [(); 5].map(|()| Backend::start());
    let route = Route::new("a", &backends.each_ref().map(|backend| backend.address));
    let proxy = Proxy::start(&[&route], "--first-byte-timeout=1s").await;
    let _waiting = Client::of(&proxy).open(Way::Sni, &route).await.unwrap();
    wait::until("it is down", async || first_route(&proxy).await["state"] == "down").await;
}

#[tokio::test]
async fn a_locked_route_from_the_saved_table_is_impaired() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("routes");
    let flags = format!("--routes={} --state-dir={}", file.display(), folder.path().display());
    let start = async || Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await;
    let locked = Route::new("a", &[ports::free_address()]).with("allowFrom", json!([]));
    fs::write(&file, routes_file([&locked])).unwrap();
    let proxy = start().await;
    wait::until("the table is saved", async || folder.path().join("table.json").exists()).await;
    drop(proxy);

    fs::write(&file, "routes: [").unwrap();
    let shown = first_route(&start().await).await;
    assert_eq!([&shown["state"], &shown["message"]], ["impaired", "The allow-list has no entry."]);
}

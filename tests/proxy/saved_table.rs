//! `--state-dir`, and what clients are told before the first sync.

use std::fs;
use std::path::Path;

use seedgate_harness::proxy::{Proxy, get, routes_file, seedgate};
use seedgate_harness::traffic::{Client, Echo, Refused, Route, WAYS, Way};
use seedgate_harness::wait;

/// The routes file is in `folder` too, so that each start has the same source.
fn flags(folder: &Path) -> String {
    format!("--routes={0}/routes --state-dir={0}/state", folder.display())
}

fn launch(folder: &Path) -> Proxy {
    Proxy::launch(seedgate(""), "", &flags(folder), |_| ())
}

async fn until_saved(folder: &Path, text: &str) {
    let table = folder.join("state/table.json");
    let is_saved = async || fs::read_to_string(&table).is_ok_and(|table| table.contains(text));
    wait::until(&format!("{text} is saved"), is_saved).await;
}

async fn until_problem(proxy: &Proxy, reason: &str) {
    proxy.until_metric(&format!("seedgate_route_problems{{reason=\"{reason}\"}}"), 1).await;
}

#[tokio::test]
async fn after_a_kill_the_saved_table_is_served_with_its_limits_until_the_source_is_back() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    fs::write(folder.join("routes"), routes_file([&route])).unwrap();
    let proxy = launch(folder).ready().await;
    until_saved(folder, "a.example.com").await;
    let limited = route.with("allowFrom", "127.0.1.0/24").with("maxConnections", 4);
    fs::write(folder.join("routes"), routes_file([&limited])).unwrap();
    until_saved(folder, "127.0.1.0/24").await;
    drop(proxy);

    fs::write(folder.join("routes"), "routes: [").unwrap();
    let proxy = launch(folder).ready().await;
    let allowed = Client::of(&proxy).from("127.0.1.5");
    let _open =
        futures::future::try_join_all(WAYS.map(|way| allowed.reach(way, &route))).await.unwrap();
    assert_eq!(allowed.answer(Way::Connect, &route).await, Err(Refused::Status(503)));
    assert_eq!(Client::of(&proxy).answer(Way::Connect, &route).await, Err(Refused::Status(403)));
    let newer = route.alias("newer");
    assert_eq!(allowed.answer(Way::Sni, &newer).await, Err(Refused::Alert(80)));
    assert_eq!(proxy.metric("seedgate_table_restored").await, 1);
    assert!(get(proxy.admin, "/status").await.unwrap().1.contains("the table saved at"));

    fs::write(folder.join("routes"), routes_file([&newer])).unwrap();
    proxy.until_metric("seedgate_table_restored", 0).await;
    assert_eq!(allowed.answer(Way::Sni, &newer).await.unwrap(), "a");
    assert_eq!(allowed.answer(Way::Sni, &route).await, Err(Refused::Alert(112)));
}

#[tokio::test]
async fn with_a_torn_table_and_no_api_clients_are_told_to_try_again() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("table.json"), r#"{"format":"seedg"#).unwrap();
    let dead = seedgate_harness::ports::free_address();
    let kubeconfig = folder.path().join("kubeconfig");
    let text = format!(
        "{{clusters: [{{name: c, cluster: {{server: 'http://{dead}'}}}}], current-context: c, \
         contexts: [{{name: c, context: {{cluster: c}}}}]}}"
    );
    fs::write(&kubeconfig, text).unwrap();
    let flags =
        format!("--kubeconfig={} --state-dir={}", kubeconfig.display(), folder.path().display());
    let mut command = seedgate("");
    command.env_clear();
    let proxy = Proxy::launch(command, "", &flags, |_| ());
    proxy.process.until_output("cannot list services").await;

    until_problem(&proxy, "SavedTableIgnored").await;
    assert_eq!(get(proxy.health, "/readyz?exclude=shutdown").await.unwrap().0, 503);
    let client = Client::of(&proxy);
    let route = Route::new("a", &[]);
    assert_eq!(client.answer(Way::Sni, &route).await, Err(Refused::Alert(80)));
    for way in [Way::Connect, Way::Http2] {
        assert_eq!(client.answer(way, &route).await, Err(Refused::Status(503)));
    }
    proxy.until_refused("not_synced", 3).await;
}

#[tokio::test]
async fn a_directory_that_cannot_be_written_is_reported_and_stops_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    fs::write(folder.path().join("routes"), routes_file([&route])).unwrap();
    fs::write(folder.path().join("state"), "a file").unwrap();
    let proxy = launch(folder.path()).ready().await;
    until_problem(&proxy, "TableNotSaved").await;
    assert_eq!(Client::of(&proxy).answer(Way::Sni, &route).await.unwrap(), "a");
}

#[tokio::test]
async fn a_saved_route_does_not_take_a_port_that_has_become_the_proxys_own() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let route = Route::new("a", &[]);
    fs::write(folder.join("routes"), routes_file([&route])).unwrap();
    let proxy = launch(folder).ready().await;
    until_saved(folder, "a.example.com").await;
    drop(proxy);

    fs::write(folder.join("routes"), "routes: []").unwrap();
    let flags = format!("{} --admin-port={}", flags(folder), route.port);
    let _proxy = Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await;
    assert_eq!(get(route.port, "/status").await.unwrap().0, 200);
}

//! Backends by name, in a network that has no resolver.

use std::fs;

use seedgate_harness::proxy::{Proxy, routes_file, seedgate};
use seedgate_harness::traffic::{Client, Echo, Route, Way};
use seedgate_harness::{net, wait};

#[test]
fn a_name_that_fails_at_the_start_keeps_the_saved_addresses() {
    net::isolated(async {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let start = async |route: &Route| {
            fs::write(folder.join("routes"), routes_file([route])).unwrap();
            let flags = format!("--routes={0}/routes --state-dir={0}", folder.display());
            Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await
        };
        let echo = Echo::start("a");
        let route = Route::new("a", &[echo.address]);
        let proxy = start(&route).await;
        wait::until("it is saved", async || folder.join("table.json").exists()).await;
        drop(proxy);

        let name = format!("gone.invalid:{}", echo.address.port());
        let proxy = start(&route.with("backends", name)).await;
        proxy.until_metric(r#"seedgate_route_problems{reason="UnresolvedBackend"}"#, 1).await;
        assert_eq!(Client::of(&proxy).answer(Way::Sni, &route).await.unwrap(), "a");
    });
}

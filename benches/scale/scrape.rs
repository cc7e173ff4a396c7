//! Whether scrapes of a large table delay traffic or health checks.

use std::cell::Cell;
use std::time::Duration;

use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::stats::percentile;
use seedgate_harness::traffic::{Client, Echo, Route, Way};
use seedgate_harness::{process, tools};
use tokio::time::Instant;

use crate::millis;

pub(crate) async fn run() {
    let echo = Echo::start("a");
    let route = Route::new("a", &[echo.address]);
    let portless = route.with("port", None::<u16>);
    let others: Vec<_> = (1..10_000)
        .map(|number| Route { name: format!("c{number}"), ..portless.clone() })
        .collect();
    let proxy = Proxy::start(&others.iter().chain([&route]).collect::<Vec<_>>(), "").await;
    let client = Client::of(&proxy);
    // A route has most of its series only once it has been used.
    for other in &others {
        client.answer(Way::Sni, other).await.unwrap();
    }
    let (mut peer, _) = client.reach(Way::Sni, &route).await.unwrap();
    println!(
        "\n| 10,000 routes | Round trip: p99 ms | Health check: p99 ms | Scrape: median ms |\n|---|--:|--:|--:|"
    );

    // A real Prometheus runs elsewhere, so the last scraper keeps out of the others' way.
    for (title, policy) in [
        ("Not scraped", None),
        ("Scraped without pause", Some("--other")),
        ("The same, the scraper on idle time only", Some("--idle")),
    ] {
        let done = Cell::new(false);
        let mut trips = Vec::new();
        let mut checks = Vec::new();
        let mut scrapes = Vec::new();
        let probe = async {
            for _ in 0..2000 {
                let started = Instant::now();
                peer.echoes(512).await.unwrap();
                trips.push(millis(started));
                let started = Instant::now();
                assert_eq!(get(proxy.health, "/healthz").await.unwrap().0, 200);
                checks.push(millis(started));
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            done.set(true);
        };
        // By curl, so that reading the reply doesn't delay the probes in this process.
        let scrape = async {
            let url = format!("http://127.0.0.1:{}/metrics", proxy.metrics);
            while let Some(policy) = policy.filter(|_| !done.get()) {
                let mut curl = tools::command("chrt");
                curl.args([policy, "0"]).arg(tools::find("curl"));
                curl.args(["-fsS", "-o", "/dev/null", "-w", "%{time_total}", &url]);
                let seconds: f64 = process::run(&mut curl).await.parse().unwrap();
                scrapes.push(seconds * 1e3);
            }
        };
        tokio::join!(probe, scrape);
        let scrape =
            policy.map_or(String::new(), |_| format!("{:.0}", percentile(&mut scrapes, 50)));
        println!(
            "| {title} | {:.2} | {:.2} | {scrape} |",
            percentile(&mut trips, 99),
            percentile(&mut checks, 99)
        );
    }
}

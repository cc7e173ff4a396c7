//! seedgate alone, at the size of a large seed. Arguments choose among `storm`, `scrape`,
//! `services`, `gateway`, `tenants`, `files` and `fleet`. docs/performance.md has the method.

mod files;
mod fleet;
mod gateway;
mod scrape;
mod services;
mod storm;
mod tenants;

use seedgate_harness::net;
use tokio::time::Instant;

fn main() {
    net::isolated_main(async {
        net::raise_descriptor_limit(19_000);
        let chosen: Vec<String> =
            std::env::args().skip(1).filter(|word| word != "--bench").collect();
        let wants = |name: &str| chosen.is_empty() || chosen.contains(&name.into());
        assert!(
            ["storm", "scrape", "services", "gateway", "tenants", "files", "fleet"]
                .into_iter()
                .any(wants),
            "no such benchmark"
        );
        if wants("storm") {
            storm::run().await;
        }
        if wants("scrape") {
            scrape::run().await;
        }
        if wants("services") {
            services::run().await;
        }
        if wants("gateway") {
            gateway::run().await;
        }
        if wants("tenants") {
            tenants::run().await;
        }
        if wants("files") {
            files::run().await;
        }
        if wants("fleet") {
            fleet::run().await;
        }
    });
}

fn mib(kib: u64) -> String {
    format!("{:.1}", kib as f64 / 1024.0)
}

fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

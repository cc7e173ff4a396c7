//! Each flood beside a well-behaved neighbour, against seedgate, Envoy and HAProxy.
//!
//! Arguments choose floods by name, `ONLY` is a comma list of contenders, and `SECONDS_EACH` sets
//! the length of a flood. docs/performance.md has the method.

mod cgroup;
#[path = "../contenders/mod.rs"]
#[expect(dead_code, reason = "the benchmark `compare` uses the rest")]
mod contenders;
mod floods;
mod neighbour;
mod report;
mod runs;

use std::env;
use std::time::Duration;

use seedgate_harness::net;

use floods::ROWS;

fn main() {
    net::isolated_main(async {
        contenders::take_load_core();
        net::raise_descriptor_limit(19_000);
        net::ip("link set lo mtu 1500").await;

        let chosen: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
        let names: Vec<_> = ROWS.iter().map(|row| row.name).collect();
        assert!(chosen.iter().all(|name| names.contains(&&**name)), "the floods are {names:?}");
        let only = env::var("ONLY").map(|list| list.to_lowercase()).ok();
        let seconds = env::var("SECONDS_EACH").map_or(15, |it| it.parse().expect("SECONDS_EACH"));
        let bench = runs::Bench::prepare(Duration::from_secs(seconds)).await;

        println!("{}", report::HEAD);
        let mut misses = Vec::new();
        for row in ROWS.iter().filter(|row| chosen.is_empty() || chosen.contains(&row.name.into()))
        {
            for &kind in row.contenders {
                if only.as_ref().is_none_or(|only| only.contains(&kind.name().to_lowercase())) {
                    let figures = bench.run(row, kind).await;
                    println!("| {} | {} | {figures} |", row.title, kind.name());
                    misses.extend(figures.misses().map(|miss| format!("{}: {miss}", row.name)));
                }
            }
        }
        assert!(misses.is_empty(), "seedgate has missed its targets: {misses:#?}");
    });
}

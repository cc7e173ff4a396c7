//! The pure steps of a connection, and of a change of routes.

use std::hint::black_box;
use std::sync::Arc;

use criterion::Criterion;
use seedgate_core::Table;
use seedgate_core::config::{BackendGroup, Config, HostName, Origin, OriginKind, RouteConfig};
use seedgate_core::sniff::hello::Sniffer;
use seedgate_harness::traffic::padded_hello;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    hello(&mut criterion);
    look_up(&mut criterion);
    build(&mut criterion);
    criterion.final_summary();
}

fn route(number: u16, host: &str) -> Arc<RouteConfig> {
    let namespace = format!("cluster-{number}");
    let origin = Origin::new(OriginKind::Service, &namespace, "apiserver-external", "");
    let target = format!("apiserver-external.{namespace}.svc.cluster.local:443");
    let addresses = (1..=3).map(|last| ([10, 0, 0, last], number).into()).collect();
    let mut route = RouteConfig::new(format!("{origin}:443"), origin.into());
    route.sni = vec![host.parse::<HostName>().unwrap().into()];
    route.tunnel = vec![target.parse().unwrap()];
    route.backends = vec![BackendGroup::new(addresses)];
    Arc::new(route)
}

fn config(count: u16) -> Config {
    let routes = (0..count).map(|number| route(number, &format!("c{number}.seed.example.com")));
    Config::new(Vec::new(), routes.collect())
}

fn hello(criterion: &mut Criterion) {
    let bytes = padded_hello("c1.seed.example.com", 1400);
    let mut group = criterion.benchmark_group("hello");
    group.bench_function("whole", |bencher| {
        bencher.iter(|| Sniffer::default().sniff(black_box(&bytes)).unwrap().unwrap());
    });
    group.bench_function("byte by byte", |bencher| {
        bencher.iter(|| {
            let mut sniffer = Sniffer::default();
            (1..=bytes.len())
                .find_map(|length| sniffer.sniff(black_box(&bytes[..length])).unwrap())
                .unwrap()
        });
    });
}

fn look_up(criterion: &mut Criterion) {
    let mut config = config(10_000);
    config.routes.push(route(10_000, "*.wild.example.com"));
    let table = Table::default().next(config).unwrap();
    let mut group = criterion.benchmark_group("look-up among 10000");
    for (case, host) in [
        ("exact", "c7777.seed.example.com"),
        ("wildcard", "a.b.wild.example.com"),
        ("miss", "a.b.example.org"),
    ] {
        let host: HostName = host.parse().unwrap();
        assert_eq!(table.by_host(&host).is_none(), case == "miss");
        group.bench_function(case, |bencher| bencher.iter(|| table.by_host(black_box(&host))));
    }
}

fn build(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("table");
    for count in [2000, 10_000] {
        let mut config = config(count);
        group.bench_function(format!("first of {count}"), |bencher| {
            bencher.iter(|| Table::default().next(config.clone()).unwrap());
        });
        let table = Table::default().next(config.clone()).unwrap();
        config.routes[7] = route(7, "changed.example.com");
        group.bench_function(format!("one change in {count}"), |bencher| {
            bencher.iter(|| table.next(config.clone()).unwrap());
        });
    }
}

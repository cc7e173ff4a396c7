//! The pure steps of a connection, and of a change of routes.

use std::hint::black_box;
use std::sync::Arc;

use criterion::Criterion;
use seedgate_core::Table;
use seedgate_core::config::{HostName, RouteSpec};
use seedgate_core::sniff::hello::Sniffer;
use seedgate_harness::traffic::padded_hello;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    hello(&mut criterion);
    look_up(&mut criterion);
    build(&mut criterion);
    criterion.final_summary();
}

fn spec(number: u16, host: &str) -> Arc<RouteSpec> {
    Arc::new(RouteSpec {
        name: format!("cluster-{number}/apiserver-external:443"),
        sni: vec![host.parse().unwrap()],
        tunnel: vec![
            format!("apiserver-external.cluster-{number}.svc.cluster.local:443").parse().unwrap(),
        ],
        backends: (1..=3).map(|last| ([10, 0, 0, last], number).into()).collect(),
        ..RouteSpec::default()
    })
}

fn specs(count: u16) -> Vec<Arc<RouteSpec>> {
    (0..count).map(|number| spec(number, &format!("c{number}.seed.example.com"))).collect()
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
    let mut specs = specs(10_000);
    specs.push(spec(10_000, "*.wild.example.com"));
    let table = Table::default().followed_by(specs).unwrap();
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
        let mut specs = specs(count);
        group.bench_function(format!("first of {count}"), |bencher| {
            bencher.iter(|| Table::default().followed_by(specs.clone()).unwrap());
        });
        let table = Table::default().followed_by(specs.clone()).unwrap();
        specs[7] = spec(7, "changed.example.com");
        group.bench_function(format!("one change in {count}"), |bencher| {
            bencher.iter(|| table.followed_by(specs.clone()).unwrap());
        });
    }
}

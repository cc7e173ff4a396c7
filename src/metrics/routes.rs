//! The series of each route.
//!
//! Those by way, by reason and by latency appear with their first use, which keeps the scrape of a
//! large table small.

use std::fmt;

use seedgate_core::metrics::Writer;
use seedgate_core::stats::{Latencies, PerWay, RouteStats};
use seedgate_core::{End, Route, Table, Way};

type Label<'a> = (&'static str, &'a str);

pub(super) fn write(out: &mut Writer<'_>, table: &Table) -> fmt::Result {
    out.gauges(
        "seedgate_connections_open",
        "Open connections and tunnels.",
        by_way(table, |stats| &stats.open),
    )?;
    out.counters(
        "seedgate_connections",
        "Connections and tunnels that asked for the route.",
        by_way(table, |stats| &stats.total),
    )?;
    out.counters(
        "seedgate_bytes",
        "Bytes passed on: up to backends, down to clients.",
        bytes(table),
    )?;
    out.counters("seedgate_connection_ends", "How the route's connections ended.", ends(table))?;
    out.gauges(
        "seedgate_route_buffer_memory_bytes",
        "What the route holds of the memory budget, if anything.",
        by_route(table, Route::buffer_memory).filter(|&(_, bytes)| bytes > 0),
    )?;
    out.counters(
        "seedgate_dial_failures",
        "Attempts to reach a backend that failed.",
        by_route(table, |route| route.stats().dial_failures.get()),
    )?;
    out.counters(
        "seedgate_unanswered_connections",
        "Connections that a backend accepted and then ended or left unanswered, if any.",
        by_route(table, |route| route.stats().unanswered.get()).filter(|&(_, count)| count > 0),
    )?;
    out.histograms(
        "seedgate_dial_duration_seconds",
        "The time of successful dials.",
        by_route(table, |route| &route.stats().dials).filter(|(_, dials)| has_samples(dials)),
    )?;
    out.gauges(
        "seedgate_backends",
        "The route's backends.",
        by_route(table, |route| route.backends().len()),
    )?;
    out.gauges(
        "seedgate_backends_healthy",
        "Backends that are neither ejected nor failing their check.",
        by_route(table, |route| route.backends().filter(|backend| backend.is_healthy()).count()),
    )
}

fn by_route<'a, Value>(
    table: &'a Table,
    value: impl Fn(&'a Route) -> Value,
) -> impl Iterator<Item = ([Label<'a>; 1], Value)> {
    table.routes().iter().map(move |route| ([label(route)], value(route)))
}

fn by_way(
    table: &Table,
    counts: fn(&RouteStats) -> &PerWay,
) -> impl Iterator<Item = ([Label<'_>; 2], u64)> {
    table.routes().iter().flat_map(move |route| {
        let stats = route.stats();
        let used = Way::ALL.into_iter().filter(|&way| stats.total.of(way).get() > 0);
        used.map(move |way| ([label(route), ("way", way.as_str())], counts(stats).of(way).get()))
    })
}

fn bytes(table: &Table) -> impl Iterator<Item = ([Label<'_>; 2], u64)> {
    table.routes().iter().flat_map(|route| {
        let [up, down] = &route.stats().bytes;
        [
            ([label(route), ("direction", "up")], up.get()),
            ([label(route), ("direction", "down")], down.get()),
        ]
    })
}

fn ends(table: &Table) -> impl Iterator<Item = ([Label<'_>; 2], u64)> {
    table.routes().iter().flat_map(|route| {
        let counts = End::ALL.iter().map(|&end| (end, route.stats().ends.of(end).get()));
        let seen = counts.filter(|&(_, count)| count > 0);
        seen.map(|(end, count)| ([label(route), ("reason", end.as_str())], count))
    })
}

fn has_samples(latencies: &Latencies) -> bool {
    latencies.buckets().any(|(_, count)| count > 0)
}

fn label(route: &Route) -> Label<'_> {
    ("route", route.name())
}

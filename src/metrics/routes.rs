//! The series of each route. Ways, reasons and latencies appear with their first use.

use std::fmt;

use seedgate_core::stats::{PerWay, RouteStats};
use seedgate_core::{End, Route, Table, Way};

use super::writer::Writer;

pub(super) fn write(out: &mut Writer<'_>, table: &Table) -> fmt::Result {
    let routes = || table.routes().iter().map(|route| (("route", route.name()), &**route));
    let each = |value: fn(&Route) -> u64| routes().map(move |(name, route)| ([name], value(route)));
    let by_way = |counts: fn(&RouteStats) -> &PerWay| {
        routes().flat_map(move |(name, route)| {
            let used = Way::ALL.into_iter().filter(|&way| route.stats().total.of(way).get() > 0);
            used.map(move |way| {
                ([name, ("way", way.as_str())], counts(route.stats()).of(way).get())
            })
        })
    };
    let bytes = routes().flat_map(|(name, route)| {
        let directions = ["up", "down"].into_iter().zip(&route.stats().bytes);
        directions.map(move |(direction, bytes)| ([name, ("direction", direction)], bytes.get()))
    });
    let ends = routes().flat_map(|(name, route)| {
        let counts = End::ALL.iter().map(|&end| (end, route.stats().ends.of(end).get()));
        let seen = counts.filter(|&(_, count)| count > 0);
        seen.map(move |(end, count)| ([name, ("reason", end.as_str())], count))
    });
    let dials = routes().map(|(name, route)| ([name], &route.stats().dials));
    let dials = dials.filter(|(_, dials)| dials.buckets().any(|(_, count)| count > 0));

    out.gauges(
        "seedgate_connections_open",
        "Open connections and tunnels.",
        by_way(|stats| &stats.open),
    )?;
    out.counters(
        "seedgate_connections",
        "Connections and tunnels that asked for the route.",
        by_way(|stats| &stats.total),
    )?;
    out.counters("seedgate_bytes", "Bytes passed on: up to backends, down to clients.", bytes)?;
    out.counters("seedgate_connection_ends", "How the route's connections ended.", ends)?;
    out.gauges(
        "seedgate_route_buffer_memory_bytes",
        "What the route holds of the memory budget, if anything.",
        each(|route| route.buffer_memory() as u64).filter(|&(_, bytes)| bytes > 0),
    )?;
    out.counters(
        "seedgate_dial_failures",
        "Attempts to reach a backend that failed.",
        each(|route| route.stats().dial_failures.get()),
    )?;
    out.histograms("seedgate_dial_duration_seconds", "The time of successful dials.", dials)?;
    out.gauges(
        "seedgate_backends",
        "The route's backends.",
        each(|route| route.backends().len() as u64),
    )?;
    out.gauges(
        "seedgate_backends_healthy",
        "Backends whose last dial did not fail.",
        each(|route| route.backends().filter(|backend| backend.is_healthy()).count() as u64),
    )
}

//! The series of the data plane as a whole.

use std::fmt;

use seedgate_core::metrics::{Writer, saturating};
use seedgate_core::{End, Proxy};

pub(super) fn write(out: &mut Writer<'_>, proxy: &Proxy) -> fmt::Result {
    let stats = proxy.stats();
    let usage = proxy.usage();
    let refusals = End::ALL.iter().filter(|end| end.is_refusal());
    out.counters(
        "seedgate_refusals",
        "Connections and tunnels that reached no backend.",
        refusals.map(|&end| ([("reason", end.as_str())], stats.ends.of(end).get())),
    )?;
    out.gauge("seedgate_admitted_connections", "Connections with a route.", usage.connections)?;
    out.gauge("seedgate_max_connections", "The cap on those.", saturating(usage.max_connections))?;
    out.gauge("seedgate_pending_connections", "Connections without a route.", usage.pending)?;
    out.gauge(
        "seedgate_buffer_memory_bytes",
        "What is held of the memory budget.",
        usage.buffer_memory,
    )?;
    out.gauge(
        "seedgate_max_buffer_memory_bytes",
        "The memory budget.",
        saturating(usage.max_buffer_memory),
    )?;
    out.counters(
        "seedgate_buffer_memory_actions",
        "Connections and tunnels that were slowed or reset to keep the memory budget.",
        [
            ([("action", "slowed")], usage.memory_slowdowns),
            ([("action", "reset")], usage.memory_resets),
        ],
    )?;
    out.counter(
        "seedgate_http2_paced",
        "Times that an HTTP/2 connection had to wait for its turn.",
        usage.http2_paced,
    )?;
    out.counter(
        "seedgate_failovers",
        "Times that a connection went on to another backend after one had accepted it.",
        stats.failovers.get(),
    )?;
    out.counter(
        "seedgate_failovers_held_back",
        "Failovers that were delayed or dropped to keep their route's retry budget.",
        stats.failovers_held_back.get(),
    )?;
    out.counters(
        "seedgate_health_checks",
        "Active checks of backends.",
        [
            ([("result", "passed")], stats.health_checks_passed.get()),
            ([("result", "failed")], stats.health_checks_failed.get()),
        ],
    )?;
    out.counter(
        "seedgate_health_checks_delayed",
        "Times that a check was put off because too many were due.",
        stats.health_checks_delayed.get(),
    )?;
    out.counter("seedgate_probes", "Connections that left without a byte.", stats.probes.get())?;
    out.counter(
        "seedgate_accept_failures",
        "Failed calls to accept.",
        stats.accept_failures.get(),
    )?;
    out.counter(
        "seedgate_http2_errors",
        "HTTP/2 connections closed for breaking the protocol or a flood guard.",
        stats.http2_errors.get(),
    )?;
    out.counters(
        "seedgate_relayed_bytes",
        "Bytes passed on, by how they were moved.",
        [
            ([("method", "splice")], stats.spliced_bytes.get()),
            ([("method", "copy")], stats.copied_bytes.get()),
        ],
    )?;
    out.gauges(
        "seedgate_pipes",
        "Pipes for splicing.",
        [([("state", "busy")], usage.pipes_busy), ([("state", "idle")], usage.pipes_idle)],
    )?;
    out.counter(
        "seedgate_pipe_fallbacks",
        "Bulk reads copied for want of a pipe.",
        usage.pipe_fallbacks,
    )
}

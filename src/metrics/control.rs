//! The series of the control plane: how current the routes are, and what is written back.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use seedgate_core::metrics::Writer;

use crate::state::ProxyState;

pub(super) fn write(out: &mut Writer<'_>, state: &ProxyState) -> fmt::Result {
    let routing = &state.routing;
    let table = state.proxy.table();
    out.gauge("seedgate_ready", "Whether /readyz says yes.", u64::from(state.readiness().is_ok()))?;
    out.gauge("seedgate_routes", "Routes in the table.", table.routes().len())?;
    out.gauge(
        "seedgate_table_age_seconds",
        "The time since the routes last changed.",
        table.age().as_secs_f64(),
    )?;
    let outage = routing.outage();
    out.gauge(
        "seedgate_source_stale_seconds",
        "For how long the source of routes has been unreadable; 0 while it is followed.",
        outage.map_or(0.0, |outage| outage.since.elapsed().as_secs_f64()),
    )?;

    out.gauge(
        "seedgate_table_restored",
        "Whether the table is the one that an earlier run saved.",
        u64::from(routing.is_restored()),
    )?;

    let problems = routing.problems();
    let mut counts = BTreeMap::<_, u64>::new();
    for problem in &problems {
        let labels = [("subject", problem.subject.as_str()), ("reason", problem.reason)];
        *counts.entry(labels).or_default() += 1;
    }
    out.gauges("seedgate_route_problems", "What keeps routes from being served as asked.", counts)?;

    out.gauge(
        "seedgate_leader",
        "Whether this replica writes to the API server.",
        u64::from(routing.is_leader.load(Relaxed)),
    )?;
    out.counters(
        "seedgate_load_balancer_updates",
        "Attempts to update the ports of the LoadBalancer Service.",
        [
            ([("result", "ok")], routing.lb_updates.load(Relaxed)),
            ([("result", "failed")], routing.lb_update_failures.load(Relaxed)),
        ],
    )
}

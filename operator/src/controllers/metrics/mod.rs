//! The operator's metrics. They are read from the controllers' caches at each scrape, so a
//! resource's series come and go with it.

mod clusters;
mod global_services;
mod labels;
mod proxies;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use seedgate_core::metrics::Writer;

use super::context::{Context, is_live};
use crate::kube::cache::{Cache, Kind};
use crate::kube::object::Key;
use crate::kube::reconcile::passes;

/// Only the leader runs the controllers, so this is alive exactly while the replica leads.
static CONTEXT: Mutex<Weak<Context>> = Mutex::new(Weak::new());

/// Writes the series of this process's controllers. It may run on any thread.
pub fn write(out: &mut Writer<'_>) -> fmt::Result {
    let context = CONTEXT.lock().unwrap().upgrade();
    out.gauge(
        "seedgate_operator_leader",
        "Whether this replica runs the controllers.",
        u64::from(context.is_some()),
    )?;
    let passes = passes::counts().into_iter().map(|((controller, outcome), count)| {
        ([("controller", controller), ("outcome", outcome.as_str())], count)
    });
    out.counters("seedgate_operator_passes", "Passes of the controllers.", passes)?;
    context.map_or(Ok(()), |context| write_as_leader(out, &context))
}

/// Makes scrapes read from `context` until it is dropped.
pub(super) fn report_on(context: &Arc<Context>) {
    *CONTEXT.lock().unwrap() = Arc::downgrade(context);
}

fn write_as_leader(out: &mut Writer<'_>, context: &Context) -> fmt::Result {
    out.gauge(
        "seedgate_operator_synced",
        "Whether all that remote clusters depend on has been listed.",
        u64::from(context.is_synced()),
    )?;
    out.gauges(
        "seedgate_operator_watch_failing",
        "Whether the last list or watch has failed.",
        [
            is_failing(&[&context.proxies]),
            is_failing(&[&context.clusters]),
            is_failing(&[&context.global_services]),
            is_failing(&[&context.secrets]),
            is_failing(&[&context.services]),
            is_failing(&[&context.hub_reports]),
            is_failing(&[&context.slices, &context.hub_slices]),
        ],
    )?;
    proxies::write(out, live(&context.proxies), &context.secrets)?;
    clusters::write(out, &live(&context.clusters))?;
    global_services::write(out, &live(&context.global_services))
}

fn is_failing<K: Kind>(caches: &[&Cache<K>]) -> ([(&'static str, String); 1], u64) {
    let has_outage = caches.iter().any(|cache| cache.outage().is_some());
    ([("resource", K::plural(&()).into_owned())], has_outage.into())
}

/// The status of a resource that is being deleted is no longer kept current, so it is left out.
fn live<K: Kind>(cache: &Cache<K>) -> Vec<(Key, Arc<K>)> {
    let live = cache.list().into_iter().filter(|it| is_live(&**it));
    live.map(|resource| (Key::of(&*resource), resource)).collect()
}

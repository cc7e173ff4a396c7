//! Ends all connections, evenly over time, so that their clients don't all come back at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::End;
use crate::proxy::Shared;
use crate::relay::CUT_PATIENCE;

const STEP: Duration = Duration::from_millis(50);

/// Returns when no connection is left, or after `timeout`.
///
/// The oldest go first: they are watches, which never end by themselves, while a young one is
/// likely a request that will. Each that ends by itself buys the others time.
pub(crate) async fn drain(shared: &Arc<Shared>, timeout: Duration) {
    shared.ports.lock().unwrap().close();
    shared.draining.send_replace(true);

    let started = Instant::now();
    // The last ones need a moment to flush.
    let spread = timeout - (timeout / 10).min(CUT_PATIENCE + 2 * STEP);
    let mut total = 0;
    while started.elapsed() < timeout && !shared.is_empty() {
        let mut open = shared.registry.all();
        open.retain(|connection| !connection.cut.has_fired());
        total = total.max(open.len());

        let left = 1.0 - started.elapsed().div_duration_f64(spread).min(1.0);
        let surplus = open.len().saturating_sub((total as f64 * left).ceil() as usize);
        if surplus > 0 {
            open.select_nth_unstable_by_key(surplus - 1, |connection| connection.visit.started);
            open[..surplus].iter().for_each(|connection| connection.cut.fire(End::Drained));
        }
        drop(open);
        tokio::time::sleep(STEP).await;
    }
}

//! The retry budget, which keeps failovers from adding to the load of a route that is overloaded.
//!
//! A failover that is answered gives its permit back at once. One that fails too keeps it for the
//! first-byte timeout, however fast it failed. So only useless failovers have a limited rate.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::dial::{Dial, Dialer};
use crate::stats::ProxyStats;

const PERMITS_PER_ROUTE: usize = 32;

/// The right to one failover.
pub(crate) struct RetryPermit(oneshot::Sender<()>);

impl Dialer {
    /// A permit for `dial`, or `None` if it has no backend to try or the budget is spent.
    ///
    /// It waits for a permit only on behalf of a backend that is not ejected.
    pub(crate) async fn permit_retry(
        &self,
        dial: &Dial<'_>,
        stats: &ProxyStats,
    ) -> Option<RetryPermit> {
        if !self.has_backend_for(dial) {
            return None;
        }
        let permits = &dial.route.state.retry_permits;
        let permits = permits.get_or_init(|| Arc::new(Semaphore::new(PERMITS_PER_ROUTE)));
        if let Ok(permit) = Arc::clone(permits).try_acquire_owned() {
            return Some(self.hold(permit));
        }
        stats.failovers_held_back.add(1);
        if !self.has_backend_for(&Dial { avoids_ejected: true, ..*dial }) {
            return None;
        }
        let permit = timeout_at(dial.deadline, Arc::clone(permits).acquire_owned()).await;
        let permit = permit.ok()?.ok()?;
        // The other backends may have been ejected during the wait.
        self.has_backend_for(dial).then(|| self.hold(permit))
    }

    fn hold(&self, permit: OwnedSemaphorePermit) -> RetryPermit {
        let due = Instant::now() + self.first_byte_timeout;
        let (answer, answered) = oneshot::channel();
        tokio::spawn(async move {
            if answered.await.is_err() {
                sleep_until(due).await;
            }
            drop(permit);
        });
        RetryPermit(answer)
    }
}

impl RetryPermit {
    /// Gives the permit back at once, because the new backend has answered.
    pub(crate) fn refund(self) {
        _ = self.0.send(());
    }
}

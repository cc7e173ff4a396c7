//! Finds out whether an ejected backend is back, so that no client has to wait for that.
//!
//! The backend gets a copy of a client's ClientHello, on a connection that leads nowhere.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::balance::sample;
use super::connect::{ConnectError, connect};
use super::dial::{Dial, Dialer};
use crate::limits::PendingPermit;
use crate::table::{Backend, BackendError, Route};

impl Dialer {
    /// Starts the trial of one of the route's other backends, if one is due.
    ///
    /// The trial counts as a pending connection, for which `enter_pending` is called.
    pub(crate) fn start_due_trial(
        &self,
        dial: &Dial<'_>,
        in_use: &Backend,
        hello: &[u8],
        enter_pending: impl FnOnce() -> PendingPermit,
    ) {
        let started = Instant::now();
        let backends = sample(dial.route.shared_backends());
        let mut others = backends.filter(|backend| backend.address() != in_use.address());
        let Some(backend) = others.find(|backend| backend.claim_trial(started)) else { return };
        if !self.is_still_listed(dial.route, backend) {
            return;
        }

        let backend = Arc::clone(backend);
        let opening = [dial.header, hello].concat();
        let permit = enter_pending();
        permit.charge(opening.len());
        let Self { connect_timeout, first_byte_timeout, .. } = *self;
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = greet(&backend, &opening, connect_timeout, first_byte_timeout) => outcome,
                _ = permit.evicted() => return,
            };
            match outcome {
                Ok(()) => backend.record_answer(),
                Err(ConnectError::Backend(error)) => backend.record_failure(error, started),
                Err(ConnectError::Shortage) => {}
            }
        });
    }

    /// A waiting client's route may be out of date, and the address may be another pod's by now.
    fn is_still_listed(&self, route: &Route, backend: &Backend) -> bool {
        let table = self.table.load();
        let Some(present) = table.by_name(route.name()) else { return false };
        present.backends().any(|listed| listed.address() == backend.address())
    }
}

async fn greet(
    backend: &Backend,
    opening: &[u8],
    connect_timeout: Duration,
    first_byte_timeout: Duration,
) -> Result<(), ConnectError> {
    let socket = connect(None, backend.address(), connect_timeout, opening, true).await?;
    let answer = timeout(first_byte_timeout, socket.peek(&mut [0])).await;
    match answer.map_err(|_| BackendError::FirstByteTimeout)?? {
        0 => Err(BackendError::Closed.into()),
        _ => Ok(()),
    }
}

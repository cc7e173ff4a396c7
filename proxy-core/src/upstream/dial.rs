//! Connects to one of a route's backends, and tries others if that fails.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::attempts::Attempts;
use super::balance::{choose, choose_group};
use super::connect::{ConnectError, connect};
use crate::config::Settings;
use crate::end::End;
use crate::socket::Socket;
use crate::table::{Backend, BackendError, BackendGuard, CurrentTable, Route};

/// Opens connections to backends.
pub(crate) struct Dialer {
    pub(super) table: CurrentTable,
    pub(super) connect_timeout: Duration,
    pub(super) first_byte_timeout: Duration,
    max_dials_per_route: usize,
    /// Notified when a forwarded connection waits, or fails, with no address left to try.
    pub(crate) out_of_addresses: Notify,
}

/// What one connection asks of the [`Dialer`].
#[derive(Clone, Copy)]
pub(crate) struct Dial<'a> {
    pub(crate) route: &'a Route,
    pub(crate) attempts: &'a Attempts,
    /// What the backend gets before the client's bytes.
    pub(crate) header: &'a [u8],
    /// When to stop waiting in a queue.
    pub(crate) deadline: Instant,
    /// The caller promises to send at once.
    pub(crate) sends_first: bool,
    /// The caller has a backend that may yet answer, and won't leave it for an ejected one.
    pub(crate) avoids_ejected: bool,
}

/// A connection to a backend.
pub(crate) struct Upstream {
    pub(crate) socket: Socket,
    pub(crate) backend: BackendGuard,
    /// When its dial began.
    pub(crate) started: Instant,
}

impl Dialer {
    pub(crate) fn new(table: &CurrentTable, settings: &Settings) -> Self {
        Self {
            table: Arc::clone(table),
            connect_timeout: settings.connect_timeout,
            first_byte_timeout: settings.first_byte_timeout,
            max_dials_per_route: settings.max_dials_per_route,
            out_of_addresses: Notify::new(),
        }
    }

    /// Waits in the route's dial queue, then tries backends until one accepts.
    ///
    /// The queue keeps a route whose backends don't answer from tying up descriptors and ports.
    pub(crate) async fn dial(&self, dial: Dial<'_>) -> Result<Upstream, End> {
        let permits = &dial.route.state.dial_permits;
        let permits = permits.get_or_init(|| Arc::new(Semaphore::new(self.max_dials_per_route)));
        let Ok(_permit) = timeout_at(dial.deadline, permits.acquire()).await else {
            return Err(End::DialQueueTimeout);
        };
        if dial.route.is_forwarded() {
            // The box keeps this step's memory out of all other connections.
            return Box::pin(self.race(&dial)).await;
        }
        self.try_backends(&dial).await
    }

    /// Whether `dial` would find a backend to try.
    pub(crate) fn has_backend_for(&self, dial: &Dial<'_>) -> bool {
        self.with_next_backend(dial, |_| ()).is_some()
    }

    async fn try_backends(&self, dial: &Dial<'_>) -> Result<Upstream, End> {
        let Dial { route, attempts, header, sends_first, .. } = *dial;
        loop {
            let started = Instant::now();
            let Some(backend) = self.with_next_backend(dial, |next| next.acquire(started)) else {
                return Err(dial.failure());
            };
            attempts.begin();
            let (name, address) = (Some(route.name()), backend.address());
            match connect(name, address, self.connect_timeout, header, sends_first).await {
                Ok(socket) => {
                    route.stats().dials.record(started.elapsed());
                    return Ok(dial.record_accept(socket, backend, started));
                }
                Err(ConnectError::Shortage) => return Err(End::ProxyFull),
                Err(ConnectError::Backend(error)) => dial.record_failure(&backend, error, started),
            }
        }
    }

    /// Chooses among the route's present backends, which may have been replaced during a wait.
    fn with_next_backend<T>(
        &self,
        dial: &Dial<'_>,
        take: impl FnOnce(&Arc<Backend>) -> T,
    ) -> Option<T> {
        let draw = dial.attempts.next_draw()?;
        let table = self.table.load();
        let route = table.by_name(dial.route.name()).map_or(dial.route, Arc::as_ref);
        let group = choose_group(route, draw);

        // Where clients send ClientHellos, a copy of one tries an ejected backend in their place.
        let client_trial_at = (!route.carries_tls()).then(Instant::now);
        let failures = dial.attempts.failures();
        let in_use = dial.attempts.backend();
        let choose_whose_error_is = |wanted: Option<BackendError>| {
            choose(group, |backend| {
                let standing = backend.standing(client_trial_at);
                let is_avoided = dial.avoids_ejected && standing.is_ejected;
                let address = backend.address();
                let is_wanted = failures.error_of(address) == wanted && in_use != Some(address);
                (is_wanted && !is_avoided).then_some(standing)
            })
        };
        // When all have failed, one that timed out is tried again: its backlog may have been full.
        let untried = choose_whose_error_is(None);
        untried.or_else(|| choose_whose_error_is(Some(BackendError::ConnectTimeout))).map(take)
    }
}

impl Dial<'_> {
    pub(super) fn record_accept(
        &self,
        socket: Socket,
        backend: BackendGuard,
        started: Instant,
    ) -> Upstream {
        backend.record_accept();
        self.route.set_exhausted(false);
        self.attempts.record_accept(backend.backend());
        Upstream { socket, backend, started }
    }

    pub(super) fn record_failure(&self, backend: &Backend, error: BackendError, started: Instant) {
        backend.record_failure(error, started);
        self.attempts.record_failure(backend.address(), error);
        self.route.stats().dial_failures.add(1);
        if self.attempts.is_last() {
            self.route.set_exhausted(true);
        }
    }

    /// The end of a connection that has no backend left to try.
    pub(super) fn failure(&self) -> End {
        match self.attempts.failures().last_error() {
            None => End::NoBackend,
            Some(BackendError::NoSourcePort) => End::NoSourcePort,
            Some(_) => End::DialFailed,
        }
    }
}

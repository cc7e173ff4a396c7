//! One backend's load and health, which follow its address from table to table.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::health::{BackendError, Failure, Health};

/// A new apiserver has cold caches and no connections, so "fewest connections" would overload it.
const SLOW_START: Duration = Duration::from_secs(30);

/// One address of a route.
#[derive(Debug)]
pub struct Backend {
    address: SocketAddr,
    open: AtomicU32,
    /// The dials and ClientHellos that wait for its answer.
    unanswered: AtomicU32,
    /// Whether it has opened the last tunnel that it was asked for.
    is_proven: AtomicBool,
    /// When its slow start began, if it has one.
    slow_start: Option<Instant>,
    /// `None` while nothing is held against it, which is so for nearly all backends.
    health: Mutex<Option<Box<Health>>>,
}

/// Counts one connection in a backend's load, from the dial on.
#[derive(Debug)]
pub(crate) struct BackendGuard {
    backend: Arc<Backend>,
    is_unanswered: AtomicBool,
    awaits_verdict: AtomicBool,
}

/// What speaks against giving a backend a client. Of two backends, the lesser is the better.
///
/// A failed check weighs more, because no failover follows if such a backend takes the client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    pub(crate) fails_check: bool,
    pub(crate) is_ejected: bool,
}

impl Backend {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its open connections, with those being dialled.
    pub fn open(&self) -> u32 {
        self.open.load(Relaxed)
    }

    /// False from a failure until it answers again, and while it fails its active check.
    pub fn is_healthy(&self) -> bool {
        self.last_error().is_none()
    }

    /// Why it is not healthy.
    pub fn last_error(&self) -> Option<BackendError> {
        self.health.lock().unwrap().as_ref()?.error()
    }

    /// The failure that is held against it, and how long ago that was.
    ///
    /// This is [`Self::last_error`], or else one timed-out dial, which leaves it healthy.
    pub fn last_failure(&self) -> Option<(BackendError, Duration)> {
        let failure = self.health.lock().unwrap().as_ref()?.last_failure()?;
        Some((failure.error, failure.time.elapsed()))
    }

    pub(crate) fn new(address: SocketAddr, slow_start: Option<Instant>) -> Self {
        Self {
            address,
            open: AtomicU32::new(0),
            unanswered: AtomicU32::new(0),
            is_proven: AtomicBool::new(false),
            slow_start,
            health: Mutex::new(None),
        }
    }

    pub(crate) fn unanswered(&self) -> u32 {
        self.unanswered.load(Relaxed)
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.is_proven.load(Relaxed)
    }

    pub(crate) fn set_proven(&self, is_proven: bool) {
        self.is_proven.store(is_proven, Relaxed);
    }

    /// With `client_trial_at`, a backend whose trial is due by then counts as not ejected.
    pub(crate) fn standing(&self, client_trial_at: Option<Instant>) -> Standing {
        let Some(health) = &*self.health.lock().unwrap() else { return Standing::default() };
        let is_on_trial = client_trial_at.is_some_and(|now| health.is_trial_due(now));
        Standing {
            fails_check: health.failed_check.is_some(),
            is_ejected: health.is_ejected() && !is_on_trial,
        }
    }

    /// Takes the backend for one connection, which counts as unanswered from now on.
    pub(crate) fn acquire(self: &Arc<Self>, now: Instant) -> BackendGuard {
        self.amend(|health| health.begin_client_trial(now));
        self.open.fetch_add(1, Relaxed);
        self.unanswered.fetch_add(1, Relaxed);
        BackendGuard {
            backend: Arc::clone(self),
            is_unanswered: AtomicBool::new(true),
            awaits_verdict: AtomicBool::new(true),
        }
    }

    /// True if the backend is ejected, and the caller is the one to find out whether it is back.
    pub(crate) fn claim_trial(&self, now: Instant) -> bool {
        let mut is_due = false;
        self.amend(|health| {
            is_due = health.is_trial_due(now);
            if is_due {
                health.begin_own_trial(now);
            }
        });
        is_due
    }

    /// A dial has succeeded. That ends no ejection: the kernel accepts for a frozen process too.
    pub(crate) fn record_accept(&self) {
        self.amend(|health| health.timed_out = None);
    }

    /// Ends an ejection for which an accepted connection is proof enough.
    pub(crate) fn forget_failed_dials(&self) {
        self.amend(Health::forget_failed_dials);
    }

    pub(crate) fn record_answer(&self) {
        self.amend(Health::record_answer);
    }

    /// Holds the failure of an attempt that began at `started` against the backend.
    pub(crate) fn record_failure(&self, error: BackendError, started: Instant) {
        self.set_proven(false);
        self.health.lock().unwrap().get_or_insert_default().record_failure(error, started);
    }

    /// Sets the verdict of the active check.
    pub(crate) fn record_check(&self, failure: Option<Failure>) {
        match failure {
            Some(_) => self.health.lock().unwrap().get_or_insert_default().failed_check = failure,
            None => self.amend(|health| health.failed_check = None),
        }
    }

    /// How much of its slow start has passed: 0 at the beginning, and 1 or more at the end.
    pub(crate) fn slow_start_progress(&self, now: Instant) -> f32 {
        self.slow_start.map_or(1.0, |began| (now - began).div_duration_f32(SLOW_START))
    }

    /// Changes what is held against the backend, if anything is.
    fn amend(&self, change: impl FnOnce(&mut Health)) {
        self.health.lock().unwrap().take_if(|health| {
            change(health);
            health.is_spotless()
        });
    }
}

impl BackendGuard {
    pub(crate) fn backend(&self) -> &Arc<Backend> {
        &self.backend
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.is_unanswered.load(Relaxed)
    }

    /// Says whether the backend owes this connection an answer.
    pub(crate) fn set_unanswered(&self, is_unanswered: bool) {
        if self.is_unanswered() == is_unanswered {
            return;
        }
        self.is_unanswered.store(is_unanswered, Relaxed);
        if is_unanswered {
            self.backend.unanswered.fetch_add(1, Relaxed);
        } else {
            self.backend.unanswered.fetch_sub(1, Relaxed);
        }
    }

    pub(crate) fn awaits_verdict(&self) -> bool {
        self.awaits_verdict.load(Relaxed)
    }

    /// Nothing that happens on this connection from now on bears on the backend's health.
    pub(crate) fn close_verdict(&self) {
        self.set_unanswered(false);
        self.awaits_verdict.store(false, Relaxed);
    }

    /// The backend has served this connection.
    pub(crate) fn settle(&self) {
        self.close_verdict();
        self.backend.record_answer();
    }
}

impl Deref for BackendGuard {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

impl Drop for BackendGuard {
    fn drop(&mut self) {
        self.set_unanswered(false);
        self.backend.open.fetch_sub(1, Relaxed);
    }
}

//! One backend's load and health, which follow its address from table to table.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

/// A new apiserver has cold caches and no connections, so "fewest connections" would overload it.
const SLOW_START: Duration = Duration::from_secs(30);

/// How long a backend is ejected after a failed dial. It doubles with each failure.
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const LONGEST_EJECTION: Duration = Duration::from_secs(8);

/// One address of a route.
#[derive(Debug)]
pub struct Backend {
    address: SocketAddr,
    open: AtomicU32,
    /// When its slow start began, if it has one.
    slow_start: Option<Instant>,
    /// Set from a failed dial until one succeeds. Boxed, because few backends have one.
    ejection: Mutex<Option<Box<Ejection>>>,
}

/// Counts one connection in a backend's load, from the dial on.
#[derive(Debug)]
pub(crate) struct BackendGuard(Arc<Backend>);

#[derive(Debug)]
struct Ejection {
    since: Instant,
    duration: Duration,
    until: Instant,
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

    /// False from a failed dial until one succeeds.
    pub fn is_healthy(&self) -> bool {
        self.ejection.lock().unwrap().is_none()
    }

    pub(crate) fn new(address: SocketAddr, slow_start: Option<Instant>) -> Self {
        Self { address, open: AtomicU32::new(0), slow_start, ejection: Mutex::new(None) }
    }

    /// Takes the backend for one connection.
    pub(crate) fn acquire(self: &Arc<Self>, now: Instant) -> BackendGuard {
        // One connection finds out whether an ejected backend is back. The others need not wait.
        if let Some(ejection) = &mut *self.ejection.lock().unwrap() {
            ejection.until = ejection.until.max(now + FIRST_EJECTION);
        }
        self.open.fetch_add(1, Relaxed);
        BackendGuard(Arc::clone(self))
    }

    pub(crate) fn record_success(&self) {
        *self.ejection.lock().unwrap() = None;
    }

    /// Ejects the backend, for a dial that began at `dial_started`.
    pub(crate) fn record_failure(&self, dial_started: Instant) {
        let mut ejection = self.ejection.lock().unwrap();
        let duration = match &*ejection {
            None => FIRST_EJECTION,
            // Dials that were under way together count as one failure.
            Some(last) if dial_started < last.since => return,
            Some(last) => LONGEST_EJECTION.min(last.duration * 2),
        };
        let since = Instant::now();
        *ejection = Some(Box::new(Ejection { since, duration, until: since + duration }));
    }

    pub(crate) fn is_ejected(&self, now: Instant) -> bool {
        self.ejection.lock().unwrap().as_ref().is_some_and(|ejection| now < ejection.until)
    }

    /// How much of its slow start has passed: 0 at the beginning, and 1 or more at the end.
    pub(crate) fn slow_start_progress(&self, now: Instant) -> f32 {
        self.slow_start.map_or(1.0, |began| (now - began).div_duration_f32(SLOW_START))
    }
}

impl Deref for BackendGuard {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.0
    }
}

impl Drop for BackendGuard {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn backend() -> Arc<Backend> {
        Arc::new(Backend::new(([127, 0, 0, 1], 1).into(), None))
    }

    async fn seconds_ejected(backend: &Backend) -> u64 {
        let start = Instant::now();
        while backend.is_ejected(Instant::now()) {
            advance(SECOND).await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn an_ejection_doubles_to_its_limit_and_a_success_ends_it() {
        let backend = backend();
        for expected in [1, 2, 4, 8, 8] {
            backend.record_failure(Instant::now());
            assert_eq!(seconds_ejected(&backend).await, expected);
            assert!(!backend.is_healthy());
        }
        backend.record_success();
        assert!(backend.is_healthy());
        backend.record_failure(Instant::now());
        assert_eq!(seconds_ejected(&backend).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn dials_that_fail_together_are_one_failure() {
        let backend = backend();
        let started = Instant::now();
        advance(SECOND).await;
        for _ in 0..5 {
            backend.record_failure(started);
        }
        assert_eq!(seconds_ejected(&backend).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn after_an_ejection_one_connection_tries_the_backend_and_others_stay_away() {
        let backend = backend();
        backend.record_failure(Instant::now());
        advance(SECOND).await;
        assert!(!backend.is_ejected(Instant::now()));

        let trial = backend.acquire(Instant::now());
        assert!(backend.is_ejected(Instant::now()));
        assert_eq!(backend.open(), 1);
        drop(trial);
        assert_eq!(backend.open(), 0);
    }
}

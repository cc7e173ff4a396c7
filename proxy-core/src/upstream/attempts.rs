//! The backends that one connection has tried.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use crate::table::{Backend, BackendError, MAX_ATTEMPTS};

/// The backends that have failed one connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Failures {
    /// Each backend once, with its last error.
    list: [Option<(SocketAddr, BackendError)>; MAX_ATTEMPTS],
    last_error: Option<BackendError>,
}

#[derive(Debug)]
pub(crate) struct Attempts(Mutex<State>);

#[derive(Debug)]
struct State {
    /// The random number that chooses the connection's group of backends.
    draw: u32,
    begun: u8,
    accepted_by: Option<Arc<Backend>>,
    failures: Option<Box<Failures>>,
}

impl Failures {
    /// The backends, in the order in which they were first tried.
    pub fn backends(&self) -> impl Iterator<Item = SocketAddr> {
        self.list.into_iter().flatten().map(|(address, _)| address)
    }

    /// `None` if no backend has failed.
    pub fn last_error(&self) -> Option<BackendError> {
        self.last_error
    }

    pub(super) fn error_of(&self, backend: SocketAddr) -> Option<BackendError> {
        let mut failures = self.list.iter().flatten();
        failures.find(|(address, _)| *address == backend).map(|&(_, error)| error)
    }

    fn add(&mut self, backend: SocketAddr, error: BackendError) {
        let mut places = self.list.iter_mut();
        if let Some(place) = places.find(|place| place.is_none_or(|(known, _)| known == backend)) {
            *place = Some((backend, error));
        }
        self.last_error = Some(error);
    }
}

impl Attempts {
    pub(crate) fn new() -> Self {
        let draw = fastrand::u32(..);
        Self(Mutex::new(State { draw, begun: 0, accepted_by: None, failures: None }))
    }

    /// The last backend that accepted the connection.
    pub(crate) fn backend(&self) -> Option<SocketAddr> {
        self.0.lock().unwrap().accepted_by.as_ref().map(|backend| backend.address())
    }

    pub(crate) fn failures(&self) -> Failures {
        self.0.lock().unwrap().failures.as_deref().copied().unwrap_or_default()
    }

    pub(crate) fn record_accept(&self, backend: &Arc<Backend>) {
        self.0.lock().unwrap().accepted_by = Some(Arc::clone(backend));
    }

    pub(crate) fn record_failure(&self, backend: SocketAddr, error: BackendError) {
        self.0.lock().unwrap().failures.get_or_insert_default().add(backend, error);
    }

    /// Whether the connection has begun its last attempt.
    pub(crate) fn is_last(&self) -> bool {
        self.next_draw().is_none()
    }

    /// The number that chooses the group of the next attempt, or `None` if no attempt is left.
    pub(super) fn next_draw(&self) -> Option<u32> {
        let state = self.0.lock().unwrap();
        (usize::from(state.begun) < MAX_ATTEMPTS).then_some(state.draw)
    }

    pub(super) fn begin(&self) {
        self.0.lock().unwrap().begun += 1;
    }
}

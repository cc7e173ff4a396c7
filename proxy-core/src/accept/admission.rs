//! Shares the process's descriptors out, so that neither strangers nor one tenant can take all.
//!
//! A connection without a route has a seat in the lobby. When that is full the oldest has to go,
//! not the newest: an honest client needs its seat for a moment, and a dribbling one for long.
//! With its route a connection trades the seat for a place under the caps, which nothing evicts.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::live::Cut;
use crate::table::Route;
use crate::{End, Settings};

/// What the lobby may hold of hellos and heads. Evicting for bytes spares the small ones.
const LOBBY_BYTES: usize = 32 << 20;
/// A post-quantum hello is under 2 KiB.
const SMALL: usize = 2 << 10;

pub(crate) struct Admission {
    descriptors: usize,
    max_connections: usize,
    max_per_route: Option<usize>,
    max_pending: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By order of arrival.
    lobby: BTreeMap<u64, Waiter>,
    arrivals: u64,
    lobby_bytes: usize,
    /// Evicted, but not gone yet.
    leaving: usize,
    connections: usize,
    listeners: usize,
}

struct Waiter {
    cut: Arc<Cut>,
    bytes: usize,
}

/// A connection's seat in the lobby.
pub(crate) struct Seat {
    admission: Arc<Admission>,
    number: u64,
    pub(crate) eviction: Arc<Cut>,
}

impl Admission {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            descriptors: settings.descriptors,
            max_connections: settings.max_connections.unwrap_or(usize::MAX),
            max_per_route: settings.max_connections_per_route,
            max_pending: settings.max_pending,
            state: Mutex::default(),
        }
    }

    pub(crate) fn seat(self: &Arc<Self>) -> Seat {
        let eviction = Arc::new(Cut::default());
        let mut state = self.state.lock().unwrap();
        state.arrivals += 1;
        let number = state.arrivals;
        state.lobby.insert(number, Waiter { cut: Arc::clone(&eviction), bytes: 0 });
        // Those who are being admitted still have their seats, but are counted as connections too.
        let free = self.descriptors.saturating_sub(state.listeners + 2 * state.connections);
        while state.lobby.len() > self.max_pending.min(free).max(1) {
            let oldest = *state.lobby.keys().next().expect("the lobby is not empty");
            state.evict(oldest);
        }
        Seat { admission: Arc::clone(self), number, eviction }
    }

    /// Takes a place under the global cap and the route's. Give it back with [`Self::release`].
    pub(crate) fn admit(&self, route: &Route) -> Result<(), End> {
        let mut state = self.state.lock().unwrap();
        let cap = self.cap(&state);
        let own_cap = route.spec.max_connections.map(|cap| cap as usize);
        // Rounded up to a hundred, so that a small proxy's one route may have all of it.
        let route_cap =
            own_cap.or(self.max_per_route).unwrap_or((cap - cap / 10).next_multiple_of(100));
        if state.connections >= cap {
            return Err(End::ProxyFull);
        }
        if route.state.admitted.load(Relaxed) >= route_cap {
            return Err(End::RouteFull);
        }
        state.connections += 1;
        route.state.admitted.fetch_add(1, Relaxed);
        Ok(())
    }

    pub(crate) fn release(&self, route: &Route) {
        route.state.admitted.fetch_sub(1, Relaxed);
        self.state.lock().unwrap().connections -= 1;
    }

    /// Connections with a route, their cap, and connections without one.
    pub(crate) fn census(&self) -> (usize, usize, usize) {
        let state = self.state.lock().unwrap();
        (state.connections, self.cap(&state), state.lobby.len() + state.leaving)
    }

    pub(super) fn is_evicting(&self) -> bool {
        self.state.lock().unwrap().leaving > 0
    }

    pub(super) fn has_room_for_listener(&self, listeners: usize) -> bool {
        listeners < self.descriptors / 2
    }

    pub(super) fn set_listeners(&self, listeners: usize) {
        self.state.lock().unwrap().listeners = listeners;
    }

    /// A part of the descriptors is always the lobby's: a full proxy can still say that it is full.
    fn cap(&self, state: &State) -> usize {
        let lobby = (self.descriptors / 32).clamp(8, 1024);
        self.max_connections.min(self.descriptors.saturating_sub(state.listeners + lobby) / 2)
    }
}

impl State {
    fn evict(&mut self, number: u64) {
        if let Some(waiter) = self.lobby.remove(&number) {
            self.lobby_bytes -= waiter.bytes;
            self.leaving += 1;
            waiter.cut.fire(End::Evicted);
        }
    }
}

impl Seat {
    /// Records that the connection holds a buffer of `bytes`.
    pub(crate) fn weigh(&self, bytes: usize) {
        if bytes <= SMALL {
            return;
        }
        let mut state = self.admission.state.lock().unwrap();
        let Some(waiter) = state.lobby.get_mut(&self.number) else { return };
        let before = std::mem::replace(&mut waiter.bytes, bytes);
        state.lobby_bytes = state.lobby_bytes + bytes - before;
        while state.lobby_bytes > LOBBY_BYTES {
            let heavy = state.lobby.iter().find(|(_, waiter)| waiter.bytes > 0);
            let oldest = *heavy.expect("somebody holds the bytes").0;
            state.evict(oldest);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.admission.state.lock().unwrap();
        match state.lobby.remove(&self.number) {
            Some(waiter) => state.lobby_bytes -= waiter.bytes,
            None => state.leaving -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn over_the_byte_limit_the_oldest_large_buffer_goes_and_no_small_one() {
        let admission = Arc::new(Admission::new(&Settings::default()));
        let seats = [SMALL, LOBBY_BYTES / 2, LOBBY_BYTES / 2, SMALL + 1].map(|bytes| {
            let seat = admission.seat();
            seat.weigh(bytes);
            seat
        });
        assert_eq!(
            seats.each_ref().map(|seat| seat.eviction.has_fired()),
            [false, true, false, false]
        );
        drop(seats);
        assert_eq!(admission.census().2, 0);
        assert_eq!(admission.state.lock().unwrap().lobby_bytes, 0);
    }
}

//! Chooses a backend, and remembers which ones fail.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A new apiserver has cold caches and no connections, so "fewest connections" would swamp it.
const SLOW_START: Duration = Duration::from_secs(30);

/// The rest after a failed dial. It doubles with each failure, up to the longest.
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(8);

/// One choice looks at no more backends than this, however many a tenant lists.
const CONSIDERED: usize = 64;

/// One address of a route.
#[derive(Debug)]
pub struct Backend {
    address: SocketAddr,
    open: AtomicU32,
    /// When it joined a route that had backends already.
    joined: Option<Instant>,
    bench: Mutex<Option<Box<Bench>>>,
}

#[derive(Debug)]
struct Bench {
    since: Instant,
    rest: Duration,
    until: Instant,
}

/// One connection's share of a backend's load, from the dial on.
pub(crate) struct Lease(Arc<Backend>);

/// Takes the less busy of two random backends that are not among `tried`.
///
/// The two may be the same one. That keeps even the busiest reachable, which konnectivity agents
/// need: they redial until they have met every server. Benched backends are the last resort.
pub(crate) fn choose(backends: &[Arc<Backend>], tried: &[SocketAddr]) -> Option<Lease> {
    let now = Instant::now();
    let start = if backends.len() > CONSIDERED { fastrand::usize(..backends.len()) } else { 0 };
    let (before, after) = backends.split_at(start);
    let considered = || after.iter().chain(before).take(CONSIDERED);
    let untried = || considered().filter(|backend| !tried.contains(&backend.address));
    let mut candidates: Vec<_> = untried().filter(|backend| !backend.is_resting(now)).collect();
    if candidates.is_empty() {
        candidates.extend(untried());
    }
    let [first, second] = [*fastrand::choice(&candidates)?, *fastrand::choice(&candidates)?];
    let by_load = fastrand::f32() < first.warmth(now).min(second.warmth(now));
    let chosen = if by_load && second.open() < first.open() { second } else { first };

    // One connection finds out whether it is back; the others needn't wait with it.
    if let Some(bench) = &mut *chosen.bench.lock().unwrap() {
        bench.until = bench.until.max(now + FIRST_REST);
    }
    chosen.open.fetch_add(1, Relaxed);
    Some(Lease(Arc::clone(chosen)))
}

impl Backend {
    pub(super) fn new(address: SocketAddr, joined: Option<Instant>) -> Self {
        Self { address, open: AtomicU32::new(0), joined, bench: Mutex::new(None) }
    }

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
        self.bench.lock().unwrap().is_none()
    }

    pub(crate) fn answered(&self) {
        *self.bench.lock().unwrap() = None;
    }

    /// Benches it, for a dial that began at `dialled`.
    pub(crate) fn failed(&self, dialled: Instant) {
        let mut bench = self.bench.lock().unwrap();
        let rest = match &*bench {
            None => FIRST_REST,
            // The dials that were under way together are one failure.
            Some(bench) if dialled < bench.since => return,
            Some(bench) => LONGEST_REST.min(bench.rest * 2),
        };
        let since = Instant::now();
        *bench = Some(Box::new(Bench { since, rest, until: since + rest }));
    }

    fn is_resting(&self, now: Instant) -> bool {
        self.bench.lock().unwrap().as_ref().is_some_and(|bench| now < bench.until)
    }

    /// Grows from 0 to 1 over the slow start. A cold backend gets a random share, and no more.
    fn warmth(&self, now: Instant) -> f32 {
        self.joined.map_or(1.0, |joined| (now - joined).div_duration_f32(SLOW_START))
    }
}

impl Deref for Lease {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backend(port: u16, open: u32, joined: Option<Instant>) -> Arc<Backend> {
        let backend = Backend::new(([127, 0, 0, 1], port).into(), joined);
        backend.open.store(open, Relaxed);
        Arc::new(backend)
    }

    /// Of 1,000 choices.
    fn share_of_first(backends: &[Arc<Backend>]) -> usize {
        fastrand::seed(1);
        (0..1000).filter(|_| choose(backends, &[]).unwrap().address == backends[0].address).count()
    }

    #[test]
    fn the_busier_backend_gets_less_but_stays_reachable() {
        let share = share_of_first(&[backend(1, 500, None), backend(2, 0, None)]);
        assert!((200..300).contains(&share), "{share}");
    }

    #[test]
    fn each_of_very_many_backends_is_chosen_in_time() {
        fastrand::seed(1);
        let backends: Vec<_> = (0..500).map(|port| backend(port, 0, None)).collect();
        let chosen = (0..10_000).map(|_| choose(&backends, &[]).unwrap().address);
        assert_eq!(chosen.collect::<std::collections::HashSet<_>>().len(), 500);
    }

    #[test]
    fn a_newcomer_gets_no_more_than_an_even_share() {
        let joined = Some(Instant::now() + Duration::from_secs(3600));
        let share = share_of_first(&[backend(1, 0, joined), backend(2, 500, None)]);
        assert!((450..550).contains(&share), "{share}");
    }

    #[test]
    fn a_benched_backend_is_the_last_resort() {
        let backends = [backend(1, 0, None), backend(2, 500, None)];
        (0..4).for_each(|_| backends[0].failed(Instant::now()));
        assert_eq!(share_of_first(&backends), 0);
        assert_eq!(choose(&backends, &[backends[1].address]).unwrap().address.port(), 1);
        assert!(choose(&backends, &[backends[0].address, backends[1].address]).is_none());
    }

    #[test]
    fn the_rest_doubles_to_its_limit_and_a_success_ends_it() {
        let (backend, long_ago) = (backend(1, 0, None), Instant::now());
        let rests = [0; 5].map(|_| {
            backend.failed(Instant::now());
            backend.failed(long_ago);
            backend.bench.lock().unwrap().as_ref().unwrap().rest.as_secs()
        });
        assert_eq!(rests, [1, 2, 4, 8, 8]);
        backend.answered();
        assert!(backend.is_healthy());
    }
}

//! Chooses a group of backends by weight, and a backend within it by load.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::time::Instant;

use crate::table::{Backend, BackendGuard, Route};

/// One choice looks at no more backends than this, however many a tenant lists.
const MAX_CONSIDERED: usize = 64;

/// The backends of the group that `draw`, a random number, falls on.
///
/// A connection keeps its draw, so that all of its attempts go to the same group.
pub(super) fn choose_group(route: &Route, draw: u64) -> &[Arc<Backend>] {
    let total: u64 = route.groups().map(|(weight, _)| u64::from(weight)).sum();
    let mut point = draw % total.max(1);
    for (weight, backends) in route.groups() {
        if point < u64::from(weight) {
            return backends;
        }
        point -= u64::from(weight);
    }
    &[]
}

/// Takes the less busy of two random backends that are not `excluded`.
///
/// The two may be the same one. That keeps even the busiest reachable, which konnectivity agents
/// need: they redial until they have met every server. Ejected backends are the last resort.
pub(super) fn choose(backends: &[Arc<Backend>], excluded: &[SocketAddr]) -> Option<BackendGuard> {
    let now = Instant::now();
    let (ejected, healthy): (Vec<_>, Vec<_>) = sample(backends)
        .filter(|backend| !excluded.contains(&backend.address()))
        .partition(|backend| backend.is_ejected(now));
    let candidates = if healthy.is_empty() { ejected } else { healthy };
    let first = *fastrand::choice(&candidates)?;
    let second = *fastrand::choice(&candidates)?;

    // At the beginning of its slow start, a backend gets a random share and no more.
    let progress = first.slow_start_progress(now).min(second.slow_start_progress(now));
    let is_by_load = fastrand::f32() < progress;
    let chosen = if is_by_load && second.open() < first.open() { second } else { first };
    Some(chosen.acquire(now))
}

/// All backends, or [`MAX_CONSIDERED`] in a row from a random one on.
fn sample(backends: &[Arc<Backend>]) -> impl Iterator<Item = &Arc<Backend>> {
    let start = if backends.len() > MAX_CONSIDERED { fastrand::usize(..backends.len()) } else { 0 };
    let (before, after) = backends.split_at(start);
    after.iter().chain(before).take(MAX_CONSIDERED)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::time::Duration;

    use super::*;
    use crate::config::BackendGroup;
    use crate::testing::{route, table};

    fn address(port: u16) -> SocketAddr {
        ([127, 0, 0, 1], port).into()
    }

    fn backend(port: u16, slow_start: Option<Instant>) -> Arc<Backend> {
        Arc::new(Backend::new(address(port), slow_start))
    }

    fn load(backend: &Arc<Backend>) -> Vec<BackendGuard> {
        (0..500).map(|_| backend.acquire(Instant::now())).collect()
    }

    /// Of 1,000 choices.
    fn share_of_first(backends: &[Arc<Backend>]) -> usize {
        fastrand::seed(1);
        let chosen = (0..1000).map(|_| choose(backends, &[]).unwrap().address());
        chosen.filter(|&address| address == backends[0].address()).count()
    }

    #[test]
    fn the_busier_backend_gets_less_but_stays_reachable() {
        let backends = [backend(1, None), backend(2, None)];
        let _load = load(&backends[0]);
        let share = share_of_first(&backends);
        assert!((200..300).contains(&share), "{share}");
    }

    #[test]
    fn each_of_very_many_backends_is_chosen_in_time() {
        fastrand::seed(1);
        let backends: Vec<_> = (0..500).map(|port| backend(port, None)).collect();
        let chosen = (0..10_000).map(|_| choose(&backends, &[]).unwrap().address());
        assert_eq!(chosen.collect::<HashSet<_>>().len(), 500);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_backend_gets_an_even_share_at_first_and_its_share_by_load_after_30_seconds() {
        let backends = [backend(1, Some(Instant::now())), backend(2, None)];
        let _load = load(&backends[1]);
        for expected in [500, 625, 750, 750] {
            let share = share_of_first(&backends);
            assert!(share.abs_diff(expected) < 50, "{share} is not about {expected}");
            tokio::time::advance(Duration::from_secs(15)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_ejected_backend_is_the_last_resort() {
        let backends = [backend(1, None), backend(2, None)];
        let _load = load(&backends[1]);
        backends[0].record_failure(Instant::now());
        assert_eq!(share_of_first(&backends), 0);
        assert_eq!(choose(&backends, &[address(2)]).unwrap().address(), address(1));
        assert!(choose(&backends, &[address(1), address(2)]).is_none());
    }

    /// The first port of the group that each of 10 draws in a row falls on, or 0 for no backend.
    fn groups_drawn(groups: &[(u32, &[u16])]) -> [u16; 10] {
        let mut config = route("a", &[]);
        config.backends.clear();
        for &(weight, ports) in groups {
            let addresses = ports.iter().copied().map(address).collect();
            config.backends.push(BackendGroup { weight, addresses });
        }
        let table = table([config]);
        std::array::from_fn(|draw| {
            let group = choose_group(&table.routes()[0], draw as u64);
            group.first().map_or(0, |backend| backend.address().port())
        })
    }

    #[test]
    fn groups_get_their_share_by_weight_and_an_empty_one_refuses_its_own() {
        let drawn = groups_drawn(&[(3, &[1, 2]), (0, &[3]), (2, &[]), (5, &[4])]);
        assert_eq!(drawn, [1, 1, 1, 0, 0, 4, 4, 4, 4, 4]);
        assert_eq!(groups_drawn(&[(0, &[1])]), [0; 10]);
        assert_eq!(groups_drawn(&[]), [0; 10]);
        assert_eq!(groups_drawn(&[(u32::MAX, &[1]), (u32::MAX, &[2])]), [1; 10]);
    }
}

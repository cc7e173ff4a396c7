//! Chooses a group of backends by weight, and a backend within it by health, zone and load.

use std::sync::Arc;

use tokio::time::Instant;

use crate::table::{Backend, Group, Route, Standing};

/// One choice looks at no more backends than this, however many a tenant lists.
const MAX_CONSIDERED: usize = 64;

/// One connection in this many ignores the zones, so that every backend stays reachable.
const ANY_ZONE_ONE_IN: u8 = 10;

/// A backend is passed over if it has more unanswered connections than twice those of the best,
/// plus this. Leaving the zone takes more, so that an ordinary burst stays within it.
const UNANSWERED_SLACK: u32 = 1;
const UNANSWERED_SLACK_ACROSS_ZONES: u32 = 8;

/// The group that `draw`, a random number, falls on.
///
/// A connection keeps its draw, so that all of its attempts go to the same group.
pub(super) fn choose_group(route: &Route, draw: u32) -> Group<'_> {
    let total: u64 = route.groups().map(|group| u64::from(group.weight)).sum();
    let mut point = ((u128::from(draw) * u128::from(total)) >> u32::BITS) as u64;
    for group in route.groups() {
        if point < u64::from(group.weight) {
            return group;
        }
        point -= u64::from(group.weight);
    }
    Group::default()
}

/// Chooses among the backends of the best `standing`. One that has none is out of the question.
///
/// So if all are unhealthy, all are used.
pub(super) fn choose<'a>(
    group: Group<'a>,
    standing: impl Fn(&Backend) -> Option<Standing>,
) -> Option<&'a Arc<Backend>> {
    let mut candidates: Vec<_> = sample(group.backends)
        .filter_map(|backend| Some(Candidate::new(backend, standing(backend)?)))
        .collect();
    let best = candidates.iter().map(|candidate| candidate.standing).min()?;
    candidates.retain(|candidate| candidate.standing == best);

    if !group.preferred.is_empty() && fastrand::u8(..ANY_ZONE_ONE_IN) > 0 {
        keep_responsive(&mut candidates, UNANSWERED_SLACK_ACROSS_ZONES);
        let is_preferred = |candidate: &Candidate<'_>| {
            group.preferred.binary_search(&candidate.backend.address()).is_ok()
        };
        if candidates.iter().any(is_preferred) {
            candidates.retain(is_preferred);
        }
    }
    keep_responsive(&mut candidates, UNANSWERED_SLACK);
    less_busy_of_two(&candidates)
}

/// All backends, or [`MAX_CONSIDERED`] in a row from a random one on.
pub(super) fn sample(backends: &[Arc<Backend>]) -> impl Iterator<Item = &Arc<Backend>> {
    let start = if backends.len() > MAX_CONSIDERED { fastrand::usize(..backends.len()) } else { 0 };
    let (before, after) = backends.split_at(start);
    after.iter().chain(before).take(MAX_CONSIDERED)
}

/// A backend, with what other workers may change while the choice is made.
struct Candidate<'a> {
    backend: &'a Arc<Backend>,
    standing: Standing,
    unanswered: u32,
}

impl<'a> Candidate<'a> {
    fn new(backend: &'a Arc<Backend>, standing: Standing) -> Self {
        Self { backend, standing, unanswered: backend.unanswered() }
    }
}

/// Drops the backends at which connections pile up, long before the first of those times out.
fn keep_responsive(candidates: &mut Vec<Candidate<'_>>, slack: u32) {
    let fewest = candidates.iter().map(|candidate| candidate.unanswered).min().unwrap_or(0);
    candidates.retain(|candidate| candidate.unanswered <= 2 * fewest + slack);
}

/// The two are random, and may be the same one. That keeps even the busiest reachable, which
/// konnectivity agents need: they redial until they have met every server.
fn less_busy_of_two<'a>(candidates: &[Candidate<'a>]) -> Option<&'a Arc<Backend>> {
    let first = fastrand::choice(candidates)?.backend;
    let second = fastrand::choice(candidates)?.backend;

    // At the beginning of its slow start, a backend gets a random share and no more.
    let now = Instant::now();
    let progress = first.slow_start_progress(now).min(second.slow_start_progress(now));
    let is_by_load = fastrand::f32() < progress;
    Some(if is_by_load && second.open() < first.open() { second } else { first })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::net::SocketAddr;
    use std::time::Duration;

    use super::*;
    use crate::config::BackendGroup;
    use crate::table::{BackendError, BackendGuard, Failure};
    use crate::testing::{route, table};

    fn address(port: u16) -> SocketAddr {
        ([127, 0, 0, 1], port).into()
    }

    fn backend(port: u16, slow_start: Option<Instant>) -> Arc<Backend> {
        Arc::new(Backend::new(address(port), slow_start))
    }

    fn unanswered(backend: &Arc<Backend>, count: usize) -> Vec<BackendGuard> {
        (0..count).map(|_| backend.acquire(Instant::now())).collect()
    }

    fn load(backend: &Arc<Backend>) -> Vec<BackendGuard> {
        let connections = unanswered(backend, 500);
        connections.iter().for_each(BackendGuard::settle);
        connections
    }

    fn pick(backends: &[Arc<Backend>], preferred: &[SocketAddr]) -> SocketAddr {
        let group = Group { weight: 1, backends, preferred };
        choose(group, |backend| Some(backend.standing(None))).unwrap().address()
    }

    /// Of 1,000 choices.
    fn share_of_first(backends: &[Arc<Backend>], preferred: &[SocketAddr]) -> usize {
        fastrand::seed(1);
        (0..1000).filter(|_| pick(backends, preferred) == backends[0].address()).count()
    }

    #[track_caller]
    fn assert_about(share: usize, expected: usize) {
        assert!(share.abs_diff(expected) < 40, "{share} is not about {expected}");
    }

    #[test]
    fn the_busier_backend_gets_less_but_stays_reachable() {
        let backends = [backend(1, None), backend(2, None)];
        let _load = load(&backends[0]);
        assert_about(share_of_first(&backends, &[]), 250);
    }

    #[test]
    fn each_of_very_many_backends_is_chosen_in_time() {
        fastrand::seed(1);
        let backends: Vec<_> = (0..500).map(|port| backend(port, None)).collect();
        let chosen = (0..10_000).map(|_| pick(&backends, &[]));
        assert_eq!(chosen.collect::<HashSet<_>>().len(), 500);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_backend_gets_an_even_share_at_first_and_its_share_by_load_after_30_seconds() {
        let backends = [backend(1, Some(Instant::now())), backend(2, None)];
        let _load = load(&backends[1]);
        for expected in [500, 625, 750, 750] {
            assert_about(share_of_first(&backends, &[]), expected);
            tokio::time::advance(Duration::from_secs(15)).await;
        }
    }

    #[test]
    fn an_unhealthy_backend_gets_nothing_unless_all_are_as_bad() {
        let backends = [backend(1, None), backend(2, None)];
        backends[0].record_failure(BackendError::Reset, Instant::now());
        assert_eq!(share_of_first(&backends, &[]), 0);
        backends[1].record_failure(BackendError::Reset, Instant::now());
        assert_about(share_of_first(&backends, &[]), 500);

        backends[0].record_answer();
        backends[0].record_check(Some(Failure::now(BackendError::Status(500))));
        assert_eq!(share_of_first(&backends, &[]), 0);
        backends[1].record_check(Some(Failure::now(BackendError::Status(500))));
        assert_eq!(share_of_first(&backends, &[]), 1000);
    }

    #[test]
    fn two_unanswered_connections_keep_others_away_from_the_least_busy_backend() {
        let backends = [backend(1, None), backend(2, None)];
        let _load = load(&backends[1]);
        let mut waiting = unanswered(&backends[0], 2);
        assert_eq!(share_of_first(&backends, &[]), 0);
        waiting.pop();
        assert_about(share_of_first(&backends, &[]), 750);
    }

    #[test]
    fn the_own_zone_gets_most_while_it_works_and_the_others_stay_reachable() {
        let backends = [backend(1, None), backend(2, None)];
        let own_zone = [address(1)];
        let share = share_of_first(&backends, &own_zone);
        assert!((925..975).contains(&share), "{share}");

        let burst = unanswered(&backends[0], 8);
        assert_about(share_of_first(&backends, &own_zone), 900);
        let one_more = unanswered(&backends[0], 1);
        assert_eq!(share_of_first(&backends, &own_zone), 0);

        drop((burst, one_more));
        backends[0].record_failure(BackendError::Refused, Instant::now());
        assert_eq!(share_of_first(&backends, &own_zone), 0);
    }

    /// The first port of the group that each of 10 even draws falls on, or 0 for no backend.
    fn groups_drawn(groups: &[(u32, &[u16])]) -> [u16; 10] {
        let mut config = route("a", &[]);
        config.backends.clear();
        for &(weight, ports) in groups {
            let addresses = ports.iter().copied().map(address).collect();
            config.backends.push(BackendGroup { weight, ..BackendGroup::new(addresses) });
        }
        let table = table([config]);
        std::array::from_fn(|step| {
            let draw = u32::MAX / 20 * (2 * step as u32 + 1);
            let group = choose_group(&table.routes()[0], draw);
            group.backends.first().map_or(0, |backend| backend.address().port())
        })
    }

    #[test]
    fn groups_get_their_share_by_weight_and_an_empty_one_refuses_its_own() {
        let drawn = groups_drawn(&[(3, &[1, 2]), (0, &[3]), (2, &[]), (5, &[4])]);
        assert_eq!(drawn, [1, 1, 1, 0, 0, 4, 4, 4, 4, 4]);
        assert_eq!(groups_drawn(&[(0, &[1])]), [0; 10]);
        assert_eq!(groups_drawn(&[]), [0; 10]);
        let halves = groups_drawn(&[(u32::MAX, &[1]), (u32::MAX, &[2])]);
        assert_eq!(halves, [1, 1, 1, 1, 1, 2, 2, 2, 2, 2]);
    }
}

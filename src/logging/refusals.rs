//! The recent refusals, which the admin port shows.
//!
//! Repeats share one entry, and each route has a list of its own. Where room runs short, the source
//! or the route that has the most entries loses its oldest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use seedgate_core::limits::Source;
use serde::Serialize;

use super::line::Line;

/// The most entries of one route.
pub(crate) const PER_ROUTE: usize = 10;
/// The most entries of all routes together. One takes about 500 bytes.
const WITH_ROUTE: usize = 10_000;
/// The most entries of clients that found no route.
const WITHOUT_ROUTE: usize = 100;

#[derive(Default)]
pub(crate) struct Refusals(Mutex<Lists>);

/// The refusals that agree in route, reason, client's address, way in and name.
#[derive(Clone, Serialize)]
pub(crate) struct Refusal {
    /// It stays the same while repeats are counted.
    id: u64,
    first_time: Timestamp,
    /// Its `count` is the number of refusals.
    #[serde(flatten)]
    pub(crate) latest: Line<String>,
    /// The number of the latest among all refusals. Unlike the time, it never goes back.
    #[serde(skip)]
    sequence: u64,
}

#[derive(Default)]
struct Lists {
    sequence: u64,
    without_route: List,
    by_route: HashMap<Arc<str>, List>,
    /// The routes in `by_route`. The last is the next to lose an entry.
    ranking: BTreeSet<(Rank, Arc<str>)>,
    entries_with_route: usize,
}

/// The oldest entry comes first. Entries are shared, so that a reader holds the lock only briefly.
#[derive(Default)]
struct List(Vec<Arc<Refusal>>);

/// The length of a list, and then how old its oldest entry is.
type Rank = (usize, Reverse<u64>);

impl Refusals {
    pub(super) fn add(&self, line: Line<String>) {
        self.0.lock().unwrap().add(line);
    }

    pub(crate) fn newest_first(&self) -> Vec<Arc<Refusal>> {
        let mut all = self.0.lock().unwrap().entries();
        all.sort_unstable_by_key(|refusal| Reverse(refusal.sequence));
        all
    }
}

impl Lists {
    fn add(&mut self, line: Line<String>) {
        self.sequence += 1;
        let sequence = self.sequence;
        let Some(route) = line.route.as_deref().map(Arc::from) else {
            return self.without_route.add(line, sequence, WITHOUT_ROUTE);
        };
        self.change(route, |list| list.add(line, sequence, PER_ROUTE));
        if self.entries_with_route > WITH_ROUTE
            && let Some((_, longest)) = self.ranking.last()
        {
            self.change(Arc::clone(longest), List::evict);
        }
    }

    /// Changes one route's list, and keeps the ranking and the sum in step.
    fn change(&mut self, route: Arc<str>, change: impl FnOnce(&mut List)) {
        let mut list = self.by_route.remove(&route).unwrap_or_default();
        if let Some(rank) = list.rank() {
            self.ranking.remove(&(rank, Arc::clone(&route)));
        }
        self.entries_with_route -= list.0.len();
        change(&mut list);
        self.entries_with_route += list.0.len();
        if let Some(rank) = list.rank() {
            self.ranking.insert((rank, Arc::clone(&route)));
            self.by_route.insert(route, list);
        }
    }

    fn entries(&self) -> Vec<Arc<Refusal>> {
        let lists = self.by_route.values().chain([&self.without_route]);
        lists.flat_map(|list| &list.0).cloned().collect()
    }
}

impl List {
    fn add(&mut self, mut latest: Line<String>, sequence: u64, limit: usize) {
        let position = self.0.iter().rposition(|entry| entry.is_repeated_by(&latest));
        let (id, first_time, before) = match position.map(|position| self.0.remove(position)) {
            Some(earlier) => (earlier.id, earlier.first_time, earlier.latest.count.unwrap_or(1)),
            None => (sequence, latest.time, 0),
        };
        latest.count = Some(before + 1);
        self.0.push(Arc::new(Refusal { id, first_time, latest, sequence }));
        if self.0.len() > limit {
            self.evict();
        }
    }

    /// Drops the oldest entry of the source that has the most.
    fn evict(&mut self) {
        let sources = self.0.iter().map(|entry| Source::from(entry.latest.source.ip()));
        let mut positions: Vec<(Source, usize)> = sources.zip(0..).collect();
        positions.sort_unstable();
        let by_source = positions.chunk_by(|left, right| left.0 == right.0);
        let most = by_source.map(|entries| (entries.len(), Reverse(entries[0].1))).max();
        if let Some((_, Reverse(oldest))) = most {
            self.0.remove(oldest);
        }
    }

    fn rank(&self) -> Option<Rank> {
        Some((self.0.len(), Reverse(self.0.first()?.sequence)))
    }
}

impl Refusal {
    fn is_repeated_by(&self, line: &Line<String>) -> bool {
        let own = &self.latest;
        own.source.ip() == line.source.ip()
            && own.reason == line.reason
            && own.way == line.way
            && own.name == line.name
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn refuse(refusals: &Refusals, route: Option<&str>, source: u32, name: &str) {
        let source = (Ipv4Addr::from_bits(source), fastrand::u16(..)).into();
        refusals.add(Line::of_refusal(source, route, name));
    }

    fn names_of(refusals: &Refusals, route: Option<&str>) -> Vec<String> {
        let all = refusals.newest_first();
        let own = all.iter().filter(|refusal| refusal.latest.route.as_deref() == route);
        own.filter_map(|refusal| refusal.latest.name.clone()).collect()
    }

    #[test]
    fn a_repeat_is_counted_keeps_its_id_and_comes_first() {
        let refusals = Refusals::default();
        for name in ["a", "b", "a", "a"] {
            refuse(&refusals, Some("route"), 1, name);
        }
        let all = refusals.newest_first();
        let counts = Vec::from_iter(all.iter().map(|it| (it.id, it.latest.count)));
        assert_eq!(counts, [(1, Some(3)), (2, Some(1))]);
    }

    #[test]
    fn a_source_that_asks_for_many_names_displaces_only_its_own() {
        for (route, limit) in [(Some("route"), PER_ROUTE), (None, WITHOUT_ROUTE)] {
            let refusals = Refusals::default();
            refuse(&refusals, route, 1, "honest");
            (0..300).for_each(|number| refuse(&refusals, route, 2, &number.to_string()));
            let names = names_of(&refusals, route);
            assert_eq!((names.len(), &*names[0], &*names[limit - 1]), (limit, "299", "honest"));
        }
    }

    #[test]
    fn the_longest_lists_are_cut_first_and_the_sum_is_bounded() {
        let refusals = Refusals::default();
        refuse(&refusals, Some("quiet"), 1, "name");
        for number in 0..2 * WITH_ROUTE as u32 {
            refuse(&refusals, Some(&format!("busy{}", number / 10)), number, "name");
        }
        assert_eq!(names_of(&refusals, Some("quiet")), ["name"]);
        assert_eq!(refusals.newest_first().len(), WITH_ROUTE);

        // Routes that come and go leave nothing behind.
        for number in 0..2 * WITH_ROUTE {
            refuse(&refusals, Some(&format!("brief{number}")), 1, "name");
        }
        let lists = refusals.0.lock().unwrap();
        assert_eq!([lists.by_route.len(), lists.ranking.len()], [WITH_ROUTE; 2]);
    }
}

//! Who asks for each host name or port, kept up to date one Service at a time.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::Identity;

/// The oldest Service that asks for a key holds it.
pub(super) struct Holders<K> {
    /// No list is empty, and each has the oldest Service first.
    claimants: HashMap<K, Vec<Arc<Identity>>>,
    /// The keys that have passed from one Service to another.
    moved: HashSet<K>,
}

impl<K: Clone + Eq + Hash> Holders<K> {
    pub(super) fn add(&mut self, key: &K, service: &Arc<Identity>) {
        let claimants = self.claimants.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
        let place = claimants.partition_point(|other| other < service);
        claimants.insert(place, Arc::clone(service));
        if place == 0 && claimants.len() > 1 {
            self.moved.insert(key.clone());
        }
    }

    pub(super) fn remove(&mut self, key: &K, service: &Arc<Identity>) {
        let Some(claimants) = self.claimants.get_mut(key) else { return };
        let Ok(place) = claimants.binary_search(service) else { return };
        claimants.remove(place);
        if claimants.is_empty() {
            self.claimants.remove(key);
            self.moved.remove(key);
        } else if place == 0 {
            self.moved.insert(key.clone());
        }
    }

    /// The Service that holds `key`, unless that is `service`.
    pub(super) fn other_than(&self, service: &Identity, key: &K) -> Option<&Identity> {
        let holder = &**self.claimants.get(key)?.first()?;
        (holder.key != service.key).then_some(holder)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.claimants.keys()
    }

    /// The Services that ask for a key whose holder has changed since the last call.
    pub(super) fn take_affected(&mut self) -> impl Iterator<Item = &Arc<Identity>> {
        let moved = std::mem::take(&mut self.moved);
        moved.into_iter().filter_map(|key| self.claimants.get(&key)).flatten()
    }
}

impl<K> Default for Holders<K> {
    fn default() -> Self {
        Self { claimants: HashMap::new(), moved: HashSet::new() }
    }
}

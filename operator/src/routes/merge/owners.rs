//! Who asks for each server name, CONNECT target and port, kept up to date one claim at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use seedgate_core::config::{Origin, RouteConfig, ServerName, Target};

use super::claim::{Claim, Claimant};

/// The oldest claimant of a way in owns it.
#[derive(Default)]
pub(super) struct Owners {
    owners: HashMap<WayIn, Claimant>,
    /// The other claimants of each contested way in. No list is empty, and the oldest is first.
    rivals: HashMap<WayIn, Vec<Claimant>>,
    /// The ports among the keys of `owners`.
    ports: BTreeSet<u16>,
    /// The ways in that have passed from one owner to another.
    reassigned: HashSet<WayIn>,
}

/// Something that leads to one route only.
///
/// A server name on one port and the same name on all ports are two different ways in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum WayIn {
    ServerName(ServerName),
    Target(Target),
    Port(u16),
}

impl Owners {
    pub(super) fn add(&mut self, claim: &Claim) {
        for way in WayIn::of_claim(claim) {
            self.add_claimant(way, &claim.claimant);
        }
    }

    /// Takes a claim that has been added.
    pub(super) fn remove(&mut self, claim: &Claim) {
        for way in WayIn::of_claim(claim) {
            self.remove_claimant(way, &claim.claimant);
        }
    }

    pub(super) fn replace(&mut self, old: &Claim, new: &Claim) {
        // Most changes are to backends, and must not make rival claimants stale.
        if old.claimant == new.claimant && WayIn::of_claim(old).eq(WayIn::of_claim(new)) {
            return;
        }
        self.remove(old);
        self.add(new);
    }

    /// The owner of `way`, unless that is `origin`.
    pub(super) fn other_than(&self, origin: &Origin, way: &WayIn) -> Option<&Origin> {
        let owner = &*self.owners.get(way)?.origin;
        (owner != origin).then_some(owner)
    }

    /// All ports that routes ask for.
    pub(super) fn ports(&self) -> &BTreeSet<u16> {
        &self.ports
    }

    /// The origins that ask for a way in whose owner has changed since the last call.
    pub(super) fn take_affected(&mut self) -> Vec<Arc<Origin>> {
        let mut affected = Vec::new();
        for way in std::mem::take(&mut self.reassigned) {
            let rivals = self.rivals.get(&way).into_iter().flatten();
            let claimants = rivals.chain(self.owners.get(&way));
            affected.extend(claimants.map(|claimant| Arc::clone(&claimant.origin)));
        }
        affected
    }

    fn add_claimant(&mut self, way: WayIn, claimant: &Claimant) {
        let Some(owner) = self.owners.get_mut(&way) else {
            if let WayIn::Port(port) = way {
                self.ports.insert(port);
            }
            self.owners.insert(way, claimant.clone());
            return;
        };
        let mut loser = claimant.clone();
        if claimant < owner {
            std::mem::swap(owner, &mut loser);
            self.reassigned.insert(way.clone());
        }
        let rivals = self.rivals.entry(way).or_default();
        let place = rivals.partition_point(|other| *other < loser);
        rivals.insert(place, loser);
    }

    fn remove_claimant(&mut self, way: WayIn, claimant: &Claimant) {
        let Some(rivals) = self.rivals.get_mut(&way) else {
            self.forget(&way);
            return;
        };
        if let Ok(place) = rivals.binary_search(claimant) {
            rivals.remove(place);
        } else {
            // The claimant is the owner, so the oldest rival succeeds it.
            self.owners.insert(way.clone(), rivals.remove(0));
            self.reassigned.insert(way.clone());
        }
        if rivals.is_empty() {
            self.rivals.remove(&way);
        }
    }

    fn forget(&mut self, way: &WayIn) {
        self.owners.remove(way);
        self.reassigned.remove(way);
        if let WayIn::Port(port) = way {
            self.ports.remove(port);
        }
    }
}

impl WayIn {
    pub(super) fn of_route(route: &RouteConfig) -> impl Iterator<Item = Self> {
        let names = route.sni.iter().cloned().map(Self::ServerName);
        let targets = route.tunnel.iter().cloned().map(Self::Target);
        names.chain(targets).chain(route.port.map(Self::Port))
    }

    fn of_claim(claim: &Claim) -> impl Iterator<Item = Self> {
        claim.routes.iter().flat_map(|route| Self::of_route(&route.config))
    }
}

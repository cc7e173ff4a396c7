//! Who asks for each server name, CONNECT target and port, kept up to date one claim at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use seedgate_core::config::{Origin, RouteConfig, ServerName, Target};

use super::claim::{Claim, Claimant};

/// The oldest claimant of a way in owns it.
#[derive(Default)]
pub(super) struct Owners {
    /// No list is empty, and each has the oldest claimant first.
    claimants: HashMap<WayIn, Vec<Claimant>>,
    /// The ports among the keys of `claimants`.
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
        let owner = &*self.claimants.get(way)?.first()?.origin;
        (owner != origin).then_some(owner)
    }

    /// All ports that routes ask for.
    pub(super) fn ports(&self) -> &BTreeSet<u16> {
        &self.ports
    }

    /// The origins that ask for a way in whose owner has changed since the last call.
    pub(super) fn take_affected(&mut self) -> impl Iterator<Item = Arc<Origin>> {
        let reassigned = std::mem::take(&mut self.reassigned);
        let claimants = reassigned.into_iter().filter_map(|way| self.claimants.get(&way));
        claimants.flatten().map(|claimant| Arc::clone(&claimant.origin))
    }

    fn add_claimant(&mut self, way: WayIn, claimant: &Claimant) {
        if let WayIn::Port(port) = way {
            self.ports.insert(port);
        }
        // Most ways in have one claimant, and a growing Vec would start with room for four.
        let claimants = self.claimants.entry(way.clone()).or_insert_with(|| Vec::with_capacity(1));
        let place = claimants.partition_point(|other| other < claimant);
        claimants.insert(place, claimant.clone());
        if place == 0 && claimants.len() > 1 {
            self.reassigned.insert(way);
        }
    }

    fn remove_claimant(&mut self, way: WayIn, claimant: &Claimant) {
        let Some(claimants) = self.claimants.get_mut(&way) else { return };
        let place = claimants.partition_point(|other| other < claimant);
        if claimants.get(place) != Some(claimant) {
            return;
        }
        claimants.remove(place);
        if claimants.is_empty() {
            self.forget(&way);
        } else if place == 0 {
            self.reassigned.insert(way);
        }
    }

    fn forget(&mut self, way: &WayIn) {
        self.claimants.remove(way);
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

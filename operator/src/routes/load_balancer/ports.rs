//! From the entries that the LoadBalancer has to those that it should have.
//!
//! Cloud balancers break when an entry's name or nodePort changes, so an entry that is still wanted
//! keeps both, whatever its name is.

use std::collections::{HashMap, HashSet};

use super::{Action, Change, Claim, Outcome};
use crate::routes::digest::short_digest;
use crate::routes::services::{FixedPorts, Port};

/// A port's name is a DNS label.
const LONGEST_NAME: usize = 63;

/// A port that should have an entry.
struct Want<'a> {
    port: u16,
    name: String,
    /// `None` for the proxy's own listeners, which no budget holds back.
    claim: Option<&'a Claim>,
}

pub(crate) fn reconcile(
    present: &[Port],
    fixed: FixedPorts,
    claims: &[Claim],
    budget: Option<usize>,
) -> Outcome {
    let wants = wants(fixed, claims);
    let adopters = adopt(present, &wants);
    let mut outcome = Outcome::default();
    let mut names: HashSet<String> =
        adopters.keys().map(|&index| present[index].name.clone()).collect();

    for (index, entry) in present.iter().enumerate() {
        let Some(want) = adopters.get(&index) else {
            outcome.note(Action::Remove, entry);
            continue;
        };
        let mut kept = entry.clone();
        // Only a Service's sole port may go without a name.
        if kept.name.is_empty() && wants.len() > 1 {
            kept.name = unique(&want.name, &mut names);
        }
        if kept.name != entry.name || !leads_to(entry, want.port) {
            kept = pointed_at(want.port, kept);
            outcome.note(Action::Repair, &kept);
        }
        outcome.ports.push(kept);
    }

    let adopted: HashSet<u16> = adopters.values().map(|want| want.port).collect();
    for want in wants.iter().filter(|want| !adopted.contains(&want.port)) {
        if let Some((claim, budget)) = want.claim.zip(budget)
            && outcome.ports.len() >= budget
        {
            let message = format!(
                "nodePort {} is not published, because the LoadBalancer may have only {budget} \
                 ports: expose the Service by SNI or Tunneling, or raise --lb-max-ports",
                want.port
            );
            outcome.problems.push(claim.service.problem(("PortBudgetExceeded", message)));
            continue;
        }
        let name = unique(&want.name, &mut names);
        let entry = pointed_at(want.port, Port { name, ..Port::default() });
        outcome.note(Action::Add, &entry);
        outcome.ports.push(entry);
    }
    outcome
}

/// The listeners first, then the oldest Service's ports: the order in which a budget is spent.
fn wants(fixed: FixedPorts, claims: &[Claim]) -> Vec<Want<'_>> {
    let listeners = [
        (fixed.health, "healthz"),
        (fixed.sni, "sni-listener"),
        (fixed.tunneling, "tunneling-listener"),
    ];
    let listeners = listeners
        .into_iter()
        .filter_map(|(port, name)| Some(Want { port: port?, name: name.into(), claim: None }));
    let mut claims: Vec<&Claim> = claims.iter().collect();
    claims.sort_by_key(|claim| (&claim.service, claim.port));
    let routes =
        claims.into_iter().map(|it| Want { port: it.port, name: name(it), claim: Some(it) });
    let mut seen = HashSet::new();
    listeners.chain(routes).filter(|want| seen.insert(want.port)).collect()
}

/// Gives each want the entry with its number, by the entry's index.
///
/// Failing that, it gets the entry with its name, whose number someone has changed.
fn adopt<'a>(present: &[Port], wants: &'a [Want]) -> HashMap<usize, &'a Want<'a>> {
    let mut by_number: HashMap<i64, usize> = HashMap::new();
    for (index, entry) in present.iter().enumerate() {
        if entry.is_tcp() || !by_number.contains_key(&entry.port) {
            by_number.insert(entry.port, index);
        }
    }
    let by_name: HashMap<&str, usize> = present.iter().map(|it| &*it.name).zip(0..).collect();

    let (mut adopters, mut left) = (HashMap::new(), Vec::new());
    for want in wants {
        match by_number.get(&want.port.into()) {
            Some(&index) => _ = adopters.insert(index, want),
            None => left.push(want),
        }
    }
    for want in left {
        let older = want.claim.map(|it| format!("{}-{}-{}", stem(it), it.service_port, it.port));
        let mut spellings = [&want.name].into_iter().chain(&older);
        if let Some(&index) = spellings.find_map(|name| by_name.get(name.as_str())) {
            adopters.entry(index).or_insert(want);
        }
    }
    adopters
}

fn leads_to(entry: &Port, port: u16) -> bool {
    entry.tcp_number() == Some(port) && entry.target_port.as_ref().is_none_or(|it| *it == port)
}

fn pointed_at(port: u16, entry: Port) -> Port {
    Port {
        port: port.into(),
        target_port: Some(port.into()),
        protocol: Some("TCP".into()),
        ..entry
    }
}

fn stem(claim: &Claim) -> String {
    let (namespace, name) = claim.service.key.parts();
    format!("{namespace}-{name}")
}

fn name(claim: &Claim) -> String {
    let (stem, end) = (stem(claim), format!("-{}", claim.port));
    if stem.len() + end.len() <= LONGEST_NAME {
        return stem + &end;
    }
    ending_in(&stem, &format!("-{}{end}", short_digest(&[&stem])))
}

/// `name`, unless an entry that is kept for another port has it. A duplicate fails the whole update.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let (mut candidate, mut number) = (name.to_owned(), 1);
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = ending_in(name, &format!("-{number}"));
    }
    candidate
}

fn ending_in(stem: &str, end: &str) -> String {
    stem.chars().take(LONGEST_NAME - end.len()).chain(end.chars()).collect()
}

impl Outcome {
    fn note(&mut self, action: Action, entry: &Port) {
        self.changes.push(Change { action, name: entry.name.clone(), port: entry.port });
    }
}

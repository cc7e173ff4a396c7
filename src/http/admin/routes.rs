//! Routes as the admin port shows them: what was asked for, how it fares, and what is wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::net::SocketAddr;

use seedgate_core::spec::Problem;
use seedgate_core::{End, Route, Table, Way};
use serde::Serialize;

use super::query::Sort;
use super::search::service_of;

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    /// It has no backend, or the last dial to each one failed.
    Down,
    /// Some backends fail, or it has a problem.
    Impaired,
    Ok,
}

/// A route with its verdict.
pub(super) struct Assessed<'a> {
    pub(super) route: &'a Route,
    pub(super) state: State,
    problems: Vec<&'a Problem>,
}

#[derive(Serialize)]
pub(super) struct View<'a> {
    name: &'a str,
    state: State,
    sni: Vec<String>,
    tunnel: Vec<String>,
    port: Option<u16>,
    backends: Vec<BackendView>,
    allow_from: Option<Vec<String>>,
    max_connections: Option<u32>,
    send_proxy_protocol: Option<String>,
    open: u64,
    open_by_way: BTreeMap<&'static str, u64>,
    connections: u64,
    refused: u64,
    bytes_up: u64,
    bytes_down: u64,
    dial_failures: u64,
    ends: BTreeMap<&'static str, u64>,
    problems: Vec<&'a Problem>,
}

#[derive(Serialize)]
struct BackendView {
    address: SocketAddr,
    healthy: bool,
    open: u32,
}

/// All routes, by name.
pub(super) fn assess<'a>(table: &'a Table, problems: &'a [Problem]) -> Vec<Assessed<'a>> {
    let mut by_subject = HashMap::<&str, Vec<_>>::new();
    for problem in problems {
        by_subject.entry(&problem.subject).or_default().push(problem);
    }
    let assess = |route: &'a Route| {
        let (name, service) = (route.name(), service_of(route.name()));
        let subjects = [name].into_iter().chain((service != name).then_some(service));
        let problems: Vec<_> =
            subjects.filter_map(|it| by_subject.get(it)).flatten().copied().collect();
        let state = match route.backends().filter(|backend| backend.is_healthy()).count() {
            0 => State::Down,
            healthy if healthy < route.backends().len() || !problems.is_empty() => State::Impaired,
            _ => State::Ok,
        };
        Assessed { route, state, problems }
    };
    table.routes().iter().map(|route| assess(route)).collect()
}

/// Equals keep their order.
pub(super) fn sort(routes: &mut [Assessed<'_>], order: Option<Sort>) {
    let largest: fn(&Route) -> u64 = match order {
        Some(Sort::State) => return routes.sort_by_key(|assessed| assessed.state),
        Some(Sort::Open) => |route| route.stats().open.sum(),
        Some(Sort::Bytes) => |route| route.stats().bytes.iter().map(|bytes| bytes.get()).sum(),
        Some(Sort::Refused) => refused,
        Some(Sort::Name | Sort::Age) | None => return,
    };
    // Each counter is read once: a key that changed during the sort could make it panic.
    routes.sort_by_cached_key(|assessed| Reverse(largest(assessed.route)));
}

impl<'a> From<Assessed<'a>> for View<'a> {
    fn from(Assessed { route, state, problems }: Assessed<'a>) -> Self {
        let (spec, stats) = (route.spec(), route.stats());
        let backends = route.backends().map(|backend| BackendView {
            address: backend.address(),
            healthy: backend.is_healthy(),
            open: backend.open(),
        });
        Self {
            name: route.name(),
            state,
            sni: texts(&spec.sni),
            tunnel: texts(&spec.tunnel),
            port: spec.port,
            backends: backends.collect(),
            allow_from: spec.allow_from.as_ref().map(|list| texts(list.networks())),
            max_connections: spec.max_connections,
            send_proxy_protocol: spec.send_proxy_protocol.map(|version| version.to_string()),
            open: stats.open.sum(),
            open_by_way: seen(Way::ALL.map(|way| (way.as_str(), stats.open.of(way).get()))),
            connections: stats.total.sum(),
            refused: refused(route),
            bytes_up: stats.bytes[0].get(),
            bytes_down: stats.bytes[1].get(),
            dial_failures: stats.dial_failures.get(),
            ends: seen(End::ALL.iter().map(|&end| (end.as_str(), stats.ends.of(end).get()))),
            problems,
        }
    }
}

fn refused(route: &Route) -> u64 {
    let refusals = End::ALL.iter().filter(|end| end.is_refusal());
    refusals.map(|&end| route.stats().ends.of(end).get()).sum()
}

fn texts(values: &[impl Display]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn seen(counts: impl IntoIterator<Item = (&'static str, u64)>) -> BTreeMap<&'static str, u64> {
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}

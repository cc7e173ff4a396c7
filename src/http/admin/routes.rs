//! Routes as the admin port shows them: their settings, their counters and their problems.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::net::SocketAddr;

use jiff::Timestamp;
use seedgate_core::config::Problem;
use seedgate_core::{Backend, End, Route, Table, Way};
use serde::{Deserialize, Serialize};

use super::explain;

/// The variants are in order from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// It has no backend, or none that is thought to work.
    Down,
    /// Some backends fail, it admits nobody, or it has a problem.
    Impaired,
    Ok,
}

/// What routes are sorted by. The worst or the largest comes first.
#[derive(Clone, Copy, Default)]
pub(super) enum Order {
    #[default]
    Name,
    State,
    Open,
    Bytes,
    Refused,
}

/// A route with its state and its problems.
#[derive(Clone)]
pub(super) struct RouteStatus<'a> {
    pub(super) route: &'a Route,
    pub(super) state: State,
    trouble: Option<Trouble>,
    is_default: bool,
    problems: Vec<&'a Problem>,
}

#[derive(Serialize)]
pub(super) struct RouteView<'a> {
    name: &'a str,
    state: State,
    /// Why it is not `ok`.
    message: Option<&'static str>,
    sni: Vec<String>,
    tunnel: Vec<String>,
    port: Option<u16>,
    /// Whether it gets the clients that ask for an unknown name or none.
    is_default: bool,
    backends: Vec<BackendView>,
    allow_from: Option<Vec<String>>,
    max_connections: Option<u32>,
    send_proxy_protocol: Option<String>,
    health_check: Option<String>,
    open: u64,
    open_by_way: BTreeMap<&'static str, u64>,
    connections: u64,
    refused: u64,
    bytes_up: u64,
    bytes_down: u64,
    dial_failures: u64,
    unanswered: u64,
    ends: BTreeMap<&'static str, u64>,
    problems: Vec<&'a Problem>,
}

#[derive(Serialize)]
struct BackendView {
    address: SocketAddr,
    healthy: bool,
    /// The failure that is held against it: as a word, as a sentence, and its time.
    last_error: Option<String>,
    message: Option<String>,
    last_error_time: Option<Timestamp>,
    /// Whether hints put it in this replica's zone, while others are not.
    preferred: bool,
    open: u32,
}

/// The worst that is wrong with a route.
#[derive(Clone, Copy)]
enum Trouble {
    NoBackend,
    NoWeight,
    AllUnhealthy,
    AttemptsFailed,
    AdmitsNobody,
    SomeUnhealthy,
    EmptyGroup,
    Problem,
}

/// The status of every route, in the order of their names.
pub(super) fn statuses<'a>(table: &'a Table, problems: &'a [Problem]) -> Vec<RouteStatus<'a>> {
    let mut by_subject = HashMap::<&str, Vec<&Problem>>::new();
    for problem in problems {
        by_subject.entry(&problem.subject).or_default().push(problem);
    }
    let problems_of = |subject: &str| by_subject.get(subject).cloned().unwrap_or_default();

    let default = table.default_route().map(|route| route.name());
    let mut statuses = Vec::with_capacity(table.routes().len());
    for route in table.routes() {
        let mut problems = problems_of(route.name());
        let origin = route.config().origin.to_string();
        if origin != route.name() {
            problems.extend(problems_of(&origin));
        }
        let is_default = default == Some(route.name());
        let trouble = Trouble::of(route, &problems);
        let state = trouble.map_or(State::Ok, Trouble::state);
        statuses.push(RouteStatus { route, state, trouble, is_default, problems });
    }
    statuses
}

/// Sorts routes that are in the order of their names. Equal ones keep that order.
pub(super) fn sort(routes: &mut [RouteStatus<'_>], order: Order) {
    match order {
        Order::Name => {}
        Order::State => routes.sort_by_key(|status| status.state),
        Order::Open => sort_descending(routes, |route| route.stats().open.sum()),
        Order::Bytes => sort_descending(routes, bytes),
        Order::Refused => sort_descending(routes, refused),
    }
}

impl<'a> From<RouteStatus<'a>> for RouteView<'a> {
    fn from(status: RouteStatus<'a>) -> Self {
        let RouteStatus { route, state, trouble, is_default, problems } = status;
        let config = route.config();
        let policy = &config.policy;
        let stats = route.stats();
        let is_preferred = |address| {
            config.backends.iter().any(|group| group.preferred.binary_search(&address).is_ok())
        };
        let backends = route.backends().map(|it| BackendView::new(it, is_preferred(it.address())));
        Self {
            name: route.name(),
            state,
            message: trouble.map(Trouble::message),
            sni: texts(&config.sni),
            tunnel: texts(&config.tunnel),
            port: config.port,
            is_default,
            backends: backends.collect(),
            allow_from: policy.allow_from.as_ref().map(|list| texts(list.networks())),
            max_connections: policy.max_connections,
            send_proxy_protocol: policy.send_proxy_protocol.map(|version| version.to_string()),
            health_check: policy.health_check.as_ref().map(ToString::to_string),
            open: stats.open.sum(),
            open_by_way: nonzero(Way::ALL.map(|way| (way.as_str(), stats.open.of(way).get()))),
            connections: stats.total.sum(),
            refused: refused(route),
            bytes_up: stats.bytes[0].get(),
            bytes_down: stats.bytes[1].get(),
            dial_failures: stats.dial_failures.get(),
            unanswered: stats.unanswered.get(),
            ends: nonzero(End::ALL.iter().map(|&end| (end.as_str(), stats.ends.of(end).get()))),
            problems,
        }
    }
}

impl BackendView {
    fn new(backend: &Backend, preferred: bool) -> Self {
        let failure = backend.last_failure();
        Self {
            address: backend.address(),
            healthy: backend.is_healthy(),
            last_error: failure.map(|(error, _)| error.to_string()),
            message: failure.map(|(error, _)| explain::backend_error("It", error)),
            last_error_time: failure.and_then(|(_, age)| Timestamp::now().checked_sub(age).ok()),
            preferred,
            open: backend.open(),
        }
    }
}

impl Trouble {
    fn of(route: &Route, problems: &[&Problem]) -> Option<Self> {
        if route.is_down() {
            return Some(Self::of_down(route));
        }
        let config = route.config();
        // A saved table has no problems, so this does not rely on the one that reports the list.
        if config.policy.allow_from.as_ref().is_some_and(|list| list.networks().is_empty()) {
            return Some(Self::AdmitsNobody);
        }
        if !route.backends().all(Backend::is_healthy) {
            return Some(Self::SomeUnhealthy);
        }
        if config.backends.iter().any(|group| group.weight > 0 && group.addresses.is_empty()) {
            return Some(Self::EmptyGroup);
        }
        (!problems.is_empty()).then_some(Self::Problem)
    }

    fn of_down(route: &Route) -> Self {
        if route.backends().len() == 0 {
            return Self::NoBackend;
        }
        if !route.backends().any(Backend::is_healthy) {
            return Self::AllUnhealthy;
        }
        let groups = &route.config().backends;
        if groups.iter().any(|group| group.weight == 0 && !group.addresses.is_empty()) {
            return Self::NoWeight;
        }
        Self::AttemptsFailed
    }

    fn state(self) -> State {
        match self {
            Self::NoBackend | Self::NoWeight | Self::AllUnhealthy | Self::AttemptsFailed => {
                State::Down
            }
            Self::AdmitsNobody | Self::SomeUnhealthy | Self::EmptyGroup | Self::Problem => {
                State::Impaired
            }
        }
    }

    fn message(self) -> &'static str {
        match self {
            Self::NoBackend => "The route has no backend.",
            Self::NoWeight => "No backend works, apart from those with the weight 0.",
            Self::AllUnhealthy => "All backends are unhealthy.",
            Self::AttemptsFailed => {
                "A connection failed on each backend that it tried, and none has accepted one since."
            }
            Self::AdmitsNobody => "The allow-list has no entry.",
            Self::SomeUnhealthy => "Some backends are unhealthy.",
            Self::EmptyGroup => "A Service has no backend, so its share of connections is refused.",
            Self::Problem => "The route is not served as it was asked for.",
        }
    }
}

fn sort_descending(routes: &mut [RouteStatus<'_>], counter: fn(&Route) -> u64) {
    // Each counter is read once, because a key that changed during the sort could make it panic.
    routes.sort_by_cached_key(|status| Reverse(counter(status.route)));
}

fn bytes(route: &Route) -> u64 {
    route.stats().bytes.iter().map(|bytes| bytes.get()).sum()
}

fn refused(route: &Route) -> u64 {
    let refusals = End::ALL.iter().filter(|end| end.is_refusal());
    refusals.map(|&end| route.stats().ends.of(end).get()).sum()
}

fn texts(values: &[impl Display]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn nonzero(counts: impl IntoIterator<Item = (&'static str, u64)>) -> BTreeMap<&'static str, u64> {
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}

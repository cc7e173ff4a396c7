//! The JSON documents of the admin port.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seedgate_core::config::Problem;
use seedgate_core::{Connection, End};
use serde::Serialize;
use serde_json::{Value, json};

use super::explain;
use super::lookup::Lookup;
use super::query::{ConnectionOrder, Query, Report};
use super::routes::{self, RouteStatus, RouteView, State};
use super::search::Search;
use crate::logging::line::{Line, write_json};
use crate::logging::refusals::{self, Refusal};
use crate::logging::{self, STDOUT};
use crate::state::ProxyState;

/// The length of the lists in `detail`. All refusals that a route keeps fit.
const DETAIL_ITEMS: usize = refusals::PER_ROUTE;

pub(super) fn render(report: Report, state: &ProxyState, query: &Query) -> Vec<u8> {
    let table = state.proxy.table();
    let problems = state.routing.problems();
    let select = Selection { query, search: Search::new(&query.search, &table) };
    match report {
        Report::Routes => to_json(&select.routes(routes::statuses(&table, &problems))),
        Report::Connections => to_json(&select.connections(&state.proxy.connections())),
        Report::Refusals => to_json(&select.refusals(&state.access_log.refusals.newest_first())),
        Report::Problems => to_json(&select.problems(&problems, query.offset)),
        Report::Status => {
            let routes = routes::statuses(&table, &problems);
            let refusals = state.access_log.refusals.newest_first();
            let connections = query.detail.as_ref().map(|_| state.proxy.connections());
            let detail = query.detail.as_ref().zip(connections.as_deref());
            to_json(&Status {
                proxy: summary(state, &routes),
                detail: detail.map(|(name, open)| Detail::of(name, &routes, open, &refusals)),
                routes: select.routes(routes),
                problems: select.problems(&problems, 0),
                refusals: select.refusals_of_each_route(&refusals),
            })
        }
    }
}

/// A part of a list, which says how much it leaves out.
#[derive(Serialize)]
struct Listing<Item> {
    total: usize,
    matched: usize,
    offset: usize,
    limit: usize,
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Routes<'a> {
    #[serde(flatten)]
    listing: Listing<RouteView<'a>>,
    /// Where the search leads, if it is a name or an address that a client could dial.
    #[serde(skip_serializing_if = "Option::is_none")]
    lookup: Option<&'a Lookup<'a>>,
}

#[derive(Serialize)]
struct Status<'a> {
    proxy: Value,
    routes: Routes<'a>,
    problems: Listing<&'a Problem>,
    refusals: Listing<RefusalView<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Detail<'a>>,
}

/// One route with its busiest connections and its refusals.
#[derive(Serialize)]
struct Detail<'a> {
    /// `None` if no route has the name.
    route: Option<RouteView<'a>>,
    connections: Listing<Line<&'a str>>,
    refusals: Listing<RefusalView<'a>>,
}

#[derive(Serialize)]
struct RefusalView<'a> {
    #[serde(flatten)]
    refusal: &'a Refusal,
    message: String,
}

/// Filters, sorts and pages lists as one query asks.
struct Selection<'a> {
    query: &'a Query,
    search: Search<'a>,
}

impl<'a> Detail<'a> {
    fn of(
        name: &str,
        routes: &[RouteStatus<'a>],
        connections: &'a [Arc<Connection>],
        refusals: &'a [Arc<Refusal>],
    ) -> Self {
        let query = Query {
            route: Some(name.into()),
            connection_order: ConnectionOrder::Bytes,
            limit: DETAIL_ITEMS,
            ..Query::default()
        };
        let select = Selection { query: &query, search: Search::default() };
        let route = routes.iter().find(|status| status.route.name() == name);
        Self {
            route: route.cloned().map(Into::into),
            connections: select.connections(connections),
            refusals: select.refusals(refusals),
        }
    }
}

impl<'a> From<&'a Refusal> for RefusalView<'a> {
    fn from(refusal: &'a Refusal) -> Self {
        Self { refusal, message: explain::refusal(&refusal.latest) }
    }
}

impl Selection<'_> {
    fn routes<'a>(&'a self, mut routes: Vec<RouteStatus<'a>>) -> Routes<'a> {
        let query = self.query;
        let total = routes.len();
        routes.retain(|RouteStatus { route, state, .. }| {
            passes(query.route.as_deref(), Some(route.name()))
                && passes(query.state, Some(*state))
                && self.search.finds_route(route.name())
        });
        routes::sort(&mut routes, query.route_order);
        Routes { listing: self.page(total, routes, query.offset), lookup: self.search.lookup() }
    }

    fn connections<'a>(&self, all: &'a [Arc<Connection>]) -> Listing<Line<&'a str>> {
        let lines = all.iter().map(|connection| Line::new(&connection.record(), None));
        let mut lines: Vec<Line<&str>> = lines.filter(|line| self.matches(line)).collect();
        lines.sort_unstable_by_key(|line| match self.query.connection_order {
            ConnectionOrder::Age => Reverse(line.duration_ms),
            ConnectionOrder::Bytes => Reverse(line.bytes_up + line.bytes_down),
        });
        self.page(all.len(), lines, self.query.offset)
    }

    fn refusals<'a>(&self, all: &'a [Arc<Refusal>]) -> Listing<RefusalView<'a>> {
        self.page(all.len(), self.matching_refusals(all), self.query.offset)
    }

    /// Where not all fit, each route's newest refusal is chosen before any route's second.
    fn refusals_of_each_route<'a>(&self, all: &'a [Arc<Refusal>]) -> Listing<RefusalView<'a>> {
        let mut found = self.matching_refusals(all);
        let mut seen = HashMap::<Option<&str>, usize>::new();
        let mut ranked = Vec::with_capacity(found.len());
        for (position, refusal) in found.iter().enumerate() {
            let rank = seen.entry(refusal.latest.route.as_deref()).or_default();
            *rank += 1;
            ranked.push((*rank, position));
        }
        ranked.sort_unstable();
        let shown = self.query.limit.min(ranked.len());
        ranked[..shown].sort_unstable_by_key(|&(_, position)| position);
        found = ranked.iter().map(|&(_, position)| found[position]).collect();
        self.page(all.len(), found, 0)
    }

    fn matching_refusals<'a>(&self, all: &'a [Arc<Refusal>]) -> Vec<&'a Refusal> {
        all.iter().map(Arc::as_ref).filter(|refusal| self.matches(&refusal.latest)).collect()
    }

    fn problems<'a>(&self, all: &'a [Problem], offset: usize) -> Listing<&'a Problem> {
        let found = all.iter().filter(|problem| self.search.finds_problem(problem));
        self.page(all.len(), found.collect(), offset)
    }

    fn matches(&self, line: &Line<impl AsRef<str>>) -> bool {
        let query = self.query;
        passes(query.route.as_deref(), line.route.as_ref().map(AsRef::as_ref))
            && passes(query.way, Some(line.way))
            && passes(query.reason, line.reason)
            && query.source.as_ref().is_none_or(|list| list.contains(line.source.ip()))
            && self.search.finds_line(line)
    }

    fn page<Item>(
        &self,
        total: usize,
        found: Vec<impl Into<Item>>,
        offset: usize,
    ) -> Listing<Item> {
        let matched = found.len();
        let limit = self.query.limit;
        let items = found.into_iter().skip(offset).take(limit).map(Into::into).collect();
        Listing { total, matched, offset, limit, items }
    }
}

fn passes<T: PartialEq>(filter: Option<T>, value: Option<T>) -> bool {
    filter.is_none() || filter == value
}

fn summary(state: &ProxyState, routes: &[RouteStatus<'_>]) -> Value {
    let stats = state.proxy.stats();
    let usage = state.proxy.usage();
    let count = |wanted: State| routes.iter().filter(|route| route.state == wanted).count();
    let refusals = End::ALL.iter().filter(|end| end.is_refusal());
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "build": env!("VERSION_WITH_COMMIT"),
        "host": fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim(),
        "time": jiff::Timestamp::now(),
        "uptime_seconds": state.started.elapsed().unwrap_or_default().as_secs(),
        "unready": state.readiness().err().map(|reason| reason.to_string()),
        "stale": state.routing.outage().map(|outage| {
            json!({ "seconds": outage.since.elapsed().as_secs(), "reason": outage.reason })
        }),
        "leader": state.routing.is_leader.load(Relaxed),
        "log_level": logging::level().to_string(),
        "access_log_dropped": STDOUT.dropped(),
        "routes": {
            "down": count(State::Down),
            "impaired": count(State::Impaired),
            "ok": count(State::Ok),
        },
        "connections": usage.connections,
        "max_connections": usage.max_connections,
        "pending": usage.pending,
        "bytes": stats.spliced_bytes.get() + stats.copied_bytes.get(),
        "refused": refusals.map(|&end| stats.ends.of(end).get()).sum::<u64>(),
    })
}

pub(super) fn to_json(document: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_json(&mut bytes, document).expect("plain data is written to memory");
    bytes.push(b'\n');
    bytes
}

//! The JSON documents of the admin port.

use std::cmp::Reverse;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seedgate_core::config::Problem;
use seedgate_core::{Connection, End};
use serde::Serialize;
use serde_json::{Value, json};

use super::query::{ConnectionOrder, Query, Report};
use super::routes::{self, RouteStatus, RouteView, State};
use super::search::Search;
use crate::logging::line::{Line, write_json};
use crate::logging::{self, STDOUT};
use crate::state::ProxyState;

pub(super) fn render(report: Report, state: &ProxyState, query: &Query) -> Vec<u8> {
    let table = state.proxy.table();
    let problems = state.routing.problems();
    let select = Selection { query, search: Search::new(&query.search, &table) };
    match report {
        Report::Routes => to_json(&select.routes(routes::statuses(&table, &problems))),
        Report::Connections => to_json(&select.connections(&state.proxy.connections())),
        Report::Refusals => to_json(&select.refusals(state, query.offset)),
        Report::Problems => to_json(&select.problems(&problems, query.offset)),
        Report::Status => {
            let routes = routes::statuses(&table, &problems);
            to_json(&Status {
                proxy: summary(state, &routes),
                routes: select.routes(routes),
                problems: select.problems(&problems, 0),
                refusals: select.refusals(state, 0),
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
struct Status<'a> {
    proxy: Value,
    routes: Listing<RouteView<'a>>,
    problems: Listing<&'a Problem>,
    refusals: Listing<Line<String>>,
}

/// Filters, sorts and pages lists as one query asks.
struct Selection<'a> {
    query: &'a Query,
    search: Search<'a>,
}

impl Selection<'_> {
    fn routes<'a>(&self, mut routes: Vec<RouteStatus<'a>>) -> Listing<RouteView<'a>> {
        let query = self.query;
        let total = routes.len();
        routes.retain(|RouteStatus { route, state, .. }| {
            passes(query.route.as_deref(), Some(route.name()))
                && passes(query.state, Some(*state))
                && self.search.finds_route(route.name())
        });
        routes::sort(&mut routes, query.route_order);
        self.page(total, routes, query.offset)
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

    fn refusals(&self, state: &ProxyState, offset: usize) -> Listing<Line<String>> {
        let mut lines = state.access_log.recent_refusals();
        let total = lines.len();
        lines.retain(|line| self.matches(line));
        self.page(total, lines, offset)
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

fn to_json(document: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_json(&mut bytes, document).expect("plain data is written to memory");
    bytes.push(b'\n');
    bytes
}

//! The JSON documents of the admin port.

use std::cmp::Reverse;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use seedgate_core::spec::Problem;
use seedgate_core::{Connection, End};
use serde::Serialize;
use serde_json::{Value, json};

use super::query::{Query, Sort};
use super::routes::{self, Assessed, State, View};
use super::search::Search;
use crate::commands::serve::Server;
use crate::logging::access_log::{Line, write_json};
use crate::logging::{self, STDOUT};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    /// All that the status page shows, in one request.
    Status,
    Routes,
    Connections,
    Refusals,
    Problems,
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
    routes: Listing<View<'a>>,
    problems: Listing<&'a Problem>,
    refusals: Listing<Line<String>>,
}

struct Selection<'a> {
    query: &'a Query,
    search: Search<'a>,
}

impl Report {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/status" => Some(Self::Status),
            "/routes" => Some(Self::Routes),
            "/connections" => Some(Self::Connections),
            "/refusals" => Some(Self::Refusals),
            "/problems" => Some(Self::Problems),
            _ => None,
        }
    }

    pub(super) fn make(self, server: &Server, query: &Query) -> String {
        let (table, problems) = (server.proxy.table(), server.feed.problems());
        let select = Selection { query, search: Search::new(&query.search, &table) };
        match self {
            Self::Routes => text(&select.routes(routes::assess(&table, &problems))),
            Self::Connections => text(&select.connections(&server.proxy.connections())),
            Self::Refusals => text(&select.refusals(server, query.offset)),
            Self::Problems => text(&select.problems(&problems, query.offset)),
            Self::Status => {
                let routes = routes::assess(&table, &problems);
                text(&Status {
                    proxy: summary(server, &routes),
                    routes: select.routes(routes),
                    problems: select.problems(&problems, 0),
                    refusals: select.refusals(server, 0),
                })
            }
        }
    }
}

impl Selection<'_> {
    fn routes<'a>(&self, mut routes: Vec<Assessed<'a>>) -> Listing<View<'a>> {
        let (total, query) = (routes.len(), self.query);
        routes.retain(|Assessed { route, state, .. }| {
            passes(query.route.as_deref(), Some(route.name()))
                && passes(query.state, Some(*state))
                && self.search.finds_route(route.name())
        });
        routes::sort(&mut routes, query.sort);
        self.list(total, routes, query.offset)
    }

    fn connections<'a>(&self, all: &'a [Arc<Connection>]) -> Listing<Line<&'a str>> {
        let lines = all.iter().map(|connection| Line::new(&connection.record(), None));
        let mut lines: Vec<Line<&str>> = lines.filter(|line| self.takes(line)).collect();
        lines.sort_unstable_by_key(|line| match self.query.sort {
            Some(Sort::Bytes) => Reverse(line.bytes_up + line.bytes_down),
            _ => Reverse(line.duration_ms),
        });
        self.list(all.len(), lines, self.query.offset)
    }

    fn refusals(&self, server: &Server, offset: usize) -> Listing<Line<String>> {
        let all = server.access_log.recent_refusals();
        self.list(all.len(), all.into_iter().filter(|line| self.takes(line)).collect(), offset)
    }

    fn problems<'a>(&self, all: &'a [Problem], offset: usize) -> Listing<&'a Problem> {
        let found = all.iter().filter(|problem| self.search.finds_problem(problem));
        self.list(all.len(), found.collect(), offset)
    }

    fn takes(&self, line: &Line<impl AsRef<str>>) -> bool {
        let query = self.query;
        passes(query.route.as_deref(), line.route.as_ref().map(AsRef::as_ref))
            && passes(query.way, Some(line.way))
            && passes(query.reason, line.reason)
            && query.source.as_ref().is_none_or(|list| list.contains(line.source.ip()))
            && self.search.finds_line(line)
    }

    fn list<Item>(
        &self,
        total: usize,
        found: Vec<impl Into<Item>>,
        offset: usize,
    ) -> Listing<Item> {
        let (matched, limit) = (found.len(), self.query.limit);
        let items = found.into_iter().skip(offset).take(limit).map(Into::into).collect();
        Listing { total, matched, offset, limit, items }
    }
}

fn passes<T: PartialEq>(filter: Option<T>, value: Option<T>) -> bool {
    filter.is_none() || filter == value
}

fn summary(server: &Server, routes: &[Assessed<'_>]) -> Value {
    let (stats, usage) = (server.proxy.stats(), server.proxy.usage());
    let count = |state: State| routes.iter().filter(|route| route.state == state).count();
    let refusals = End::ALL.iter().filter(|end| end.is_refusal());
    let (_, outage) = server.feed.sync();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "host": fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim(),
        "time": jiff::Timestamp::now(),
        "uptime_seconds": server.started.elapsed().unwrap_or_default().as_secs(),
        "unready": server.unready(),
        "stale": outage.map(|(since, reason)| {
            json!({ "seconds": since.elapsed().as_secs(), "reason": reason })
        }),
        "leader": server.feed.leader.load(Relaxed),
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

fn text(document: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    write_json(&mut bytes, document).expect("plain data into memory");
    bytes.push(b'\n');
    String::from_utf8(bytes).expect("JSON is text")
}

//! Query strings. What is not understood is refused, since an ignored filter would give a wrong
//! answer.

use std::str::FromStr;

use seedgate_core::config::AllowList;
use seedgate_core::{End, Way};
use tracing::level_filters::LevelFilter;

use super::pasted::Server;
use super::probe::Probe;
use super::routes::{self, State};
use crate::{flags, probe};

/// A report is built in memory, at about 300 bytes for a connection and 600 for a route.
const DEFAULT_LIMIT: usize = 10_000;
const MAX_LIMIT: usize = 100_000;
const MAX_OFFSET: usize = u32::MAX as usize;

const ROUTE_ORDERS: [(&str, routes::Order); 5] = [
    ("name", routes::Order::Name),
    ("state", routes::Order::State),
    ("open", routes::Order::Open),
    ("bytes", routes::Order::Bytes),
    ("refused", routes::Order::Refused),
];
const CONNECTION_ORDERS: [(&str, ConnectionOrder); 2] =
    [("age", ConnectionOrder::Age), ("bytes", ConnectionOrder::Bytes)];
const STATES: [(&str, State); 3] =
    [("down", State::Down), ("impaired", State::Impaired), ("ok", State::Ok)];
const LEVELS: [(&str, LevelFilter); 5] = [
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

/// The document that is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    /// All that the status page shows, in one request.
    Status,
    Routes,
    Connections,
    Refusals,
    Problems,
}

/// Which items are wanted. An empty value is the same as none.
#[derive(Default)]
pub(super) struct Query {
    pub(super) search: String,
    pub(super) route: Option<String>,
    /// The route that is wanted in full, whatever the other parameters select.
    pub(super) detail: Option<String>,
    pub(super) state: Option<State>,
    pub(super) way: Option<Way>,
    pub(super) reason: Option<End>,
    pub(super) source: Option<AllowList>,
    pub(super) route_order: routes::Order,
    pub(super) connection_order: ConnectionOrder,
    pub(super) offset: usize,
    pub(super) limit: usize,
}

/// The oldest or the largest comes first.
#[derive(Clone, Copy, Default)]
pub(super) enum ConnectionOrder {
    #[default]
    Age,
    Bytes,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadQuery {
    #[error("unknown parameter {name:?}: use {}", known.join(", "))]
    UnknownParameter { name: String, known: &'static [&'static str] },
    #[error("{name}: give it once")]
    Repeated { name: String },
    #[error("{name}: {cause}")]
    Value { name: String, cause: BadValue },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadValue {
    #[error("{value:?} is none of {}", choices.join(", "))]
    Choice { value: String, choices: Vec<&'static str> },
    #[error("{value:?} is not a number from 0 to {max}")]
    Number { value: String, max: usize },
    #[error("{0}")]
    Malformed(String),
    #[error(transparent)]
    Networks(<AllowList as FromStr>::Err),
}

impl Query {
    pub(super) fn parse(text: &str, report: Report) -> Result<Self, BadQuery> {
        let known: &[&str] = match report {
            Report::Status => &["q", "state", "sort", "limit", "offset", "detail"],
            Report::Routes => &["q", "route", "state", "sort", "limit", "offset"],
            Report::Connections => &["q", "route", "way", "source", "sort", "limit", "offset"],
            Report::Refusals => &["q", "route", "way", "source", "reason", "limit", "offset"],
            Report::Problems => &["q", "limit", "offset"],
        };
        let mut query = Self { limit: DEFAULT_LIMIT, ..Self::default() };
        for (name, value) in parameters(text, known)? {
            query.set(&name, value, report).map_err(|cause| BadQuery::Value { name, cause })?;
        }
        Ok(query)
    }

    fn set(&mut self, name: &str, value: String, report: Report) -> Result<(), BadValue> {
        let ways = Way::ALL.map(|way| (way.as_str(), way));
        let refusals = End::ALL.iter().filter(|end| end.is_refusal());
        let reasons = refusals.map(|&end| (end.as_str(), end));
        match name {
            "q" => self.search = value,
            "route" => self.route = Some(value),
            "detail" => self.detail = Some(value),
            "state" => self.state = Some(one_of(value, STATES)?),
            "way" => self.way = Some(one_of(value, ways)?),
            "reason" => self.reason = Some(one_of(value, reasons)?),
            "source" => self.source = Some(value.parse().map_err(BadValue::Networks)?),
            "sort" if report == Report::Connections => {
                self.connection_order = one_of(value, CONNECTION_ORDERS)?;
            }
            "sort" => self.route_order = one_of(value, ROUTE_ORDERS)?,
            "offset" => self.offset = number(value, MAX_OFFSET)?,
            // Only "limit" is left, since `parameters` has refused unknown names.
            _ => self.limit = number(value, MAX_LIMIT)?,
        }
        Ok(())
    }
}

/// The log level that `level=` names.
pub(super) fn level(text: &str) -> Result<LevelFilter, BadQuery> {
    let (_, value) = parameters(text, &["level"])?.pop().unwrap_or_default();
    one_of(value, LEVELS).map_err(|cause| BadQuery::Value { name: "level".into(), cause })
}

/// What `POST /probe` asks for.
pub(super) fn probe(text: &str) -> Result<Probe, BadQuery> {
    let given = parameters(text, &["server", "name", "source", "timeout"])?;
    let value =
        |wanted: &str| given.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value);
    let bad = |name: &str, cause: &str| BadQuery::Value {
        name: name.into(),
        cause: BadValue::Malformed(cause.into()),
    };

    let server = value("server").and_then(Server::parse);
    let server_name = value("name").map(|name| name.to_owned().try_into()).transpose();
    let source = value("source").map(flags::address).transpose();
    let timeout = probe::timeout(value("timeout").unwrap_or(probe::DEFAULT_TIMEOUT));
    Ok(Probe {
        server: server.ok_or_else(|| bad("server", "give HOST:PORT"))?,
        server_name: server_name.map_err(|_| bad("name", "give a host name or an IP address"))?,
        source: source.map_err(|cause| bad("source", cause))?,
        timeout: timeout.map_err(|cause| bad("timeout", &cause))?,
    })
}

/// The names and values of the parameters that are not empty.
fn parameters(
    text: &str,
    known: &'static [&'static str],
) -> Result<Vec<(String, String)>, BadQuery> {
    let mut found = Vec::<(String, String)>::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()).into_owned() {
        if !known.contains(&name.as_str()) {
            return Err(BadQuery::UnknownParameter { name, known });
        }
        if found.iter().any(|(earlier, _)| *earlier == name) {
            return Err(BadQuery::Repeated { name });
        }
        if !value.is_empty() {
            found.push((name, value));
        }
    }
    Ok(found)
}

fn one_of<T>(
    value: String,
    meanings: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, BadValue> {
    let mut choices = Vec::new();
    for (choice, meaning) in meanings {
        if choice.eq_ignore_ascii_case(&value) {
            return Ok(meaning);
        }
        choices.push(choice);
    }
    Err(BadValue::Choice { value, choices })
}

fn number(value: String, max: usize) -> Result<usize, BadValue> {
    match value.parse() {
        Ok(number) if number <= max => Ok(number),
        _ => Err(BadValue::Number { value, max }),
    }
}

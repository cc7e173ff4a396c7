//! Query strings. What is not understood is refused: an ignored filter would give a wrong answer.

use seedgate_core::spec::AllowList;
use seedgate_core::{End, Way};
use tracing::level_filters::LevelFilter;

use super::report::Report;
use super::routes::State;

/// A report is built in memory, at about 300 bytes for a connection and 600 for a route.
const DEFAULT_LIMIT: usize = 10_000;
const MAX_LIMIT: usize = 100_000;

/// Which items are wanted. An empty value is the same as none.
#[derive(Default)]
pub(super) struct Query {
    pub(super) search: String,
    pub(super) route: Option<String>,
    pub(super) state: Option<State>,
    pub(super) way: Option<&'static str>,
    pub(super) reason: Option<&'static str>,
    pub(super) source: Option<AllowList>,
    pub(super) sort: Option<Sort>,
    pub(super) offset: usize,
    pub(super) limit: usize,
}

/// The worst or the largest first.
#[derive(Clone, Copy)]
pub(super) enum Sort {
    State,
    Name,
    Open,
    Bytes,
    Refused,
    Age,
}

const ROUTE_SORTS: [(&str, Sort); 5] = [
    ("name", Sort::Name),
    ("state", Sort::State),
    ("open", Sort::Open),
    ("bytes", Sort::Bytes),
    ("refused", Sort::Refused),
];
const CONNECTION_SORTS: [(&str, Sort); 2] = [("age", Sort::Age), ("bytes", Sort::Bytes)];
const STATES: [(&str, State); 3] =
    [("down", State::Down), ("impaired", State::Impaired), ("ok", State::Ok)];
const LEVELS: [(&str, LevelFilter); 5] = [
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

impl Query {
    pub(super) fn parse(text: &str, report: Report) -> Result<Self, String> {
        let own: &[&str] = match report {
            Report::Status => &["state", "sort"],
            Report::Routes => &["route", "state", "sort"],
            Report::Connections => &["route", "way", "source", "sort"],
            Report::Refusals => &["route", "way", "source", "reason"],
            Report::Problems => &[],
        };
        let mut query = Self { limit: DEFAULT_LIMIT, ..Self::default() };
        for (name, value) in parameters(text, &[&["q"], own, &["limit", "offset"]].concat())? {
            query.set(&name, value, report).map_err(|fault| format!("{name}: {fault}"))?;
        }
        Ok(query)
    }

    fn set(&mut self, name: &str, value: String, report: Report) -> Result<(), String> {
        let refusals = End::ALL.iter().filter(|end| end.is_refusal()).map(|end| end.as_str());
        match name {
            "q" => self.search = value,
            "route" => self.route = Some(value),
            "state" => self.state = Some(one_of(&value, STATES)?),
            "way" => self.way = Some(word(&value, Way::ALL.map(Way::as_str))?),
            "reason" => self.reason = Some(word(&value, refusals)?),
            "source" => self.source = Some(value.parse().map_err(|error| format!("{error}"))?),
            "sort" if report == Report::Connections => {
                self.sort = Some(one_of(&value, CONNECTION_SORTS)?);
            }
            "sort" => self.sort = Some(one_of(&value, ROUTE_SORTS)?),
            "offset" => self.offset = number(&value, u32::MAX as usize)?,
            _ => self.limit = number(&value, MAX_LIMIT)?,
        }
        Ok(())
    }
}

/// The log level that `level=` names.
pub(super) fn level(text: &str) -> Result<LevelFilter, String> {
    let (_, value) = parameters(text, &["level"])?.pop().unwrap_or_default();
    one_of(&value, LEVELS).map_err(|fault| format!("level: {fault}"))
}

fn parameters(text: &str, known: &[&str]) -> Result<Vec<(String, String)>, String> {
    let mut found = Vec::<(String, String)>::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        if !known.contains(&&*name) {
            return Err(format!("unknown parameter {name:?}: use {}", known.join(", ")));
        }
        if found.iter().any(|(earlier, _)| *earlier == name) {
            return Err(format!("{name}: give it once"));
        }
        if !value.is_empty() {
            found.push((name.into(), value.into()));
        }
    }
    Ok(found)
}

fn one_of<T>(
    value: &str,
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, String> {
    let mut words = Vec::new();
    for (word, choice) in choices {
        if word.eq_ignore_ascii_case(value) {
            return Ok(choice);
        }
        words.push(word);
    }
    Err(format!("{value:?} is none of {}", words.join(", ")))
}

fn word(
    value: &str,
    words: impl IntoIterator<Item = &'static str>,
) -> Result<&'static str, String> {
    one_of(value, words.into_iter().map(|word| (word, word)))
}

fn number(value: &str, most: usize) -> Result<usize, String> {
    let number = value.parse().ok().filter(|&number| number <= most);
    number.ok_or_else(|| format!("{value:?} is not a number from 0 to {most}"))
}

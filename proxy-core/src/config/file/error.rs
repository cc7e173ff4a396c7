//! Why a routes file is refused, in words for the person who wrote it.

use std::fmt;
use std::net::SocketAddrV6;

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error as YamlError, UserMessageFormatter};

use super::YamlLimits;
use super::read::TooLarge;
use crate::config::{ServerName, Target};

/// A line that is longer than this is not quoted in an error.
const MAX_QUOTED_LINE: usize = 120;

/// Why a file is refused, with the line where that is known.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct BadFile(#[from] Cause);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    TooLarge(TooLarge),
    #[error("line {line} is not {encoding} text: save the file as UTF-8")]
    NotText { line: usize, encoding: &'static str },
    #[error("with its aliases written out, it has more than {0} keys and values")]
    TooManyNodes(usize),
    #[error("with its aliases written out, it has more than {0} MiB of text")]
    TooMuchText(usize),
    #[error("with its aliases written out, it has more than {0} repeated keys and values")]
    TooManyRepeats(usize),
    /// The YAML parser's own message.
    #[error("{0}")]
    Yaml(String),
    #[error("line {line}: YAML gives the start of {value:?} a meaning of its own: quote it")]
    Unquoted { line: u64, value: String },
    #[error("it holds several YAML documents: join their routes into one")]
    SeveralDocuments,
    #[error("it is empty: to serve no routes, write `routes: []`")]
    Empty,
    #[error("route {route:?} at line {line}: a name must be one line of text")]
    BadRouteName { route: String, line: u64 },
    #[error("route {route:?} at line {line}: {key} belongs to the route at line {first} already")]
    Duplicate { route: String, line: u64, key: UniqueKey, first: u64 },
}

/// Something that only one route of a file may have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum UniqueKey {
    Name(String),
    ServerName(ServerName),
    Target(Target),
    Port(u16),
}

impl Cause {
    /// Explains an `error` in `text`.
    ///
    /// The line is quoted, which also shows what an editor hides, such as a no-break space.
    pub(super) fn from_yaml(error: &YamlError, text: &str, limits: YamlLimits) -> Self {
        if let Some(cause) = exceeded_limit(error, limits) {
            return cause;
        }
        let message = error.render_with_formatter(&UserMessageFormatter);
        let Some((line, content)) = line_of(error, text) else { return Self::Yaml(message) };
        if let Some(value) = unquoted_value(content) {
            return Self::Unquoted { line, value: value.chars().take(MAX_QUOTED_LINE).collect() };
        }
        if (1..=MAX_QUOTED_LINE).contains(&content.len()) {
            return Self::Yaml(format!("{message}: {content:?}"));
        }
        Self::Yaml(message)
    }
}

impl fmt::Display for UniqueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "the name {name:?}"),
            Self::ServerName(name) => write!(f, "the server name {name}"),
            Self::Target(target) => write!(f, "the tunnel {target}"),
            Self::Port(port) => write!(f, "port {port}"),
        }
    }
}

fn exceeded_limit(error: &YamlError, limits: YamlLimits) -> Option<Cause> {
    match error {
        YamlError::AliasError { error, .. } => exceeded_limit(error, limits),
        YamlError::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            Some(Cause::TooManyNodes(limits.nodes))
        }
        YamlError::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            Some(Cause::TooMuchText(limits.text_mebibytes))
        }
        YamlError::AliasReplayLimitExceeded { .. } => Some(Cause::TooManyRepeats(limits.repeats)),
        _ => None,
    }
}

/// The number and the content of the line that `error` is in.
fn line_of<'a>(error: &YamlError, text: &'a str) -> Option<(u64, &'a str)> {
    let line = error.location()?.line();
    Some((line, text.lines().nth(line.checked_sub(1)? as usize)?.trim_ascii()))
}

/// A wildcard, which YAML takes for an alias, or an IPv6 address, which it takes for a list.
fn unquoted_value(line: &str) -> Option<&str> {
    let words = line.split([' ', ',']).take_while(|word| !word.starts_with('#'));
    words.filter(|word| !word.contains(['"', '\''])).find_map(|word| {
        let word = word.trim_end_matches([']', '}']);
        let last_opened = &word[word.rfind('[').unwrap_or(0)..];
        let bare = last_opened.trim_start_matches('[');
        if bare.starts_with("*.") {
            return Some(bare);
        }
        last_opened.parse::<SocketAddrV6>().is_ok().then_some(last_opened)
    })
}

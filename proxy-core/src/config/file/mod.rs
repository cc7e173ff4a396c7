//! The routes file: YAML or JSON, as people and their editors save it.

mod error;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::collections::HashMap;

pub use error::BadFile;
use error::{Cause, UniqueKey};
use read::TooLarge;
pub use read::read;
use schema::{DocumentIn, DocumentOut, RouteOut};
pub use text::decode;

use super::problem::{Reason, Warning};
use super::route::RouteConfig;

/// The most bytes of a routes file. One with 10,000 routes has about 3 MiB.
pub const MAX_SIZE: usize = 16 << 20;

/// A route has about 16 nodes. The parser holds some 400 bytes for each that is under a merge key.
const LIMITS: YamlLimits = YamlLimits { nodes: 2_000_000, text_mebibytes: 64, repeats: 1_000_000 };

/// One route of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRoute {
    /// The route, with those of its backends that are addresses as its one group.
    pub config: RouteConfig,
    /// The backends that are `host:port`, and have yet to be resolved.
    pub named_backends: Vec<String>,
}

/// Limits on a file with each of its aliases written out.
#[derive(Clone, Copy)]
struct YamlLimits {
    /// The keys, values and lists.
    nodes: usize,
    /// The text of the keys and values.
    text_mebibytes: usize,
    /// The keys and values that aliases repeat.
    repeats: usize,
}

/// Reads a routes file. Any error in it refuses all of it.
pub fn parse(bytes: &[u8]) -> Result<Vec<FileRoute>, BadFile> {
    if bytes.len() > MAX_SIZE {
        return Err(Cause::TooLarge(TooLarge { limit: MAX_SIZE }).into());
    }
    let document = parse_document(&decode(bytes)?, LIMITS)?;
    // A file that is being rewritten is empty for a moment, which must not clear the table.
    let entries = document.routes.ok_or(Cause::Empty)?;

    let mut first_lines = HashMap::new();
    let mut routes = Vec::with_capacity(entries.len());
    for entry in entries {
        let route = FileRoute::from(entry.value);
        check(&route.config, entry.referenced.line(), &mut first_lines)?;
        routes.push(route);
    }
    Ok(routes)
}

/// Writes `routes` as a routes file.
pub fn render(routes: &[FileRoute]) -> String {
    let document = DocumentOut { routes: routes.iter().map(RouteOut::from).collect() };
    serde_saphyr::to_string(&document).expect("strings, numbers and lists can be written")
}

impl FileRoute {
    /// A route whose backends are all addresses.
    pub fn new(config: RouteConfig) -> Self {
        Self { config, named_backends: Vec::new() }
    }

    /// What is legal in this route, but unlikely to be meant.
    pub fn warnings(&self) -> Vec<Warning> {
        let route = &self.config;
        let mut warnings = Vec::new();
        if !route.has_way_in() {
            let message = "nothing leads to this route: give it sni, tunnel or port";
            warnings.push(Warning::new(Reason::NoWayIn, message));
        }
        if route.policy.allow_from.as_ref().is_some_and(|list| list.networks().is_empty()) {
            let message = "allowFrom is empty and denies everyone: fill or remove it";
            warnings.push(Warning::new(Reason::EmptyAllowList, message));
        }
        warnings
    }
}

fn parse_document(text: &str, limits: YamlLimits) -> Result<DocumentIn, Cause> {
    // The parser's default limits stop at about 15,000 routes, and at one anchor that many share.
    let budget = serde_saphyr::budget! {
        max_nodes: limits.nodes,
        max_total_scalar_bytes: limits.text_mebibytes << 20,
        max_events: 20_000_000,
        max_aliases: 1_000_000,
        max_merge_keys: 1_000_000,
        enforce_alias_anchor_ratio: false,
    };
    let alias_limits = serde_saphyr::alias_limits! { max_total_replayed_events: limits.repeats };
    let options =
        serde_saphyr::options! { budget: budget, alias_limits: alias_limits, with_snippet: false };
    let mut documents: Vec<DocumentIn> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| Cause::from_yaml(&error, text, limits))?;
    if documents.len() > 1 {
        return Err(Cause::SeveralDocuments);
    }
    documents.pop().ok_or(Cause::Empty)
}

/// Checks the route at `line` against the earlier ones, and adds its keys to `first_lines`.
fn check(
    route: &RouteConfig,
    line: u64,
    first_lines: &mut HashMap<UniqueKey, u64>,
) -> Result<(), Cause> {
    if route.name.trim().is_empty() || route.name.contains(char::is_control) {
        return Err(Cause::BadRouteName { route: route.name.clone(), line });
    }
    let keys = std::iter::once(UniqueKey::Name(route.name.clone()))
        .chain(route.sni.iter().cloned().map(UniqueKey::ServerName))
        .chain(route.tunnel.iter().cloned().map(UniqueKey::Target))
        .chain(route.port.map(UniqueKey::Port));
    for key in keys {
        if let Some(&first) = first_lines.get(&key) {
            return Err(Cause::Duplicate { route: route.name.clone(), line, key, first });
        }
        first_lines.insert(key, line);
    }
    Ok(())
}

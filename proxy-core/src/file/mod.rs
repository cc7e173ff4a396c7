//! The routes file: YAML or JSON, as people and their editors save it.

mod read;
mod text;
mod values;

use std::collections::HashMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::num::NonZero;

use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

pub use read::read;
pub use text::decode;
use values::{Address, List, Networks, Parsed};

use crate::spec::{HostName, Problem, ProxyVersion, RouteSpec, Target};

/// The most bytes of a routes file. One with 10,000 routes has about 3 MiB.
pub const MAX_SIZE: usize = 16 << 20;

/// The most keys, values and lists of a routes file, with each alias written out. A route has about
/// 16. The parser holds some 400 bytes for each one that stands under a merge key.
const MAX_NODES: usize = 2_000_000;

/// The most bytes of those keys and values.
const MAX_TEXT: usize = 64 << 20;

/// One route of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The route, with those of its backends that are addresses.
    pub spec: RouteSpec,
    /// The backends that are `host:port`, and have yet to be resolved.
    pub named_backends: Vec<String>,
}

/// Why a file is refused, with the line where that is known.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadFile(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    routes: Option<Vec<Spanned<Read>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Read {
    name: String,
    #[serde(default)]
    sni: List<HostName>,
    #[serde(default)]
    tunnel: List<Target>,
    port: Option<NonZero<u16>>,
    backends: List<Address>,
    /// `allowFrom:` with nothing after it is an empty list, not a missing one: it must not open up.
    #[serde(default, deserialize_with = "values::present")]
    allow_from: Option<List<Networks>>,
    max_connections: Option<u32>,
    send_proxy_protocol: Option<Parsed<ProxyVersion>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Written<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sni: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tunnel: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    backends: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_from: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_connections: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    send_proxy_protocol: Option<String>,
}

/// Reads a routes file. Any fault refuses all of it.
pub fn parse(bytes: &[u8]) -> Result<Vec<Entry>, BadFile> {
    if bytes.len() > MAX_SIZE {
        return Err(BadFile(read::too_large(MAX_SIZE).to_string()));
    }
    let text = decode(bytes)?;
    // The defaults stop at about 15,000 routes, and at one anchor that many routes share.
    let budget = serde_saphyr::budget! {
        max_nodes: MAX_NODES,
        max_total_scalar_bytes: MAX_TEXT,
        max_events: 20_000_000,
        max_aliases: 1_000_000,
        max_merge_keys: 1_000_000,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    let mut documents: Vec<File> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| explain(&error, &text))?;
    if documents.len() > 1 {
        return Err(BadFile("it holds several YAML documents: join their routes into one".into()));
    }
    // A file that is being rewritten looks like this, so it must not clear the table.
    let empty = || BadFile("it is empty: to serve no routes, write `routes: []`".into());
    let routes = documents.pop().and_then(|file| file.routes).ok_or_else(empty)?;

    let mut owners = HashMap::new();
    let entries = routes.into_iter().map(|route| {
        let line = route.referenced.line();
        let entry = Entry::from(route.value);
        claim(&entry.spec, line, &mut owners).map_err(|fault| {
            BadFile(format!("route {:?} at line {line}: {fault}", entry.spec.name))
        })?;
        Ok(entry)
    });
    entries.collect()
}

/// Writes a routes file that [`parse`] reads back as `entries`.
pub fn render(entries: &[Entry]) -> String {
    let routes: Vec<Written<'_>> = entries.iter().map(Written::from).collect();
    serde_saphyr::to_string(&HashMap::from([("routes", routes)])).expect("plain data")
}

impl Entry {
    /// What is legal in this route, but unlikely to be meant.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let spec = &self.spec;
        let unreachable = spec.sni.is_empty() && spec.tunnel.is_empty() && spec.port.is_none();
        let closed = spec.allow_from.as_ref().is_some_and(|list| list.networks().is_empty());
        [
            (unreachable, "NoWayIn", "nothing leads to this route: give it sni, tunnel or port"),
            (closed, "EmptyAllowList", "allowFrom is empty and denies everyone: fill or remove it"),
        ]
        .into_iter()
        .filter(|&(applies, ..)| applies)
        .map(|(_, reason, message)| Problem {
            subject: spec.name.clone(),
            reason,
            message: message.into(),
        })
    }
}

/// Quotes the line, which also shows what can't be seen in an editor, such as a no-break space.
fn explain(error: &serde_saphyr::Error, text: &str) -> BadFile {
    if let Some(limit) = exceeded_limit(error) {
        return BadFile(format!("with its aliases written out, it has more than {limit}"));
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let line =
        error.location().and_then(|at| text.lines().nth((at.line() as usize).checked_sub(1)?));
    BadFile(match line.map(str::trim_ascii).filter(|line| (1..=120).contains(&line.len())) {
        Some(line) => format!("{message}: {line:?}"),
        None => message,
    })
}

fn exceeded_limit(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::Error;
    use serde_saphyr::budget::BudgetBreach;
    match error {
        Error::AliasError { error, .. } => exceeded_limit(error),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            Some(format!("{MAX_NODES} keys and values"))
        }
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            Some(format!("{} MiB of text", MAX_TEXT >> 20))
        }
        Error::AliasReplayLimitExceeded { max_total_replayed_events, .. } => {
            Some(format!("{max_total_replayed_events} repeated keys and values"))
        }
        _ => None,
    }
}

/// Records the line that holds each of the route's keys, unless another holds one already.
fn claim(spec: &RouteSpec, line: u64, owners: &mut HashMap<String, u64>) -> Result<(), String> {
    if spec.name.trim().is_empty() || spec.name.contains(char::is_control) {
        return Err("a name must be one line of text".into());
    }
    let keys = std::iter::once(format!("the name {:?}", spec.name))
        .chain(spec.sni.iter().map(|host| format!("the server name {host}")))
        .chain(spec.tunnel.iter().map(|target| format!("the tunnel {target}")))
        .chain(spec.port.map(|port| format!("port {port}")));
    for key in keys {
        if let Some(other) = owners.get(&key) {
            return Err(format!("{key} belongs to the route at line {other} already"));
        }
        owners.insert(key, line);
    }
    Ok(())
}

impl From<Read> for Entry {
    fn from(route: Read) -> Self {
        let (mut backends, mut named_backends) = (Vec::<SocketAddr>::new(), Vec::new());
        for backend in route.backends.0 {
            match backend {
                Address::Numeric(address) => backends.push(address),
                Address::Named(name) => named_backends.push(name),
            }
        }
        let spec = RouteSpec {
            name: route.name,
            envoy_name: None,
            sni: route.sni.0,
            tunnel: route.tunnel.0,
            port: route.port.map(NonZero::get),
            backends,
            allow_from: route.allow_from.map(|lists| lists.0.into_iter().map(|it| it.0).collect()),
            max_connections: route.max_connections,
            send_proxy_protocol: route.send_proxy_protocol.map(|version| version.0),
        };
        Self { spec, named_backends }
    }
}

impl<'a> From<&'a Entry> for Written<'a> {
    fn from(Entry { spec, named_backends }: &'a Entry) -> Self {
        fn texts(values: &[impl Display]) -> Vec<String> {
            values.iter().map(ToString::to_string).collect()
        }
        Self {
            name: &spec.name,
            sni: texts(&spec.sni),
            tunnel: texts(&spec.tunnel),
            port: spec.port,
            backends: [texts(&spec.backends), texts(named_backends)].concat(),
            allow_from: spec.allow_from.as_ref().map(|list| texts(list.networks())),
            max_connections: spec.max_connections,
            send_proxy_protocol: spec.send_proxy_protocol.map(|version| version.to_string()),
        }
    }
}

#[cfg(test)]
mod tests;

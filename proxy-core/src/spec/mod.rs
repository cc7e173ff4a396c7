//! Routes as plain data: what a source of routes hands to the data plane.

mod allow;
mod name;

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

pub use allow::{AllowList, BadNetwork};
pub use name::{BadName, HostName, Target};

/// One destination, and the ways in that lead to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RouteSpec {
    /// Unique in a table. Counters and backend health follow it from one table to the next.
    pub name: String,
    /// The name under which Envoy-style metrics show the route, where it differs from `name`.
    pub envoy_name: Option<String>,
    /// Server names that select the route on the SNI port.
    pub sni: Vec<HostName>,
    /// CONNECT targets that select the route on the tunneling port.
    pub tunnel: Vec<Target>,
    /// A port of the route's own.
    pub port: Option<u16>,
    /// Where connections go. A route without backends keeps its ways in and refuses on them.
    pub backends: Vec<SocketAddr>,
    /// The sources that may connect; `None` admits all.
    pub allow_from: Option<AllowList>,
    /// The most connections and tunnels that may be open at once.
    pub max_connections: Option<u32>,
    /// The PROXY header that backends expect, if any.
    pub send_proxy_protocol: Option<ProxyVersion>,
}

/// A version of the PROXY protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyVersion {
    /// The text header.
    V1,
    /// The binary header.
    V2,
}

/// The text names no [`ProxyVersion`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a PROXY protocol version: use v1 or v2")]
pub struct BadProxyVersion(String);

impl FromStr for ProxyVersion {
    type Err = BadProxyVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "v1" | "V1" => Ok(Self::V1),
            "v2" | "V2" => Ok(Self::V2),
            _ => Err(BadProxyVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for ProxyVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
        })
    }
}

/// Something that keeps a route from being served as it was asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Problem {
    /// What to mend: `<namespace>/<service>`, a route's name or a file's path.
    pub subject: String,
    /// The kind of problem, as one CamelCase word from a closed set.
    pub reason: &'static str,
    /// What is wrong and how to mend it. May quote a tenant's text, escaped.
    pub message: String,
}

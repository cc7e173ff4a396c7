//! The options of a route that are the same whichever source it comes from.

use std::fmt;
use std::str::FromStr;

use super::allow::AllowList;
use super::health_check::HealthCheck;

/// Who may use a route, how many at once, what its backends are told, and how they are checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// The sources that may connect; `None` admits all.
    pub allow_from: Option<AllowList>,
    /// The most connections and tunnels that may be open at once.
    pub max_connections: Option<u32>,
    /// The PROXY header that backends expect, if any.
    pub send_proxy_protocol: Option<ProxyVersion>,
    /// The active check of each backend, if any.
    pub health_check: Option<HealthCheck>,
}

/// A version of the PROXY protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

//! The fields that `probe` and `status` read of the admin API's reports.
//!
//! A replica may be of an older release, so each field that the release lacks is optional.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::http::admin::State;

#[derive(Deserialize)]
pub(super) struct Listing<Item> {
    pub(super) items: Vec<Item>,
}

#[derive(Deserialize)]
pub(super) struct Status {
    pub(super) proxy: Summary,
    pub(super) routes: Listing<Route>,
    pub(super) problems: Listing<Problem>,
    pub(super) refusals: Listing<Refusal>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Summary {
    version: String,
    /// The version with its commit.
    build: Option<String>,
    pub(super) unready: Option<String>,
    pub(super) stale: Option<Stale>,
    pub(super) leader: bool,
    pub(super) routes: RouteCounts,
    pub(super) connections: u64,
    pub(super) refused: u64,
}

impl Summary {
    /// Builds between two releases have the same version number, so this has the commit too.
    pub(super) fn version(&self) -> String {
        self.build.as_ref().unwrap_or(&self.version).clone()
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Stale {
    pub(super) seconds: u64,
    pub(super) reason: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct RouteCounts {
    pub(super) ok: u64,
    pub(super) impaired: u64,
    pub(super) down: u64,
}

#[derive(Deserialize)]
pub(super) struct Route {
    pub(super) name: String,
    pub(super) state: State,
    pub(super) backends: Vec<Backend>,
    pub(super) open: u64,
    pub(super) sni: Vec<String>,
    pub(super) tunnel: Vec<String>,
    pub(super) port: Option<u16>,
    pub(super) allow_from: Option<Vec<String>>,
    pub(super) max_connections: Option<u32>,
    pub(super) send_proxy_protocol: Option<String>,
    pub(super) health_check: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Backend {
    pub(super) address: SocketAddr,
    pub(super) healthy: bool,
    pub(super) last_error: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) struct Problem {
    pub(super) subject: String,
    pub(super) reason: String,
    pub(super) message: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Refusal {
    pub(super) time: Timestamp,
    pub(super) source: SocketAddr,
    pub(super) name: Option<String>,
    pub(super) route: Option<String>,
    pub(super) reason: String,
    pub(super) message: Option<String>,
    pub(super) count: Option<u64>,
}

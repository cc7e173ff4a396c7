//! Test connections, and what they find. `seedgate probe` makes them from the user's machine, and
//! has each replica make them from its pod.

mod attempt;
mod certificate;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::flags;
pub(crate) use attempt::{Attempt, Dial, Failure};
pub(crate) use certificate::Certificate;

/// It allows for the three dials of a connection through a replica.
pub(crate) const DEFAULT_TIMEOUT: &str = "4s";

/// The longest that a replica waits for a test connection. Its admin port allows a request 30 s.
const MAX_TIMEOUT: Duration = Duration::from_secs(20);

/// A replica's reply to `POST /probe`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Findings {
    /// The replica's clock when it was done.
    pub(crate) time: Timestamp,
    /// Why it is not ready.
    pub(crate) unready: Option<String>,
    /// `None` if no route answers to the server.
    pub(crate) route: Option<RouteFindings>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct RouteFindings {
    pub(crate) name: String,
    /// Whether it is only the default route, and doesn't have the name.
    pub(crate) is_default: bool,
    /// Whether the server is a CONNECT target.
    pub(crate) is_tunnel: bool,
    /// The replica's port for the server.
    pub(crate) listener: u16,
    /// Whether the route admits the source that was asked about.
    pub(crate) admits_source: Option<bool>,
    /// A connection to that port. `None` if the route doesn't admit the replica itself.
    pub(crate) through: Option<Attempt>,
    pub(crate) backends: Vec<Attempt>,
    /// The number of further backends.
    pub(crate) untried: usize,
}

/// Reads the time that one test connection may take.
pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=MAX_TIMEOUT;
    let duration = flags::duration(text)?;
    if !allowed.contains(&duration) {
        return Err(format!("use a duration from {:?} to {:?}", allowed.start(), allowed.end()));
    }
    Ok(duration)
}

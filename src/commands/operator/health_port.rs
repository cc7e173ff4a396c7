//! The port on which the operator answers probes.

use std::convert::Infallible;
use std::fmt::Display;

use http::Request;
use hyper::body::Incoming;

use crate::http::health::{self, Health};
use crate::http::reply::{self, Reply};
use crate::http::server;

/// The most open connections on the health port, which only the kubelet has reason to use.
const MAX_PROBE_CONNECTIONS: usize = 16;

pub(super) fn open(port: u16) -> anyhow::Result<()> {
    server::spawn(None, port, MAX_PROBE_CONNECTIONS, answer_probe)?;
    Ok(())
}

/// The probes are answered by the one thread that does all the work, so an answer shows that it is
/// not stuck.
struct OperatorHealth;

impl Health for OperatorHealth {
    /// A replica that waits for the Lease is ready too, or a rollout would never replace the leader.
    fn readiness(&self) -> Result<(), impl Display> {
        Ok::<_, Infallible>(())
    }
}

async fn answer_probe(request: Request<Incoming>) -> Reply {
    let probed = health::answer(&OperatorHealth, request.uri().path()).await;
    probed.unwrap_or_else(|| reply::not_found("try /readyz or /livez"))
}

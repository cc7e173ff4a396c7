//! The port on which the operator answers probes and scrapes.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::SystemTime;

use http::Request;
use hyper::body::Incoming;
use seedgate_operator::controllers;

use crate::http::health::{self, Health};
use crate::http::reply::{self, LargeBodies, Reply};
use crate::http::server;
use crate::metrics::{FORMAT, process};

/// The most open connections on the health port, which only the kubelet and Prometheus use.
const MAX_CONNECTIONS: usize = 16;

/// A scrape with 1,000 clusters takes half a megabyte.
static SCRAPES: LargeBodies = LargeBodies::new(2);

pub(super) fn open(port: u16) -> anyhow::Result<()> {
    let started = SystemTime::now();
    server::spawn(None, port, MAX_CONNECTIONS, move |request| answer(request, started))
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

async fn answer(request: Request<Incoming>, started: SystemTime) -> Reply {
    let path = request.uri().path();
    if path == "/metrics" {
        return SCRAPES.render(FORMAT.content_type(), move || scrape(started).into_bytes()).await;
    }
    let probed = health::answer(&OperatorHealth, path).await;
    probed.unwrap_or_else(|| reply::not_found("try /readyz, /livez or /metrics"))
}

fn scrape(started: SystemTime) -> String {
    FORMAT.encode(move |out| {
        process::write(out, started)?;
        controllers::metrics::write(out)
    })
}

//! The health port of a hub or an agent.

use std::future::ready;
use std::sync::{Arc, OnceLock};

use http::StatusCode;
use seedgate_tunnel::{Agent, Hub};
use tokio::net::TcpListener;

use super::Args;
use crate::http::reply::{self, Reply};
use crate::http::server;
use crate::process::descriptors::Descriptors;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the port reports on.
pub(crate) enum Status {
    Hub(Arc<Hub>),
    Agent(Arc<Agent>),
}

impl Status {
    /// Opens the port. It reports "not ready" until the cell is filled.
    pub(crate) fn serve(
        args: &Args,
        descriptors: &Descriptors,
    ) -> anyhow::Result<Arc<OnceLock<Self>>> {
        let status = Arc::new(OnceLock::new());
        if args.health_port != 0 {
            let listener =
                TcpListener::from_std(seedgate_core::bind(args.bind, args.health_port)?)?;
            let status = Arc::clone(&status);
            tokio::spawn(server::accept(listener, descriptors.health, move |request| {
                ready(answer(request.uri().path(), status.get()))
            }));
        }
        Ok(status)
    }
}

fn answer(path: &str, status: Option<&Status>) -> Reply {
    let unready = |reason| reply::text(StatusCode::SERVICE_UNAVAILABLE, reason);
    let metrics = |text: String| reply::with(StatusCode::OK, OPEN_METRICS, text);
    match (path, status) {
        ("/readyz" | "/metrics", None) => unready("no certificate yet"),
        ("/readyz", Some(Status::Agent(agent))) if agent.hubs() == 0 => {
            unready("no tunnel to a hub")
        }
        ("/livez" | "/readyz", _) => reply::text(StatusCode::OK, "ok"),
        ("/metrics", Some(Status::Hub(hub))) => metrics(hub.metrics()),
        ("/metrics", Some(Status::Agent(agent))) => metrics(agent.metrics()),
        _ => reply::text(StatusCode::NOT_FOUND, "try /readyz, /livez or /metrics"),
    }
}

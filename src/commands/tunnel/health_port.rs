//! The port on which a hub or an agent answers probes and scrapes.
//!
//! It opens before the files are there, so that a pod that waits for its Secret counts as live.

use std::fmt::{self, Display};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use http::{Request, StatusCode};
use hyper::body::Incoming;
use seedgate_core::metrics::{Format, Writer};
use seedgate_tunnel::{Agent, Hub};

use super::args::Args;
use crate::http::health::{self, Health};
use crate::http::reply::{self, Reply};
use crate::http::server;
use crate::metrics::process;
use crate::process::descriptors::Descriptors;

pub(crate) struct HealthPort {
    opened: SystemTime,
    started: OnceLock<TunnelEnd>,
}

/// What the port reports on.
#[derive(Clone)]
pub(crate) enum TunnelEnd {
    Hub(Arc<Hub>),
    Agent(Arc<Agent>),
}

impl HealthPort {
    /// Opens the port, unless it is off. It says "not ready" until [`Self::report_on`] is called.
    pub(crate) fn open(args: &Args, descriptors: &Descriptors) -> anyhow::Result<Arc<Self>> {
        let port = Arc::new(Self { opened: SystemTime::now(), started: OnceLock::new() });
        if args.health_port != 0 {
            let served = Arc::clone(&port);
            let answer = move |request| Arc::clone(&served).answer(request);
            server::spawn(args.bind, args.health_port, descriptors.health, answer)?;
        }
        Ok(port)
    }

    pub(crate) fn report_on(&self, end: TunnelEnd) {
        self.started.get_or_init(|| end);
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let path = request.uri().path();
        if path == "/metrics" {
            return self.metrics();
        }
        let probed = health::answer(&*self, path).await;
        probed.unwrap_or_else(|| reply::not_found("try /readyz, /livez or /metrics"))
    }

    fn metrics(&self) -> Reply {
        let Some(end) = self.started.get().cloned() else {
            return reply::text(StatusCode::SERVICE_UNAVAILABLE, NotReady::NoCertificate);
        };
        let opened = self.opened;
        let text = Format::OpenMetrics.encode(move |out| {
            process::write(out, opened)?;
            end.write_metrics(out)
        });
        reply::with(StatusCode::OK, Format::OpenMetrics.content_type(), text)
    }
}

impl TunnelEnd {
    fn write_metrics(&self, out: &mut Writer<'_>) -> fmt::Result {
        match self {
            Self::Hub(hub) => hub.write_metrics(out),
            Self::Agent(agent) => agent.write_metrics(out),
        }
    }
}

impl Health for HealthPort {
    fn readiness(&self) -> Result<(), impl Display> {
        match self.started.get() {
            None => Err(NotReady::NoCertificate),
            Some(TunnelEnd::Agent(agent)) if agent.hubs() == 0 => Err(NotReady::NoTunnel),
            Some(_) => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum NotReady {
    #[error("no certificate yet")]
    NoCertificate,
    #[error("no tunnel to a hub")]
    NoTunnel,
}

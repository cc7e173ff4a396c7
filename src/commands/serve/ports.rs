//! The health, metrics and admin ports, on a thread of their own.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::Context;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::Server;
use super::args::Listeners;
use crate::http::reply::{self, LargeBodies, Reply};
use crate::http::{admin, health};
use crate::metrics;
use crate::process::descriptors::Descriptors;

/// A third of a worker's share of a contended core: an overloaded proxy must still be scraped.
const REPORTS_NICENESS: i32 = 5;

static SCRAPES: LargeBodies = LargeBodies::new(4);

/// What one port offers.
#[derive(Clone, Copy)]
enum Site {
    Health,
    /// The health paths too, so that one port can be both.
    Metrics,
    Admin,
}

/// Binds the ports that are on, and serves them until the process ends.
pub(super) fn start(
    server: &Arc<Server>,
    address: Option<IpAddr>,
    ports: &Listeners,
    descriptors: &Descriptors,
) -> anyhow::Result<()> {
    // Large replies are made one at a time, on a thread that gives way to the workers.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .thread_name("reports")
        .on_thread_start(|| _ = rustix::process::nice(REPORTS_NICENESS))
        .enable_all()
        .build()?;
    for (site, flag, address, port) in [
        (
            Site::Health,
            "--health-port",
            address,
            ports.health.filter(|_| ports.health != ports.metrics),
        ),
        (Site::Metrics, "--metrics-port", address, ports.metrics),
        (Site::Admin, "--admin-port", Some(Ipv4Addr::LOCALHOST.into()), ports.admin),
    ] {
        let Some(port) = port else { continue };
        let is_published = Some(port) == ports.health;
        let max_connections = if is_published { descriptors.health } else { descriptors.web };
        let _entered = runtime.enter();
        let listener = seedgate_core::bind(address, port).context(flag)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let server = Arc::clone(server);
        let answer = move |request| site.answer(Arc::clone(&server), request);
        runtime.spawn(crate::http::server::accept(listener, max_connections, answer));
    }
    let serve = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name("web".into()).spawn(serve)?;
    Ok(())
}

impl Site {
    async fn answer(self, server: Arc<Server>, request: Request<Incoming>) -> Reply {
        match (self, request.uri().path()) {
            (Self::Admin, _) => admin::answer(server, request).await,
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                reply::wrong_method("GET, HEAD")
            }
            (_, "/healthz" | "/readyz") => health::ready(&server),
            (_, "/livez") => health::live(&server).await,
            (Self::Metrics, "/metrics") => {
                SCRAPES.make(metrics::CONTENT_TYPE, move || metrics::native(server)).await
            }
            (Self::Metrics, "/stats/prometheus") => {
                SCRAPES.make(metrics::CONTENT_TYPE, move || metrics::envoy(server)).await
            }
            _ => reply::text(StatusCode::NOT_FOUND, "not found"),
        }
    }
}

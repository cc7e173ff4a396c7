//! The health port of a hub or an agent.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use seedgate_tunnel::{Agent, Hub};
use tokio::net::TcpListener;

use super::Args;

/// For the one request of a connection.
const DEADLINE: Duration = Duration::from_secs(10);

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the port reports on.
pub(crate) enum Status {
    Hub(Arc<Hub>),
    Agent(Arc<Agent>),
}

impl Status {
    /// Opens the port. It reports "not ready" until the cell is filled.
    pub(crate) fn serve(args: &Args) -> anyhow::Result<Arc<OnceLock<Self>>> {
        let status = Arc::new(OnceLock::new());
        if args.health_port != 0 {
            let listener =
                TcpListener::from_std(seedgate_core::bind(args.bind, args.health_port)?)?;
            tokio::spawn(accept(listener, Arc::clone(&status)));
        }
        Ok(status)
    }
}

async fn accept(listener: TcpListener, status: Arc<OnceLock<Status>>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let status = Arc::clone(&status);
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), status.get())))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        tokio::spawn(tokio::time::timeout(DEADLINE, connection));
    }
}

fn answer(path: &str, status: Option<&Status>) -> Response<String> {
    let reply = |code, kind, text: String| {
        let response = Response::builder().status(code).header(header::CONTENT_TYPE, kind);
        response.body(text).expect("the header is a constant")
    };
    let plain = |code, text: &str| reply(code, "text/plain", format!("{text}\n"));
    match (path, status) {
        ("/livez", _) => plain(StatusCode::OK, "ok"),
        ("/readyz" | "/metrics", None) => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "no certificate yet")
        }
        ("/readyz", Some(Status::Agent(agent))) if agent.hubs() == 0 => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "no tunnel to a hub")
        }
        ("/readyz", _) => plain(StatusCode::OK, "ok"),
        ("/metrics", Some(Status::Hub(hub))) => reply(StatusCode::OK, OPEN_METRICS, hub.metrics()),
        ("/metrics", Some(Status::Agent(agent))) => {
            reply(StatusCode::OK, OPEN_METRICS, agent.metrics())
        }
        _ => plain(StatusCode::NOT_FOUND, "try /readyz, /livez or /metrics"),
    }
}

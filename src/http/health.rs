//! Readiness and liveness. The LoadBalancer publishes these, so they name no tenant.

use std::time::Duration;

use http::StatusCode;

use crate::commands::serve::Server;
use crate::http::reply::{self, Reply};

/// A busy worker comes round in milliseconds; only a stuck one takes this long.
const STUCK: Duration = Duration::from_secs(5);

pub(crate) fn ready(server: &Server) -> Reply {
    match server.unready() {
        None => reply::text(StatusCode::OK, "ok"),
        Some(reason) => reply::text(StatusCode::SERVICE_UNAVAILABLE, &reason),
    }
}

pub(crate) async fn live(server: &Server) -> Reply {
    match tokio::time::timeout(STUCK, server.proxy.responds()).await {
        Ok(true) => reply::text(StatusCode::OK, "ok"),
        _ => reply::text(StatusCode::SERVICE_UNAVAILABLE, "the data plane does not answer"),
    }
}

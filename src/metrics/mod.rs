//! Metrics, read from the table at each scrape. So a route's series come and go with it.

mod control;
mod envoy;
mod process;
mod routes;
mod traffic;
mod writer;

use std::sync::Arc;

use crate::commands::serve::Server;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The body of `/metrics`.
pub(crate) fn native(server: Arc<Server>) -> String {
    writer::encode(move |out| {
        process::write(out, &server)?;
        control::write(out, &server)?;
        traffic::write(out, &server)?;
        routes::write(out, &server.proxy.table())
    })
}

/// The body of `/stats/prometheus`.
pub(crate) fn envoy(server: Arc<Server>) -> String {
    writer::encode(move |out| envoy::write(out, &server))
}

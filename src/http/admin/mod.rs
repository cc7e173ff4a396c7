//! The admin port: the status page, the reports behind it, test connections, and the switches for
//! readiness and for the log level.

mod cross_site;
mod explain;
mod lookup;
pub(crate) mod pasted;
mod probe;
mod query;
mod report;
mod routes;
mod search;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::page;
use super::reply::{self, LargeBodies, Reply};
use crate::logging;
use crate::state::ProxyState;
use query::{Query, Report};
pub(crate) use routes::State;

/// Scrapes have a limit of their own, so that nobody on the network can hold up the status page.
static REPORTS: LargeBodies = LargeBodies::new(2);

const NOT_FOUND: &str = "not found: try /, /status, /routes, /connections, /refusals, /problems, \
                         /probe, /logging, /healthcheck/fail or /healthcheck/ok";

pub(crate) async fn answer(state: Arc<ProxyState>, request: Request<Incoming>) -> Reply {
    if let Err(reason) = cross_site::check(&request) {
        return reply::text(StatusCode::FORBIDDEN, reason);
    }
    let method = request.method();
    let query = request.uri().query().unwrap_or_default();
    match request.uri().path() {
        "/healthcheck/fail" => set_failed(&state, method, true),
        "/healthcheck/ok" => set_failed(&state, method, false),
        "/logging" => log_level(method, query),
        "/status" => report(state, method, Report::Status, query).await,
        "/routes" => report(state, method, Report::Routes, query).await,
        "/connections" => report(state, method, Report::Connections, query).await,
        "/refusals" => report(state, method, Report::Refusals, query).await,
        "/problems" => report(state, method, Report::Problems, query).await,
        "/probe" => probe(&state, method, query).await,
        path => page_file(method, path),
    }
}

fn set_failed(state: &ProxyState, method: &Method, failed: bool) -> Reply {
    if method != Method::POST {
        return reply::wrong_method("POST");
    }
    let was_failed = state.failed_by_admin.swap(failed, Relaxed);
    if was_failed != failed {
        tracing::info!(failed, "the admin port changed readiness");
    }
    reply::ok()
}

fn log_level(method: &Method, query: &str) -> Reply {
    if method == Method::POST {
        let level = match query::level(query) {
            Ok(level) => level,
            Err(error) => return reply::text(StatusCode::BAD_REQUEST, error),
        };
        logging::set_level(level);
        tracing::info!(to = %level, "the admin port set the log level");
    } else if !reply::is_read(method) || !query.is_empty() {
        return reply::wrong_method("POST");
    }
    reply::text(StatusCode::OK, logging::level())
}

async fn report(state: Arc<ProxyState>, method: &Method, report: Report, query: &str) -> Reply {
    if !reply::is_read(method) {
        return reply::wrong_method(reply::READ_METHODS);
    }
    let query = match Query::parse(query, report) {
        Ok(query) => query,
        Err(error) => return reply::text(StatusCode::BAD_REQUEST, error),
    };
    REPORTS.render("application/json", move || report::render(report, &state, &query)).await
}

async fn probe(state: &ProxyState, method: &Method, query: &str) -> Reply {
    if method != Method::POST {
        return reply::wrong_method("POST");
    }
    let probe = match query::probe(query) {
        Ok(probe) => probe,
        Err(error) => return reply::text(StatusCode::BAD_REQUEST, error),
    };
    match probe.run(state).await {
        Ok(findings) => reply::with(StatusCode::OK, "application/json", report::to_json(&findings)),
        Err(busy) => reply::text(StatusCode::TOO_MANY_REQUESTS, busy),
    }
}

fn page_file(method: &Method, path: &str) -> Reply {
    let Some(file) = page::file(path) else { return reply::not_found(NOT_FOUND) };
    if !reply::is_read(method) {
        return reply::wrong_method(reply::READ_METHODS);
    }
    file
}

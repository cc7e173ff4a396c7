//! The admin port: the status page, the reports behind it, and two switches.

mod guard;
mod query;
mod report;
mod routes;
mod search;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tracing::level_filters::LevelFilter;

use crate::commands::serve::Server;
use crate::http::page;
use crate::http::reply::{self, LargeBodies, Reply};
use crate::logging;
use query::Query;
use report::Report;

/// Apart from the scrapes', so that nobody on the network can hold the status page up.
static REPORTS: LargeBodies = LargeBodies::new(2);

pub(crate) async fn answer(server: Arc<Server>, request: Request<Incoming>) -> Reply {
    if let Err(reason) = guard::check(&request) {
        return reply::text(StatusCode::FORBIDDEN, reason);
    }
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let posts = request.method() == Method::POST;
    let answer = match (path, Report::at(path), page::file(path)) {
        ("/healthcheck/fail" | "/healthcheck/ok", ..) if posts => {
            Ok(set_failed(&server, path.ends_with("fail")))
        }
        ("/healthcheck/fail" | "/healthcheck/ok", ..) => Ok(reply::wrong_method("POST")),
        ("/logging", ..) if posts => query::level(query).map(set_level),
        ("/logging", ..) if reads && query.is_empty() => Ok(level()),
        ("/logging", ..) => Ok(reply::wrong_method("POST")),
        (_, None, None) => Ok(reply::text(StatusCode::NOT_FOUND, NOT_FOUND)),
        _ if !reads => Ok(reply::wrong_method("GET, HEAD")),
        (_, Some(report), _) => match Query::parse(query, report) {
            Ok(query) => {
                Ok(REPORTS.make("application/json", move || report.make(&server, &query)).await)
            }
            Err(fault) => Err(fault),
        },
        (_, None, Some(file)) => Ok(file),
    };
    answer.unwrap_or_else(|fault| reply::text(StatusCode::BAD_REQUEST, &fault))
}

const NOT_FOUND: &str = "not found: try /, /status, /routes, /connections, /refusals, /problems, \
                         /logging, /healthcheck/fail or /healthcheck/ok";

fn set_failed(server: &Server, failed: bool) -> Reply {
    if server.failed_by_admin.swap(failed, Relaxed) != failed {
        tracing::info!(failed, "the admin port changed readiness");
    }
    reply::text(StatusCode::OK, "ok")
}

fn level() -> Reply {
    reply::text(StatusCode::OK, &logging::level().to_string())
}

fn set_level(new: LevelFilter) -> Reply {
    logging::set_level(new);
    tracing::info!(to = %new, "the admin port set the log level");
    level()
}

//! The admin port.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;

use super::reply::{self, Reply};
use crate::serve::Server;

pub(super) async fn answer(server: Arc<Server>, request: Request<Incoming>) -> Reply {
    match request.uri().path() {
        "/healthcheck/fail" | "/healthcheck/ok" if request.method() != Method::POST => {
            reply::wrong_method("POST")
        }
        path @ ("/healthcheck/fail" | "/healthcheck/ok") => {
            server.failed_by_admin.store(path.ends_with("fail"), Relaxed);
            reply::text(StatusCode::OK, "ok")
        }
        _ => reply::text(StatusCode::NOT_FOUND, "not found"),
    }
}

//! HTTP replies, with the headers that all of them carry and a bound on the large ones.

use std::fmt::Display;

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Response, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) type Reply = Response<Bytes>;

/// Caps the bodies that are being rendered or sent at once. Each can take megabytes.
pub(crate) struct LargeBodies(Semaphore);

pub(crate) fn with(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}

pub(crate) fn text(status: StatusCode, line: impl Display) -> Reply {
    with(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(crate) fn ok() -> Reply {
    text(StatusCode::OK, "ok")
}

pub(crate) fn not_found(line: &str) -> Reply {
    text(StatusCode::NOT_FOUND, line)
}

pub(crate) fn wrong_method(allowed: &'static str) -> Reply {
    let mut reply = text(StatusCode::METHOD_NOT_ALLOWED, format_args!("use {allowed}"));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}

/// The methods that [`is_read`] accepts, as an `Allow` header lists them.
pub(crate) const READ_METHODS: &str = "GET, HEAD";

pub(crate) fn is_read(method: &Method) -> bool {
    method == Method::GET || method == Method::HEAD
}

impl LargeBodies {
    pub(crate) const fn new(limit: usize) -> Self {
        Self(Semaphore::const_new(limit))
    }

    /// Renders a body on another thread, so that probes don't wait for it.
    pub(crate) async fn render(
        &'static self,
        content_type: &'static str,
        render: impl FnOnce() -> Vec<u8> + Send + 'static,
    ) -> Reply {
        let permit = self.0.acquire().await.expect("the semaphore is never closed");
        let rendering =
            tokio::task::spawn_blocking(|| LargeBody { bytes: render(), _permit: permit });
        match rendering.await {
            Ok(body) => with(StatusCode::OK, content_type, Bytes::from_owner(body)),
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "internal error"),
        }
    }
}

/// Holds its permit until the last byte has been sent, or the connection has been dropped.
struct LargeBody {
    bytes: Vec<u8>,
    _permit: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for LargeBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

//! HTTP replies.

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) type Reply = Response<Bytes>;

/// Caps the bodies that are in the making or on their way at once. Each can be megabytes.
pub(crate) struct LargeBodies(Semaphore);

struct LargeBody {
    text: String,
    _permit: SemaphorePermit<'static>,
}

pub(crate) fn with(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    reply
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}

pub(crate) fn text(status: StatusCode, line: &str) -> Reply {
    with(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(crate) fn wrong_method(allowed: &'static str) -> Reply {
    let mut reply = text(StatusCode::METHOD_NOT_ALLOWED, &format!("use {allowed}"));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}

impl LargeBodies {
    pub(crate) const fn new(most: usize) -> Self {
        Self(Semaphore::const_new(most))
    }

    /// Makes a body that grows with the table on another thread, so that health checks don't wait.
    pub(crate) async fn make(
        &'static self,
        content_type: &'static str,
        make: impl FnOnce() -> String + Send + 'static,
    ) -> Reply {
        let permit = self.0.acquire().await.expect("never closed");
        match tokio::task::spawn_blocking(|| LargeBody { text: make(), _permit: permit }).await {
            Ok(body) => with(StatusCode::OK, content_type, Bytes::from_owner(body)),
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "internal error"),
        }
    }
}

impl AsRef<[u8]> for LargeBody {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

//! An API server within the test's process, because a real one can't run under a paused clock.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::future::pending;
use futures::stream::{self, BoxStream, StreamExt};
use http::{Method, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

/// A client whose requests a closure answers, and the record of these requests.
pub(crate) struct FakeApi {
    pub(crate) client: Client,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// The time since the fake was made.
    pub(crate) at: Duration,
    pub(crate) method: Method,
    pub(crate) uri: String,
    pub(crate) body: Value,
}

pub(crate) enum Reply {
    Json(u16, Value),
    /// A stream of events. The numbers are seconds since the request.
    Watch {
        events: Vec<(u64, Value)>,
        ends_at: Option<u64>,
    },
    /// The API server's refusal for its load, with a `Retry-After` of this many seconds.
    Busy(u32),
    Never,
}

type Frames = BoxStream<'static, Result<Frame<Bytes>, Infallible>>;

impl FakeApi {
    pub(crate) fn new(answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let started = Instant::now();
        let answer = Arc::new(Mutex::new(answer));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&requests);
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let answer = Arc::clone(&answer);
            let record = Arc::clone(&record);
            async move {
                let (head, body) = request.into_parts();
                let request = Request {
                    at: started.elapsed(),
                    method: head.method,
                    uri: head.uri.to_string(),
                    body: serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default(),
                };
                let reply = answer.lock().unwrap()(&request);
                record.lock().unwrap().push(request);
                Ok::<_, kube::Error>(reply.into_response().await)
            }
        });
        Self { client: Client::new(service, "default"), requests }
    }

    /// Gives these replies in turn, and answers no request after them.
    pub(crate) fn scripted(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::new(move |_| replies.next().unwrap_or(Reply::Never))
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Reply {
    pub(crate) fn ok(body: Value) -> Self {
        Self::Json(200, body)
    }

    pub(crate) fn error(code: u16) -> Self {
        let reason = match code {
            403 => "Forbidden",
            404 => "NotFound",
            409 => "Conflict",
            _ => "InternalError",
        };
        Self::Json(
            code,
            json!({ "status": "Failure", "code": code, "reason": reason, "message": reason }),
        )
    }

    async fn into_response(self) -> Response<StreamBody<Frames>> {
        let (code, frames) = match self {
            Self::Json(code, body) => (code, stream::iter([line(&body)]).boxed()),
            Self::Watch { events, ends_at } => (200, timed_lines(events, ends_at)),
            Self::Busy(seconds) => {
                let text = stream::iter([Ok(Frame::data("Too many requests\n".into()))]).boxed();
                let response = Response::builder().status(429).header("retry-after", seconds);
                return response.body(StreamBody::new(text)).unwrap();
            }
            Self::Never => pending().await,
        };
        Response::builder().status(code).body(StreamBody::new(frames)).unwrap()
    }
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn timed_lines(events: Vec<(u64, Value)>, ends_at: Option<u64>) -> Frames {
    let opened = Instant::now();
    let lines = stream::unfold(events.into_iter(), move |mut events| async move {
        if let Some((second, event)) = events.next() {
            sleep_until(opened + secs(second)).await;
            return Some((line(&event), events));
        }
        match ends_at {
            Some(second) => sleep_until(opened + secs(second)).await,
            None => pending().await,
        }
        None
    });
    lines.fuse().boxed()
}

fn line(value: &Value) -> Result<Frame<Bytes>, Infallible> {
    Ok(Frame::data(format!("{value}\n").into()))
}

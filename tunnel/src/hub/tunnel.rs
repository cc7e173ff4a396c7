//! The requests that the hub makes on one tunnel, where it is the HTTP/2 client.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use http::{Request, Response, StatusCode};
use seedgate_core::End;
use seedgate_core::http2::{self, Chunk};
use seedgate_core::limits::Holder;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::outcomes::HandshakeOutcome;
use crate::counters::{ConnectionCount, CountGuard};
use crate::heartbeat::Activity;
use crate::protocol::{self, Notice, Report};
use crate::services::APISERVER;

/// How long an agent has to answer the first notice.
const FIRST_NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most streams to named services on one tunnel. A stalled stream holds 128 KiB of the
/// connection's window of 32 MiB, so a quarter of that always stays open for the apiserver.
const MAX_SERVICE_STREAMS: usize = 192;

pub(super) struct Tunnel {
    requests: SendRequest<Chunk>,
    http2_session: http2::Session,
    pub(super) activity: Activity,
    /// The streams that are open or being opened.
    pub(super) streams: ConnectionCount,
    /// Those of them that lead to named services.
    service_streams: ConnectionCount,
    /// The notices and requests for a report that have no answer yet.
    unanswered: ConnectionCount,
    pub(super) report: Mutex<Arc<Report>>,
    /// Cancelled when the agent takes no more streams.
    pub(super) going_away: CancellationToken,
}

/// A stream that leads to the agent's target.
pub(super) struct Stream {
    send: SendStream<Chunk>,
    recv: RecvStream,
    http2_session: http2::Session,
    _guard: CountGuard,
    _service_guard: Option<CountGuard>,
}

/// Why no stream was opened.
#[derive(Debug, thiserror::Error)]
pub(super) enum OpenError {
    #[error("none of the agent's targets accepts")]
    TargetUnreachable,
    #[error("the agent does not list the service")]
    NotListed,
    #[error("the tunnel has no room for another stream to a named service")]
    TooManyServiceStreams,
    #[error("the agent allows no more streams")]
    TooManyStreams,
    #[error(transparent)]
    Http2(#[from] h2::Error),
}

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReportError {
    #[error("the agent makes no reports")]
    Refused,
    #[error("the request has failed")]
    Failed,
}

impl Tunnel {
    pub(super) fn new(
        requests: SendRequest<Chunk>,
        http2_session: http2::Session,
        activity: Activity,
    ) -> Self {
        Self {
            requests,
            http2_session,
            activity,
            streams: ConnectionCount::default(),
            service_streams: ConnectionCount::default(),
            unanswered: ConnectionCount::default(),
            report: Mutex::default(),
            going_away: CancellationToken::new(),
        }
    }

    pub(super) async fn open_stream(self: Arc<Self>, name: &str) -> Result<Stream, OpenError> {
        let is_named = name != APISERVER;
        let service_guard = is_named.then(|| self.service_streams.guard());
        if is_named && self.service_streams.get() > MAX_SERVICE_STREAMS {
            return Err(OpenError::TooManyServiceStreams);
        }
        let guard = self.streams.guard();
        // `h2` would queue a stream beyond the agent's limit, and keep it even once it is cancelled.
        if self.streams.get() + self.unanswered.get() > self.requests.current_max_send_streams() {
            return Err(OpenError::TooManyStreams);
        }
        self.http2_session.stream_begun();
        let request = protocol::connect_request(name);
        let (reply, send) = self.requests.clone().ready().await?.send_request(request, false)?;
        let reply = reply.await?;
        match reply.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN if is_named => return Err(OpenError::NotListed),
            _ => return Err(OpenError::TargetUnreachable),
        }
        Ok(Stream {
            send,
            recv: reply.into_body(),
            http2_session: self.http2_session.clone(),
            _guard: guard,
            _service_guard: service_guard,
        })
    }

    /// The error is the outcome to count if the agent doesn't take the notice.
    pub(super) async fn send_first_notice(&self, notice: &Notice) -> Result<(), HandshakeOutcome> {
        match timeout(FIRST_NOTICE_TIMEOUT, self.send_notice(notice)).await {
            Ok(Some(StatusCode::OK)) => Ok(()),
            Ok(Some(StatusCode::CONFLICT)) => Err(HandshakeOutcome::Duplicate),
            Ok(_) => Err(HandshakeOutcome::NoticeRefused),
            Err(_) => Err(HandshakeOutcome::Timeout),
        }
    }

    /// Returns the agent's answer, or `None` if the request fails.
    pub(super) async fn send_notice(&self, notice: &Notice) -> Option<StatusCode> {
        let reply = self.ask(notice.to_request()?).await.ok()?;
        Some(reply.status())
    }

    /// It has no deadline, so an agent that never answers costs one stream and is not asked again.
    pub(super) async fn ask_for_report(&self) -> Result<Report, ReportError> {
        let reply = self.ask(Report::request()).await.map_err(|_| ReportError::Failed)?;
        if reply.status() != StatusCode::OK {
            return Err(ReportError::Refused);
        }
        Ok(Report::from_response(&reply))
    }

    /// Awaits the tunnel's `h2` connection.
    ///
    /// `h2` tells of a GOAWAY only when it is asked for a stream, so it is asked after each poll.
    pub(super) async fn drive<F: Future + Unpin>(&self, connection: &mut F) -> F::Output {
        let mut requests = self.requests.clone();
        poll_fn(|cx| {
            let poll = Pin::new(&mut *connection).poll(cx);
            if let Poll::Ready(Err(_)) = requests.poll_ready(cx) {
                self.going_away.cancel();
            }
            poll
        })
        .await
    }

    /// Sends a request without a body. The reply's stream is reset if a body follows it.
    async fn ask(&self, request: Request<()>) -> Result<Response<()>, h2::Error> {
        let _guard = self.unanswered.guard();
        let (reply, _) = self.requests.clone().ready().await?.send_request(request, true)?;
        Ok(reply.await?.map(drop))
    }
}

impl Stream {
    pub(super) async fn relay(self, client: TcpStream, holder: &Holder) -> End {
        self.http2_session.relay_for(holder, client, self.send, self.recv).await
    }
}

#[cfg(test)]
impl Tunnel {
    /// A tunnel in memory, to an agent that answers all requests with `status`, or none at all.
    pub(super) async fn to_agent(status: Option<StatusCode>) -> Arc<Self> {
        Self::to_agent_with(move || status).await
    }

    /// Like [`Self::to_agent`], with a call of `status` for each request.
    pub(super) async fn to_agent_with(
        status: impl Fn() -> Option<StatusCode> + Send + 'static,
    ) -> Arc<Self> {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move {
            let mut connection = h2::server::handshake(far).await.unwrap();
            // Dropping a stream would reset it.
            let mut streams = Vec::new();
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                if let Some(status) = status() {
                    let response = Response::builder().status(status).body(()).unwrap();
                    respond.send_response(response, false).unwrap();
                }
                streams.push((request, respond));
            }
        });
        let (requests, connection) = http2::client().handshake(near).await.unwrap();
        tokio::spawn(connection);
        Arc::new(Self::new(requests, http2::Session::default(), Activity::new()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_agent_has_ten_seconds_to_take_the_first_notice() {
        for (status, expected, seconds) in [
            (Some(StatusCode::OK), Ok(()), 0),
            (Some(StatusCode::CONFLICT), Err(HandshakeOutcome::Duplicate), 0),
            (Some(StatusCode::BAD_REQUEST), Err(HandshakeOutcome::NoticeRefused), 0),
            (None, Err(HandshakeOutcome::Timeout), 10),
        ] {
            let tunnel = Tunnel::to_agent(status).await;
            let start = Instant::now();
            assert_eq!(tunnel.send_first_notice(&Notice::from_hub(1, 1)).await, expected);
            assert_eq!(start.elapsed().as_secs(), seconds);
        }
    }
}

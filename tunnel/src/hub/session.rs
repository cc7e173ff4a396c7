//! One agent's tunnel, as the hub sees it.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use http::{Request, StatusCode};
use seedgate_core::End;
use seedgate_core::http2::{self, Chunk, Driver};
use seedgate_core::limits::{Holder, Source};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::Shared;
use super::port::Port;
use crate::heartbeat::{Monitored, Pulse};
use crate::link::{self, Tally, Ticket};
use crate::protocol::{Notice, TARGET};
use crate::tls::Identity;

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// h2 tells of a GOAWAY only when it is asked for a stream, so it is asked this often.
const GOAWAY_POLL: Duration = Duration::from_secs(1);

pub(super) struct Session {
    requests: SendRequest<Chunk>,
    bridge: http2::Session,
    pub(super) pulse: Pulse,
    pub(super) streams: Tally,
}

/// A stream that leads to the agent's target.
pub(super) struct Stream {
    send: SendStream<Chunk>,
    recv: RecvStream,
    bridge: http2::Session,
    _ticket: Ticket,
}

/// Why no stream was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The agent has answered: none of its targets accepts.
    Target,
    Tunnel,
}

pub(super) async fn run(
    stream: TlsStream<Monitored>,
    source: Source,
    pulse: Pulse,
    identity: Identity,
    port: Arc<Port>,
    shared: Arc<Shared>,
) {
    let _slot = match port.admit_tunnel(source) {
        Ok(slot) => slot,
        Err(outcome) => return shared.handshakes.count(outcome),
    };
    let bridge = http2::Session::of(port.holder(source));
    let mut driver = Driver::for_untrusted_server(stream, socket, &bridge);
    let wire = driver.transport();
    let serve = async {
        let (requests, mut connection) =
            http2::client().handshake::<_, Chunk>(wire.clone()).await?;
        let pings = connection.ping_pong().expect("taken once");
        let session = Arc::new(Session { requests, bridge, pulse, streams: Tally::default() });
        tokio::select! {
            ended = &mut connection => {
                ended?;
                // Its streams' state is freed now, not after the wait.
                drop(connection);
                link::linger(wire.clone()).await;
                Ok::<_, h2::Error>("closed".to_owned())
            }
            silence = session.pulse.until_dead(pings) => Ok(silence.to_string()),
            outcome = session.attend(&identity, &port, &shared) => {
                shared.handshakes.count(outcome);
                Ok(outcome.into())
            }
        }
    };
    let cause = match port.revoked.run_until_cancelled(driver.run(pin!(serve))).await {
        Some(Ok(ended)) => ended.unwrap_or_else(|error| error.to_string()),
        Some(Err(_)) => "it held too much memory".into(),
        None => "revoked".into(),
    };
    driver.reset_if_unsent();
    tracing::debug!(cluster = port.name, cause, "a tunnel has ended");
}

fn socket(stream: &TlsStream<Monitored>) -> &TcpStream {
    stream.get_ref().0.socket()
}

impl Stream {
    pub(super) async fn relay(self, client: TcpStream, holder: &Holder) -> End {
        self.bridge.relay_for(holder, client, self.send, self.recv).await
    }
}

impl Session {
    pub(super) async fn open(self: Arc<Self>) -> Result<Stream, Failure> {
        let ticket = self.streams.ticket();
        // `h2` would queue a stream beyond the agent's limit, and keep it even once it is cancelled.
        if self.streams.count() > self.requests.current_max_send_streams() {
            return Err(Failure::Tunnel);
        }
        self.bridge.stream_begun();
        let request = Request::connect(TARGET).body(()).expect("the target is a constant");
        let asked = async {
            let (reply, send) =
                self.requests.clone().ready().await?.send_request(request, false)?;
            Ok::<_, h2::Error>((reply.await?, send))
        };
        match asked.await.map_err(|_| Failure::Tunnel)? {
            (reply, send) if reply.status() == StatusCode::OK => Ok(Stream {
                send,
                recv: reply.into_body(),
                bridge: self.bridge.clone(),
                _ticket: ticket,
            }),
            _ => Err(Failure::Target),
        }
    }

    /// Greets the agent, offers the session to the port, and keeps the agent informed.
    ///
    /// It returns only if the session is not taken on, with the outcome to count.
    async fn attend(
        self: &Arc<Self>,
        identity: &Identity,
        port: &Port,
        shared: &Shared,
    ) -> &'static str {
        let mut config = shared.config.subscribe();
        let mut told = notice(identity, shared);
        match tokio::time::timeout(GREETING_TIMEOUT, self.tell(&told)).await {
            Ok(Some(StatusCode::OK)) => {}
            Ok(Some(StatusCode::CONFLICT)) => return "duplicate",
            Ok(_) => return "bad_greeting",
            Err(_) => return "timeout",
        }
        let _counted = port.greeted.ticket();
        let seat = port.seat(self);
        shared.handshakes.count("accepted");

        let inform = async {
            loop {
                tokio::select! {
                    _ = config.changed() => {}
                    () = shared.leaving.cancelled(), if !told.leaving => {}
                }
                let news = notice(identity, shared);
                if news != told && self.tell(&news).await != Some(StatusCode::OK) {
                    tracing::warn!(cluster = port.name, "an agent did not take a notice");
                }
                told = news;
            }
        };
        tokio::select! {
            () = inform => {}
            () = self.until_going_away() => {}
        }
        // The streams that are open run to their end.
        drop(seat);
        pending().await
    }

    async fn tell(&self, notice: &Notice) -> Option<StatusCode> {
        let mut requests = self.requests.clone().ready().await.ok()?;
        let (reply, _) = requests.send_request(notice.to_request()?, true).ok()?;
        Some(reply.await.ok()?.status())
    }

    async fn until_going_away(&self) {
        let mut requests = self.requests.clone();
        while !poll_fn(|cx| Poll::Ready(matches!(requests.poll_ready(cx), Poll::Ready(Err(_)))))
            .await
        {
            tokio::time::sleep(GOAWAY_POLL).await;
        }
    }
}

fn notice(identity: &Identity, shared: &Shared) -> Notice {
    let config = shared.config.borrow();
    Notice {
        hub: shared.id,
        hubs: config.hubs,
        leaving: shared.leaving.is_cancelled(),
        // It is missing only for a moment, while the session is being revoked.
        certificate: config
            .guests
            .get(identity)
            .map(|guest| guest.certificate.clone())
            .unwrap_or_default(),
        ca: config.ca.clone(),
    }
}

//! One tunnel, as the agent sees it: from the dial to the close.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use h2::RecvStream;
use h2::server::SendResponse;
use http::{Method, Request, Response, StatusCode};
use seedgate_core::http2::{self, Chunk, Driver};
use seedgate_core::limits::Source;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_rustls::TlsConnector;

use super::Shared;
use super::error::SessionError;
use super::hubs::Registration;
use super::outcomes::StreamOutcome;
use super::services::Service;
use crate::heartbeat::{Activity, Monitored};
use crate::protocol::{self, MAX_FRAME, MAX_NOTICE, Notice, Report};
use crate::socket;

/// The time from the first SYN to the hub's first notice.
const FIRST_NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

/// Dials a hub, and returns once the tunnel is open. It then goes on in a task of its own.
pub(super) async fn open(shared: Arc<Shared>) -> Result<(), SessionError> {
    let (opened, result) = oneshot::channel();
    let stop = shared.stop.clone();
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        let tunnel = Tunnel {
            shared: &shared,
            registration: Registration::new(&shared.hubs),
            opened: Mutex::new(Some(opened)),
        };
        tunnel.run().await;
    }));
    result.await.unwrap_or(Err(SessionError::Stopped))
}

struct Tunnel<'a> {
    shared: &'a Arc<Shared>,
    registration: Registration<'a>,
    /// Takes the result of the dial to [`open`].
    opened: Mutex<Option<oneshot::Sender<Result<(), SessionError>>>>,
}

impl Tunnel<'_> {
    async fn run(&self) {
        let end = tokio::select! {
            ended = self.connect_and_serve() => ended.err().unwrap_or(SessionError::Closed),
            () = self.first_notice_deadline() => SessionError::NoFirstNotice,
        };
        if self.registration.is_registered() {
            tracing::info!(cause = end.to_string(), "a tunnel has ended");
        }
        self.report(Err(end));
    }

    async fn first_notice_deadline(&self) {
        tokio::time::sleep(FIRST_NOTICE_TIMEOUT).await;
        if self.registration.is_registered() {
            pending().await
        }
    }

    /// Reports the result of the dial. Only the first call counts.
    fn report(&self, result: Result<(), SessionError>) {
        let opened = self.opened.lock().unwrap().take();
        if let Some(opened) = opened {
            _ = opened.send(result);
        }
    }

    async fn connect_and_serve(&self) -> Result<(), SessionError> {
        let settings = &self.shared.settings;
        let socket = match &settings.http_proxy {
            Some(proxy) => proxy.connect(&settings.hub).await?,
            None => self.shared.hub_dialer.connect().await?,
        };
        http2::tune(&socket)?;
        let source = socket.peer_addr()?.ip().into();
        let holder = self.shared.limits.holder(&Arc::default(), source);
        let (socket, activity) = Monitored::new(socket);
        let connector = TlsConnector::from(Arc::clone(&self.shared.tls.borrow().config));
        let stream = connector.connect(settings.server_name.clone(), socket).await?;
        let http2_session = http2::Session::of(holder);
        let mut driver =
            Driver::for_trusted_client(stream, |tls| tls.get_ref().0.socket(), &http2_session);
        let transport = driver.transport();
        driver.run(pin!(self.serve(transport.clone(), &http2_session, source, activity))).await?;
        socket::linger(transport).await;
        Ok(())
    }

    async fn serve(
        &self,
        transport: impl AsyncRead + AsyncWrite + Unpin,
        http2_session: &http2::Session,
        source: Source,
        activity: Activity,
    ) -> Result<(), SessionError> {
        let mut connection = http2::server_for_driver()
            .max_frame_size(MAX_FRAME)
            .max_header_list_size(MAX_NOTICE)
            .handshake::<_, Chunk>(transport)
            .await
            .map_err(|error| self.refusal(error))?;
        let pings = connection.ping_pong().expect("this is the only call");

        let accept = async {
            let mut is_going_away = false;
            loop {
                tokio::select! {
                    accepted = connection.accept() => {
                        let Some(accepted) = accepted else { return Ok(()) };
                        let (request, respond) = accepted?;
                        self.dispatch(request, respond, http2_session, source);
                    }
                    () = self.retired(), if !is_going_away => {
                        connection.graceful_shutdown();
                        is_going_away = true;
                    }
                }
            }
        };
        tokio::select! {
            ended = accept => ended,
            silent = activity.heartbeat(pings) => Err(silent.into()),
            never = self.registration.track_silence(&activity) => never,
        }
    }

    /// Waits until the tunnel should take no more streams.
    async fn retired(&self) {
        tokio::select! {
            () = self.shared.leaving.cancelled() => {}
            () = self.registration.replaced.cancelled() => {}
        }
    }

    /// In TLS 1.3 the client's handshake ends before the server has checked its certificate, so a
    /// refusal shows as a failure of the HTTP/2 handshake.
    fn refusal(&self, source: h2::Error) -> SessionError {
        match self.shared.tls.borrow().credentials.check_as_agent() {
            Ok(()) => SessionError::Refused(source),
            Err(fault) => SessionError::BadCertificate { source, fault },
        }
    }

    fn dispatch(
        &self,
        request: Request<RecvStream>,
        mut respond: SendResponse<Chunk>,
        http2_session: &http2::Session,
        source: Source,
    ) {
        if Report::is_requested_by(&request) {
            let response = self.shared.report.lock().unwrap().to_response();
            // This fails only if the hub has reset the stream.
            _ = respond.send_response(response, true);
            return;
        }
        if request.method() != Method::CONNECT {
            let status = match Notice::from_request(&request) {
                Some(notice) => self.apply(&notice),
                None => StatusCode::BAD_REQUEST,
            };
            return answer(&mut respond, status);
        }
        let services = &self.shared.services;
        let Some(service) = protocol::requested_service(&request).and_then(|it| services.get(it))
        else {
            // The name is not a label, because the hub chooses it.
            services.apiserver.streams.count(StreamOutcome::Forbidden);
            return answer(&mut respond, StatusCode::FORBIDDEN);
        };
        let service = Arc::clone(service);
        let shared = Arc::clone(self.shared);
        let recv = request.into_body();
        tokio::spawn(relay_to_target(
            recv,
            respond,
            http2_session.clone(),
            source,
            service,
            shared,
        ));
    }

    /// Acts on a notice, and returns the answer to it.
    fn apply(&self, notice: &Notice) -> StatusCode {
        if !self.registration.is_registered() {
            let is_new = self.registration.register(notice);
            if !is_new {
                self.report(Err(SessionError::Duplicate));
                return StatusCode::CONFLICT;
            }
            tracing::info!(hub = %self.shared.settings.hub, "a tunnel is open");
        }
        self.renew_certificate(notice);
        self.registration.update(notice);
        self.report(Ok(()));
        StatusCode::OK
    }

    fn renew_certificate(&self, notice: &Notice) {
        self.shared.tls.send_if_modified(|tls| match tls.renewed(notice) {
            Ok(Some(renewed)) => {
                tracing::info!("the hub has sent a new certificate or CA");
                *tls = renewed;
                true
            }
            Ok(None) => false,
            Err(error) => {
                tracing::warn!(%error, "the hub has sent a certificate that is of no use");
                false
            }
        });
    }
}

async fn relay_to_target(
    recv: RecvStream,
    mut respond: SendResponse<Chunk>,
    http2_session: http2::Session,
    source: Source,
    service: Arc<Service>,
    shared: Arc<Shared>,
) {
    let _guard = shared.connections.guard();
    // The dial is boxed, so that an open connection doesn't carry the memory of its opening.
    let dialled = tokio::select! {
        dialled = Box::pin(service.targets.connect()) => dialled,
        _ = poll_fn(|cx| respond.poll_reset(cx)) => {
            return service.streams.count(StreamOutcome::Cancelled);
        }
    };
    let Some(target) = dialled else {
        service.streams.count(StreamOutcome::TargetUnreachable);
        return answer(&mut respond, StatusCode::SERVICE_UNAVAILABLE);
    };
    let Ok(send) = respond.send_response(Response::new(()), false) else {
        return service.streams.count(StreamOutcome::Cancelled);
    };
    drop(respond);
    service.streams.count(StreamOutcome::Opened);
    let end = match &service.account {
        Some(account) => {
            let holder = shared.limits.holder(account, source);
            http2_session.relay_for(&holder, target, send, recv).await
        }
        None => http2_session.relay(target, send, recv).await,
    };
    shared.closes.count(end.into());
}

fn answer(respond: &mut SendResponse<Chunk>, status: StatusCode) {
    let mut response = Response::new(());
    *response.status_mut() = status;
    // This fails if the hub has reset the stream, and then nobody waits for the answer.
    _ = respond.send_response(response, true);
}

#[cfg(test)]
mod tests {
    use seedgate_core::limits::Capacity;
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;
    use tokio::time::Instant;

    use super::*;
    use crate::agent::AgentSettings;
    use crate::tls::self_signed_files;

    #[tokio::test]
    async fn a_hub_that_never_answers_is_given_up_after_ten_seconds() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = AgentSettings {
            hub: listener.local_addr().unwrap().to_string().parse().unwrap(),
            server_name: "hub.test".try_into().unwrap(),
            http_proxy: None,
            targets: Vec::new(),
        };
        let shared = Shared::new(&Capacity::default(), settings, &[], "1", self_signed_files());
        let shared = Arc::new(shared.unwrap());
        let start = Instant::now();
        let opening = tokio::spawn(open(shared));
        // A paused clock would not wait for the connection, so it is paused at the first byte.
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await.unwrap();
        tokio::time::pause();
        let connected = Instant::now();

        assert!(matches!(opening.await.unwrap(), Err(SessionError::NoFirstNotice)));
        assert!(start.elapsed().as_secs() >= 10);
        assert!(connected.elapsed().as_secs() <= 10);
    }
}

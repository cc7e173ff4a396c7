//! One tunnel, as the agent sees it.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use h2::RecvStream;
use h2::server::SendResponse;
use http::{Method, Request, Response, StatusCode};
use seedgate_core::http2::{self, Chunk, Driver};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio_rustls::TlsConnector;

use super::membership::{Greeting, Membership};
use super::{Shared, dial};
use crate::heartbeat::Pulse;
use crate::link;
use crate::protocol::{MAX_NOTICE, Notice, TARGET};

/// From the first SYN to the hub's first notice.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(shared: Arc<Shared>, greeted: oneshot::Sender<Greeting>) {
    let membership = Membership::new(&shared, greeted);
    let ungreeted = async {
        tokio::time::sleep(GREETING_TIMEOUT).await;
        if membership.has_begun() {
            std::future::pending().await
        }
    };
    let ended = tokio::select! {
        ended = serve(&shared, &membership) => ended,
        () = ungreeted => Err(io::Error::other("no greeting in time")),
    };
    let cause = ended.map_or_else(|error| error.to_string(), |()| "closed".into());
    if membership.has_begun() {
        tracing::info!(cause, "a tunnel has ended");
    }
    membership.greet(Greeting::Failed(cause));
}

async fn serve(shared: &Arc<Shared>, membership: &Membership<'_>) -> io::Result<()> {
    let settings = &shared.settings;
    let socket = match &settings.http_proxy {
        Some(proxy) => proxy.connect(&settings.hub).await?,
        None => dial::connect(settings.hub.as_str()).await?,
    };
    http2::tune(&socket)?;
    let (socket, pulse) = Pulse::monitor(socket);
    let connector = TlsConnector::from(Arc::clone(&shared.keyring.borrow().tls));
    let stream = connector.connect(settings.server_name.clone(), socket).await?;
    let bridge = http2::Session::default();
    let mut driver = Driver::for_trusted_peer(stream, |tls| tls.get_ref().0.socket(), &bridge);
    let wire = driver.transport();
    let ended = driver.run(pin!(converse(wire.clone(), &bridge, pulse, shared, membership))).await;
    ended.map_err(|_| io::Error::other("it held too much memory"))??;
    link::linger(wire).await;
    Ok(())
}

async fn converse(
    wire: impl AsyncRead + AsyncWrite + Unpin,
    bridge: &http2::Session,
    pulse: Pulse,
    shared: &Arc<Shared>,
    membership: &Membership<'_>,
) -> io::Result<()> {
    // In TLS 1.3 the client is done before the server has judged its certificate.
    let mut connection = http2::server()
        .max_header_list_size(MAX_NOTICE)
        .handshake::<_, Chunk>(wire)
        .await
        .map_err(|error| refused(shared, &error))?;
    let pings = connection.ping_pong().expect("taken once");

    let accept = async {
        let mut left = false;
        loop {
            let retired = shared.leaving.run_until_cancelled(membership.replaced.cancelled());
            let exchange = tokio::select! {
                exchange = connection.accept() => exchange,
                _ = retired, if !left => {
                    connection.graceful_shutdown();
                    left = true;
                    continue;
                }
            };
            match exchange.transpose().map_err(io::Error::other)? {
                Some(exchange) => dispatch(exchange, shared, bridge, membership),
                None => return Ok(()),
            }
        }
    };
    tokio::select! {
        ended = accept => ended,
        silence = pulse.until_dead(pings) => Err(silence),
        never = membership.follow(&pulse) => never,
    }
}

fn refused(shared: &Shared, error: &h2::Error) -> io::Error {
    let advice = match shared.keyring.borrow().credentials.check_as_agent() {
        Err(fault) => format!("{fault}; join again"),
        Ok(()) => "if the cluster was deleted or given a new key, join again".into(),
    };
    io::Error::other(format!("the hub hung up after the handshake ({error}): {advice}"))
}

fn dispatch(
    (request, mut respond): (Request<RecvStream>, SendResponse<Chunk>),
    shared: &Arc<Shared>,
    bridge: &http2::Session,
    membership: &Membership<'_>,
) {
    match *request.method() {
        Method::CONNECT if request.uri() == TARGET => {
            tokio::spawn(connect(request.into_body(), respond, bridge.clone(), Arc::clone(shared)));
        }
        Method::CONNECT => {
            shared.outcomes.count("forbidden");
            answer(&mut respond, StatusCode::FORBIDDEN);
        }
        _ => {
            let status = Notice::from_request(&request).map(|notice| membership.take(&notice));
            answer(&mut respond, status.unwrap_or(StatusCode::BAD_REQUEST));
        }
    }
}

async fn connect(
    recv: RecvStream,
    mut respond: SendResponse<Chunk>,
    bridge: http2::Session,
    shared: Arc<Shared>,
) {
    let _ticket = shared.streams.ticket();
    // Boxed, so that an open connection doesn't carry the memory of its opening.
    let dialled = tokio::select! {
        dialled = Box::pin(dial_target(&shared)) => dialled,
        _ = poll_fn(|cx| respond.poll_reset(cx)) => return shared.outcomes.count("cancelled"),
    };
    let Some(target) = dialled else {
        shared.outcomes.count("target_unreachable");
        return answer(&mut respond, StatusCode::SERVICE_UNAVAILABLE);
    };
    let Ok(send) = respond.send_response(Response::new(()), false) else {
        return shared.outcomes.count("cancelled");
    };
    drop(respond);
    shared.outcomes.count("opened");
    shared.ends.count(link::ending(bridge.relay(target, send, recv).await));
}

async fn dial_target(shared: &Shared) -> Option<TcpStream> {
    let targets = &shared.settings.targets;
    let in_turn = targets.iter().enumerate().cycle().skip(shared.favourite.load(Ordering::Relaxed));
    for (index, target) in in_turn.take(targets.len()) {
        let dialled = dial::connect(target.as_str()).await;
        let was_down = shared.down[index].swap(dialled.is_err(), Ordering::Relaxed);
        match dialled {
            Ok(socket) => {
                shared.favourite.store(index, Ordering::Relaxed);
                return Some(socket);
            }
            Err(error) if !was_down => tracing::warn!(%target, %error, "cannot reach a target"),
            Err(_) => {}
        }
    }
    None
}

/// If the hub has reset the stream, nobody waits for the answer.
fn answer(respond: &mut SendResponse<Chunk>, status: StatusCode) {
    let mut response = Response::new(());
    *response.status_mut() = status;
    _ = respond.send_response(response, true);
}

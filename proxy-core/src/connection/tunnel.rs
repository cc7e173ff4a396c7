//! One tunnel of an HTTP/2 connection, as a task of its own.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::Poll;

use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::Response;

use super::guard::ConnectionGuard;
use super::{failover, refusal};
use crate::end::End;
use crate::http2::{Chunk, RecvHalf, Session, StreamLink};
use crate::limits::{Kind, Load, Meter};
use crate::relay::Start;
use crate::socket::Socket;
use crate::upstream::Upstream;

/// Dials and relays. `destination` is the address that the client dialled, if that is known.
pub(super) async fn run(
    mut guard: ConnectionGuard,
    recv: RecvStream,
    mut respond: SendResponse<Chunk>,
    session: Session,
    destination: Option<SocketAddr>,
) {
    let mut recv = RecvHalf::new(recv, &session, guard.holder());
    // The box keeps this step's memory out of the task for the rest of its life.
    let opening = Box::pin(open(&mut guard, &mut recv, &mut respond, destination));
    let (mut backend, send, start) = match opening.await {
        Ok(opened) => opened,
        Err(end) => {
            guard.set_end(end);
            return refusal::send_on_stream(&mut respond, end);
        }
    };
    drop(respond);

    let mut link = StreamLink::new(recv, send, &backend, &session);
    let end = match start {
        Ok(start) => guard.relay(&mut link, start).await,
        Err(end) => end,
    };
    link.close(end);
    guard.set_end(end);
    if end.is_clean() {
        backend.finish();
    }
}

/// Connects to a backend, tells the client so, and waits for the backend to answer.
async fn open(
    guard: &mut ConnectionGuard,
    recv: &mut RecvHalf,
    respond: &mut SendResponse<Chunk>,
    destination: Option<SocketAddr>,
) -> Result<(Socket, SendStream<Chunk>, Result<Start, End>), End> {
    let header = guard.header(|| destination.ok_or(io::ErrorKind::NotConnected.into()))?;
    let upstream = dial(guard, recv, &header).await?;
    let send = respond.send_response(Response::new(()), false).map_err(|_| End::Abandoned)?;
    let (upstream, start) = failover::await_answer(guard, recv, &header, upstream).await;
    Ok((guard.attach(upstream), send, start))
}

/// Dials, while what the client sends ahead is collected and charged to the memory budget.
async fn dial(
    guard: &ConnectionGuard,
    recv: &mut RecvHalf,
    header: &[u8],
) -> Result<Upstream, End> {
    let mut meter = Meter::new(Kind::Stream);
    let stream_lost = poll_fn(|cx| {
        if let Poll::Ready(end) = recv.poll_while_dialling(cx) {
            return Poll::Ready(end);
        }
        let load = Load { bytes: recv.allocated(), blocked: false };
        meter.poll(cx, guard.holder(), load, || 0)
    });
    tokio::select! {
        biased;
        end = stream_lost => Err(end),
        upstream = guard.dial(header, 0) => upstream,
    }
}

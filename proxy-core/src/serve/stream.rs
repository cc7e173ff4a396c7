//! One tunnel of an HTTP/2 connection, as a task of its own.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::Poll;

use h2::RecvStream;
use h2::server::SendResponse;
use http::Response;

use super::refusal;
use super::ticket::Ticket;
use crate::End;
use crate::bridge::{Bridge, Chunk, Inbox, Session};
use crate::limits::{Kind, Load, Meter};
use crate::socket::Socket;
use crate::table::Lease;

pub(super) async fn run(
    mut ticket: Ticket,
    recv: RecvStream,
    mut respond: SendResponse<Chunk>,
    session: Session,
    dialled: Option<SocketAddr>,
) {
    let mut inbox = Inbox::new(recv, &session, ticket.holder());
    let dialled = Box::pin(dial(&ticket, &mut inbox, dialled)).await;
    let opened = dialled.and_then(|dialled| {
        let backend = ticket.connected(dialled);
        let send = respond.send_response(Response::new(()), false);
        Ok((backend, send.map_err(|_| End::Abandoned)?))
    });
    let (mut backend, send) = match opened {
        Ok(opened) => opened,
        Err(end) => {
            ticket.end(end);
            return refuse(&mut respond, end);
        }
    };
    drop(respond);

    let mut bridge = Bridge::new(inbox, send, &backend, &session);
    let end = ticket.relay(&mut bridge).await;
    bridge.close(end);
    ticket.end(end);
    if end.is_clean() {
        backend.finish();
    }
}

/// Dials, while what the client sends ahead is collected and charged.
async fn dial(
    ticket: &Ticket,
    inbox: &mut Inbox,
    dialled: Option<SocketAddr>,
) -> Result<(Socket, Lease), End> {
    let mut meter = Meter::new(Kind::Stream);
    let watch = poll_fn(|cx| {
        if let Poll::Ready(end) = inbox.poll_wait(cx) {
            return Poll::Ready(end);
        }
        let load = Load { bytes: inbox.allocated(), blocked: false };
        meter.poll(cx, ticket.holder(), load, || 0)
    });
    tokio::select! {
        biased;
        end = watch => Err(end),
        backend = ticket.dial(0, || dialled.ok_or(io::ErrorKind::NotConnected.into())) => backend,
    }
}

pub(super) fn refuse(respond: &mut SendResponse<Chunk>, end: End) {
    let mut response = Response::new(());
    *response.status_mut() = refusal::status(end);
    // The client may have cancelled the stream already.
    _ = respond.send_response(response, true);
}

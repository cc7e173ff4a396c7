//! One tunnel of an HTTP/2 connection, as a task of its own.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;

use h2::RecvStream;
use h2::server::SendResponse;
use http::Response;

use super::refusal;
use super::ticket::Ticket;
use crate::End;
use crate::bridge::{Bridge, Chunk, Inbox, Session};

pub(super) async fn run(
    mut ticket: Ticket,
    recv: RecvStream,
    mut respond: SendResponse<Chunk>,
    session: Session,
    dialled: Option<SocketAddr>,
) {
    let mut inbox = Inbox::new(recv, &session);
    let dial = Box::pin(ticket.dial(0, || dialled.ok_or(io::ErrorKind::NotConnected.into())));
    let backend = tokio::select! {
        biased;
        end = poll_fn(|cx| inbox.poll_wait(cx)) => Err(end),
        backend = dial => backend,
    };
    let opened = backend.and_then(|backend| {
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

pub(super) fn refuse(respond: &mut SendResponse<Chunk>, end: End) {
    let mut response = Response::new(());
    *response.status_mut() = refusal::status(end);
    // The client may have cancelled the stream already.
    _ = respond.send_response(response, true);
}

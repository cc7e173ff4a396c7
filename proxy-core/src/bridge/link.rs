//! A stream as the client and a socket as the backend, for the relay to run.

use std::task::{Context, Poll};

use h2::{Reason, SendStream};
use tokio::net::TcpStream;

use super::outbox::Outbox;
use super::pacer::TUNNEL_CREDIT;
use super::{Chunk, Inbox, Session};
use crate::end::{End, Side};
use crate::limits::Load;
use crate::relay::{Leg, Link, Moved};
use crate::tcp_info::Delivery;

pub(crate) struct Bridge<'a> {
    inbox: Inbox,
    outbox: Outbox,
    socket: Leg<'a>,
}

impl<'a> Bridge<'a> {
    pub(crate) fn new(
        inbox: Inbox,
        send: SendStream<Chunk>,
        socket: &'a TcpStream,
        session: &Session,
    ) -> Self {
        session.earn(TUNNEL_CREDIT);
        Self { inbox, outbox: Outbox::new(send, session), socket: Leg::new(socket, Side::Backend) }
    }

    /// Resets the stream, unless its `end` was clean.
    pub(crate) fn close(mut self, end: End) {
        match end.broken_side() {
            _ if end.is_clean() => self.outbox.session().tunnel_finished(),
            Some(Side::Backend) => self.outbox.reset(Reason::CONNECT_ERROR),
            _ => self.outbox.reset(Reason::CANCEL),
        }
    }
}

impl Link for Bridge<'_> {
    fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        from: Side,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        match from {
            Side::Client => self.inbox.poll_forward(cx, &mut self.socket, moved),
            Side::Backend => self.outbox.poll_forward(cx, &mut self.socket, moved),
        }
    }

    fn poll_failure(&mut self, cx: &mut Context<'_>, side: Side) -> Poll<End> {
        match side {
            Side::Client => self.outbox.poll_reset(cx),
            Side::Backend if self.outbox.is_reading() => Poll::Pending,
            Side::Backend => self.socket.poll_failure(cx),
        }
    }

    fn abandon(&mut self, from: Side) {
        match from {
            Side::Client => self.inbox.abandon(),
            Side::Backend => self.outbox.abandon(),
        }
    }

    fn delivery(&self, side: Side) -> Delivery {
        match side {
            Side::Client => self.outbox.delivery(),
            Side::Backend => self.socket.delivery(),
        }
    }

    /// `h2` sends the stream's queued frames without us.
    fn has_unsent(&self) -> bool {
        self.socket.has_unsent()
    }

    fn backend(&self) -> &TcpStream {
        self.socket.stream
    }

    fn client(&self) -> Option<&TcpStream> {
        None
    }

    fn load(&mut self) -> Load {
        let bytes = self.inbox.allocated() + self.outbox.take_newly_queued();
        Load { bytes, blocked: self.outbox.is_blocked() || self.inbox.allocated() > 0 }
    }
}

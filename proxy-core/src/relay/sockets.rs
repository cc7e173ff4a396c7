//! The link between two sockets: small messages are copied, bulk is spliced.
//!
//! At rest it holds no buffer and no pipe. A copy takes two calls, and splicing three, because
//! only an EAGAIN shows that the socket is empty; so splicing pays only for large reads.

use std::io;
use std::task::{Context, Poll, ready};

use tokio::net::TcpStream;

use super::pipe::{Pipe, Pipes};
use super::{Leg, Link, Moved, charge};
use crate::end::{End, Side};
use crate::limits::Load;
use crate::socket::SCRATCH_SIZE;
use crate::tcp_info::Delivery;

/// A read of this size is the sign of a bulk transfer. It is more than one full TLS record.
const BULK: usize = 32 << 10;

/// The reads that may come up small or empty before a flow goes back to copying. One is normal:
/// the EAGAIN between two bursts.
const BULK_CREDIT: u8 = 3;

pub(crate) struct Sockets<'a> {
    legs: [Leg<'a>; 2],
    flows: [Flow<'a>; 2],
    /// `None` where splicing is off.
    pipes: Option<&'a Pipes>,
}

/// One direction.
#[derive(Default)]
struct Flow<'a> {
    /// Nothing more is read until this is gone: that is the back-pressure.
    held: Option<Held<'a>>,
    bulk_credit: u8,
    finished: bool,
}

enum Held<'a> {
    Bytes { bytes: Box<[u8]>, sent: usize },
    Pipe(Pipe<'a>),
}

impl<'a> Sockets<'a> {
    /// `early` was read from the client already, and goes first.
    pub(crate) fn new(
        client: &'a TcpStream,
        backend: &'a TcpStream,
        early: Vec<u8>,
        pipes: Option<&'a Pipes>,
    ) -> Self {
        let held = (!early.is_empty()).then(|| Held::Bytes { bytes: early.into(), sent: 0 });
        Self {
            legs: [Leg::new(client, Side::Client), Leg::new(backend, Side::Backend)],
            flows: [Flow { held, ..Flow::default() }, Flow::default()],
            pipes,
        }
    }
}

impl Link for Sockets<'_> {
    fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        from: Side,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        let flow = &mut self.flows[from as usize];
        let [from, to] = self
            .legs
            .get_disjoint_mut([from as usize, from.other() as usize])
            .expect("the two sides");
        while !flow.finished {
            ready!(flow.poll_deliver(cx, to, moved))?;
            let pipes = self.pipes.filter(|_| flow.bulk_credit > 0);
            if pipes.is_some() {
                ready!(from.stream.poll_read_ready(cx)).map_err(|error| from.fail(&error))?;
            }
            match pipes.and_then(Pipes::lend) {
                Some(pipe) => flow.splice(cx, from, pipe)?,
                None => ready!(flow.poll_copy(cx, from, to, moved))?,
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_failure(&mut self, cx: &mut Context<'_>, side: Side) -> Poll<End> {
        match &self.flows[side as usize] {
            Flow { held: None, finished: false, .. } => Poll::Pending,
            _ => self.legs[side as usize].poll_failure(cx),
        }
    }

    fn abandon(&mut self, from: Side) {
        self.flows[from as usize].held = None;
    }

    fn delivery(&self, side: Side) -> Delivery {
        self.legs[side as usize].delivery()
    }

    fn has_unsent(&self) -> bool {
        self.legs.iter().any(Leg::has_unsent)
    }

    fn backend(&self) -> &TcpStream {
        self.legs[Side::Backend as usize].stream
    }

    fn client(&self) -> Option<&TcpStream> {
        Some(self.legs[Side::Client as usize].stream)
    }

    fn load(&mut self) -> Load {
        let mut load = Load::default();
        for held in self.flows.iter().filter_map(|flow| flow.held.as_ref()) {
            load.blocked = true;
            load.bytes += match held {
                Held::Bytes { bytes, .. } => bytes.len(),
                Held::Pipe(pipe) => pipe.len(),
            };
        }
        load
    }
}

impl<'a> Flow<'a> {
    /// After a short `splice` the next attempt follows without a yield. The short one may have
    /// swallowed a reset, and the leg must learn of it before anything reads from that socket.
    fn poll_deliver(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut Leg<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        loop {
            match &mut self.held {
                Some(Held::Bytes { bytes, sent }) if *sent < bytes.len() => {
                    let count = ready!(to.poll_send(cx, |to| to.try_write(&bytes[*sent..])))?;
                    *sent += count;
                    moved.copied += count;
                }
                Some(Held::Pipe(pipe)) if !pipe.is_empty() => {
                    moved.spliced += ready!(to.poll_send(cx, |to| pipe.try_drain(to)))?;
                }
                _ => {
                    self.held = None;
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }

    fn splice(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Leg<'_>,
        mut pipe: Pipe<'a>,
    ) -> Result<(), End> {
        match pipe.try_fill(from.stream) {
            // Only a plain read can say for sure that the stream has ended.
            Ok(0) => self.bulk_credit = 0,
            Ok(length) => {
                self.note_read(cx, length);
                self.held = Some(Held::Pipe(pipe));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.note_read(cx, 0),
            Err(error) => return Err(from.fail(&error)),
        }
        Ok(())
    }

    /// Sends straight from the thread's buffer. Only what the socket won't take is kept.
    fn poll_copy(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Leg<'_>,
        to: &mut Leg<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        // The waker for the write is registered by the next delivery.
        let mut no_wait = Context::from_waker(std::task::Waker::noop());
        let pass_on = |bytes: &mut Vec<u8>| -> Result<usize, End> {
            let sent = match to.poll_send(&mut no_wait, |to| to.try_write(bytes))? {
                Poll::Ready(sent) => sent,
                Poll::Pending => 0,
            };
            moved.copied += sent;
            if sent < bytes.len() {
                self.held = Some(Held::Bytes { bytes: bytes[sent..].into(), sent: 0 });
            }
            Ok(bytes.len())
        };
        match ready!(from.poll_recv(cx, SCRATCH_SIZE, pass_on))?.transpose()? {
            Some(length) => self.note_read(cx, length),
            None => {
                to.send_fin()?;
                self.finished = true;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn note_read(&mut self, cx: &mut Context<'_>, length: usize) {
        self.bulk_credit =
            if length >= BULK { BULK_CREDIT } else { self.bulk_credit.saturating_sub(1) };
        charge(cx, length);
    }
}

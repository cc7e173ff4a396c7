//! What a socket has to say, on its way into a stream.
//!
//! The socket is read only when the peer's window and the connection's send queue both have room.
//! So a stream that its reader has stalled holds nothing that the others need.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h2::{Reason, SendStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::PollSemaphore;

use super::{Session, batch, lost};
use crate::End;
use crate::relay::{Leg, Moved, charge};
use crate::socket::SCRATCH_SIZE;
use crate::tcp_info::Delivery;

/// About what `h2` keeps for a queued frame, however short.
const LEAST_CLAIM: usize = 256;
/// Each read sends an ACK, so bulk is cheaper in large ones. Two fit into the send queue, and the
/// allocator serves them without a mapping. On a slow link they would keep other streams waiting.
const BULK_READ: usize = 240 << 10;

/// The payload of a DATA frame. It holds its share of the send queue until `h2` has written it.
#[derive(Debug, Default)]
pub struct Chunk {
    bytes: Bytes,
    _claim: Option<(OwnedSemaphorePermit, Arc<()>)>,
}

pub(super) struct Outbox {
    send: SendStream<Chunk>,
    queue: PollSemaphore,
    /// Each queued chunk holds a clone.
    queued: Arc<()>,
    chunks: u64,
    /// The bytes queued since [`Self::take_newly_queued`].
    newly_queued: u32,
    session: Session,
    /// Whether the last read was at least of the ordinary size.
    bulk: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reading,
    /// The socket has something to say, and there is no room for it.
    Blocked,
    Finished,
}

impl Outbox {
    pub(super) fn new(send: SendStream<Chunk>, session: &Session) -> Self {
        Self {
            send,
            queue: PollSemaphore::new(Arc::clone(session.send_queue())),
            queued: Arc::default(),
            chunks: 0,
            newly_queued: 0,
            session: session.clone(),
            bulk: false,
            state: State::Reading,
        }
    }

    pub(super) fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Leg<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        loop {
            // The read below reports any error.
            _ = ready!(from.stream.poll_read_ready(cx));
            self.state = State::Blocked;
            let size = if self.bulk && self.session.is_fast() { BULK_READ } else { SCRATCH_SIZE };
            let window = ready!(self.poll_window(cx, size))?;
            let room = ready!(self.queue.poll_acquire_many(cx, size as u32));
            let mut room = room.expect("the queue is never closed");
            self.state = State::Reading;

            // A buffer that is well filled is worth more than a copy of it.
            let keep = |bytes: &mut Vec<u8>| match bytes.len() > SCRATCH_SIZE / 2 {
                true => std::mem::take(bytes).into_boxed_slice(),
                false => bytes[..].into(),
            };
            let read = from.poll_recv(cx, window.min(size), keep);
            let sent = match read? {
                Poll::Ready(Some(bytes)) => {
                    moved.copied += bytes.len();
                    charge(cx, bytes.len());
                    self.chunks += 1;
                    self.newly_queued = self.newly_queued.saturating_add(bytes.len() as u32);
                    // The peer may answer with window updates for the stream and the connection.
                    self.session.earn(2 + bytes.len() / 2048);
                    self.bulk = bytes.len() >= SCRATCH_SIZE;
                    let claim = room
                        .split(bytes.len().max(LEAST_CLAIM))
                        .zip(Some(Arc::clone(&self.queued)));
                    self.send.send_data(Chunk { bytes: bytes.into(), _claim: claim }, false)
                }
                Poll::Ready(None) => {
                    self.state = State::Finished;
                    let sent = self.send.send_data(Chunk::default(), true);
                    return Poll::Ready(sent.map_err(|_| End::ClientReset));
                }
                Poll::Pending => {
                    self.send.reserve_capacity(0);
                    return Poll::Pending;
                }
            };
            sent.map_err(|_| End::ClientReset)?;
            // A quiet stream keeps no part of the connection's window.
            self.send.reserve_capacity(0);
        }
    }

    /// A wait for room that is never polled again would still be granted it, and keep it.
    pub(super) fn abandon(&mut self) {
        self.queue = self.queue.clone();
        self.send.reserve_capacity(0);
        self.state = State::Finished;
    }

    pub(super) fn is_reading(&self) -> bool {
        self.state == State::Reading
    }

    pub(super) fn session(&self) -> &Session {
        &self.session
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.state == State::Blocked
    }

    /// The connection's task counts queued chunks, but runs only after all other streams have.
    /// Until then the stream answers for them.
    pub(super) fn take_newly_queued(&mut self) -> usize {
        std::mem::take(&mut self.newly_queued) as usize
    }

    pub(super) fn poll_reset(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        self.send.poll_reset(cx).map(|reset| reset.map_or_else(lost, |_| End::ClientReset))
    }

    pub(super) fn reset(&mut self, reason: Reason) {
        self.send.send_reset(reason);
    }

    pub(super) fn delivery(&self) -> Delivery {
        let queued = Arc::strong_count(&self.queued) as u64 - 1;
        let pending = queued > 0 || self.state == State::Blocked;
        Delivery { pending, progress: self.chunks - queued, ..Delivery::default() }
    }

    fn poll_window(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<Result<usize, End>> {
        self.send.reserve_capacity(size);
        loop {
            if let window @ 1.. = self.send.capacity() {
                return Poll::Ready(Ok(window));
            }
            let Some(Ok(_)) = ready!(self.send.poll_capacity(cx)) else {
                return self.poll_reset(cx).map(Err);
            };
        }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        batch::lend(&self.bytes);
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

//! The send half of a stream: what a socket has received, on its way into the stream.
//!
//! The socket is read only when the peer's window and the connection's send buffer both have room.
//! So a stream that its reader has stalled holds nothing that the others need.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h2::{Reason, SendStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::PollSemaphore;

use super::session::Session;
use super::{batch, end_of};
use crate::end::End;
use crate::relay::{Moved, PeerSocket, spend_task_budget};
use crate::socket::SCRATCH_SIZE;
use crate::socket::tcp_info::Delivery;

/// About what `h2` keeps for a queued frame, however short.
const LEAST_CHUNK_COST: usize = 256;
/// Each read sends an ACK, so bulk is cheaper in large ones. Two fit into the send buffer, and the
/// allocator serves them without a mapping. On a slow link they would keep other streams waiting.
const BULK_READ: usize = 240 << 10;

/// The payload of a DATA frame. It holds its share of the send buffer until `h2` has written it.
#[derive(Debug, Default)]
pub struct Chunk {
    bytes: Bytes,
    _share: Option<BufferShare>,
}

#[derive(Debug)]
struct BufferShare {
    _room: Option<OwnedSemaphorePermit>,
    /// A clone of its stream's [`SendHalf::queued`].
    _queued: Arc<()>,
}

pub(super) struct SendHalf {
    send: SendStream<Chunk>,
    buffer_room: PollSemaphore,
    /// Each queued chunk holds a clone, so the reference count tells how many there are.
    queued: Arc<()>,
    /// All chunks so far, queued or written.
    chunks: u64,
    /// The bytes queued since [`Self::take_newly_queued`].
    newly_queued: u32,
    session: Session,
    /// Whether the last read was at least of the ordinary size.
    is_bulk: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reading,
    /// The socket has data, and there is no room for it.
    Blocked,
    Finished,
}

impl SendHalf {
    pub(super) fn new(send: SendStream<Chunk>, session: &Session) -> Self {
        Self {
            send,
            buffer_room: PollSemaphore::new(Arc::clone(session.send_buffer())),
            queued: Arc::default(),
            chunks: 0,
            newly_queued: 0,
            session: session.clone(),
            is_bulk: false,
            state: State::Reading,
        }
    }

    pub(super) fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut PeerSocket<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        loop {
            // The read below reports any error.
            _ = ready!(from.stream.poll_read_ready(cx));
            self.state = State::Blocked;
            let size = self.read_size();
            let window = ready!(self.poll_window(cx, size))?;
            let room = ready!(self.buffer_room.poll_acquire_many(cx, size as u32));
            let room = room.expect("the semaphore is never closed");
            self.state = State::Reading;

            match from.poll_recv(cx, window.min(size), take_or_copy)? {
                Poll::Ready(Some(bytes)) => {
                    moved.copied += bytes.len();
                    spend_task_budget(cx, bytes.len());
                    self.send_chunk(bytes, room)?;
                    self.release_window();
                }
                Poll::Ready(None) => return Poll::Ready(self.send_end()),
                Poll::Pending => {
                    self.release_window();
                    return Poll::Pending;
                }
            }
        }
    }

    pub(super) fn abandon(&mut self) {
        // A wait for room that is never polled again would still be granted it, and keep it. A
        // clone is not waiting.
        self.buffer_room = self.buffer_room.clone();
        self.release_window();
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
    /// Until then they are charged to the stream.
    pub(super) fn take_newly_queued(&mut self) -> usize {
        std::mem::take(&mut self.newly_queued) as usize
    }

    pub(super) fn poll_reset(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        self.send.poll_reset(cx).map(|reset| reset.map_or_else(end_of, |_| End::ClientReset))
    }

    pub(super) fn reset(&mut self, reason: Reason) {
        self.send.send_reset(reason);
    }

    pub(super) fn delivery(&self) -> Delivery {
        let queued = Arc::strong_count(&self.queued) as u64 - 1;
        let pending = queued > 0 || self.state == State::Blocked;
        Delivery { pending, progress: self.chunks - queued, ..Delivery::default() }
    }

    fn read_size(&self) -> usize {
        if self.is_bulk && self.session.is_fast() { BULK_READ } else { SCRATCH_SIZE }
    }

    /// Queues `bytes`, which keep as much of `room` as they need.
    fn send_chunk(&mut self, bytes: Box<[u8]>, mut room: OwnedSemaphorePermit) -> Result<(), End> {
        let length = bytes.len();
        self.chunks += 1;
        self.newly_queued = self.newly_queued.saturating_add(length as u32);
        self.is_bulk = length >= SCRATCH_SIZE;
        // The peer may answer with window updates for the stream and the connection.
        self.session.add_credit(2 + length / 2048);

        let share = BufferShare {
            _room: room.split(length.max(LEAST_CHUNK_COST)),
            _queued: Arc::clone(&self.queued),
        };
        let chunk = Chunk { bytes: bytes.into(), _share: Some(share) };
        self.send.send_data(chunk, false).map_err(|_| End::ClientReset)
    }

    fn send_end(&mut self) -> Result<(), End> {
        self.state = State::Finished;
        self.send.send_data(Chunk::default(), true).map_err(|_| End::ClientReset)
    }

    /// A stream that has nothing to send keeps no part of the connection's window.
    fn release_window(&mut self) {
        self.send.reserve_capacity(0);
    }

    fn poll_window(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<Result<usize, End>> {
        self.send.reserve_capacity(size);
        loop {
            let window = self.send.capacity();
            if window > 0 {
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

/// Takes the thread's read buffer if it is well filled, which is cheaper than a copy of it.
fn take_or_copy(scratch: &mut Vec<u8>) -> Box<[u8]> {
    if scratch.len() > SCRATCH_SIZE / 2 {
        std::mem::take(scratch).into_boxed_slice()
    } else {
        scratch[..].into()
    }
}

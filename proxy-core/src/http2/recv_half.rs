//! The receive half of a stream: what it has received, on its way to a socket.
//!
//! Frames are collected from `h2` as they come, also while the socket takes nothing. Left there,
//! each would cost bookkeeping and pin a read buffer, however few bytes it has. The window goes
//! back to the peer only after the write, so it bounds what waits here.

use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use h2::RecvStream;
use tokio::time::{Instant, Sleep, sleep};

use super::end_of;
use super::session::Session;
use crate::end::End;
use crate::limits::Holder;
use crate::relay::{Moved, PeerSocket};

/// While its connection's window is nearly used up, a stream may be reset once its socket has taken
/// nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// The frames that go into one write. A window's worth of full ones fits.
const FRAMES_PER_WRITE: usize = 16;

pub(crate) struct RecvHalf {
    /// Once it is dropped, `h2` discards the stream's frames by itself.
    recv: Option<RecvStream>,
    backlog: BytesMut,
    /// The size of the backlog's buffer, with the part that has been written from it.
    allocated: u32,
    session: Session,
    account: usize,
    /// How the stream ended, once all before that was collected.
    ended: Option<Result<(), End>>,
    /// This runs while there is a backlog.
    stall_timer: Option<Pin<Box<Sleep>>>,
}

impl RecvHalf {
    pub(crate) fn new(recv: RecvStream, session: &Session, holder: &Holder) -> Self {
        session.tunnel_opened();
        Self {
            recv: Some(recv),
            backlog: BytesMut::new(),
            allocated: 0,
            session: session.clone(),
            account: holder.account_id(),
            ended: None,
            stall_timer: None,
        }
    }

    /// The memory that it holds.
    pub(crate) fn allocated(&self) -> usize {
        self.allocated as usize
    }

    /// Collects while there is no socket yet, and tells if the stream is lost.
    pub(crate) fn poll_while_dialling(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        self.collect(cx);
        match self.ended {
            Some(Err(_)) => Poll::Ready(End::Abandoned),
            _ => self.poll_stall(cx),
        }
    }

    /// What has been collected and not passed on.
    pub(crate) fn backlog(&self) -> &[u8] {
        &self.backlog
    }

    /// Adds to the backlog, and returns how much. Zero is the clean end of the stream.
    pub(crate) fn poll_collect(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, End>> {
        let before = self.backlog.len();
        self.collect(cx);
        match (self.backlog.len() - before, self.ended) {
            (0, Some(ended)) => Poll::Ready(ended.map(|()| 0)),
            (0, None) => self.poll_stall(cx).map(Err),
            (added, _) => Poll::Ready(Ok(added)),
        }
    }

    /// Drops the first `count` bytes of the backlog, which the caller has passed on.
    pub(crate) fn pass_over(&mut self, count: usize) {
        // A stream that has stalled has no backlog any more.
        let count = count.min(self.backlog.len());
        if count > 0 {
            self.discard(count);
            self.release(count);
        }
    }

    pub(super) fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut PeerSocket<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        loop {
            let sent = if self.backlog.is_empty() {
                let frames: Vec<Bytes> =
                    std::iter::from_fn(|| self.next_frame(cx)).take(FRAMES_PER_WRITE).collect();
                if frames.is_empty() {
                    return match self.ended {
                        None => Poll::Pending,
                        Some(Ok(())) => Poll::Ready(to.send_fin()),
                        Some(Err(end)) => Poll::Ready(Err(end)),
                    };
                }
                self.session.add_credit(frames.len());
                self.send_frames(cx, to, &frames)?
            } else {
                self.collect(cx);
                let Poll::Ready(sent) = to.poll_send(cx, |to| to.try_write(&self.backlog))? else {
                    return self.poll_stall(cx).map(Err);
                };
                self.discard(sent);
                sent
            };
            moved.copied += sent;
            self.release(sent);
        }
    }

    pub(super) fn abandon(&mut self) {
        self.recv = None;
        if !self.backlog.is_empty() {
            self.discard(self.backlog.len());
        }
    }

    /// Gives `count` bytes of the window back to the peer.
    fn release(&mut self, count: usize) {
        if let Some(recv) = &mut self.recv {
            // This fails only on a stream that was reset, which the next frame shows.
            _ = recv.flow_control().release_capacity(count);
        }
    }

    /// Writes the frames as they are, and keeps what the socket won't take.
    fn send_frames(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut PeerSocket<'_>,
        frames: &[Bytes],
    ) -> Result<usize, End> {
        let mut slices: Vec<_> = frames.iter().map(|frame| IoSlice::new(frame)).collect();
        let sent = match to.poll_send(cx, |to| to.try_write_vectored(&slices))? {
            Poll::Ready(sent) => sent,
            Poll::Pending => 0,
        };
        let mut rest = &mut slices[..];
        IoSlice::advance_slices(&mut rest, sent);
        for slice in rest {
            self.keep(slice);
        }
        Ok(sent)
    }

    fn next_frame(&mut self, cx: &mut Context<'_>) -> Option<Bytes> {
        let recv = self.recv.as_mut()?;
        while self.ended.is_none() {
            match recv.poll_data(cx) {
                Poll::Ready(Some(Ok(frame))) if frame.is_empty() => {}
                Poll::Ready(Some(Ok(frame))) => return Some(frame),
                Poll::Ready(Some(Err(error))) => self.ended = Some(Err(end_of(error))),
                Poll::Ready(None) => {
                    // Trailers mean nothing here, and `h2` would keep them until the tunnel ends.
                    _ = recv.poll_trailers(cx);
                    self.ended = Some(Ok(()));
                }
                Poll::Pending => break,
            }
        }
        None
    }

    fn collect(&mut self, cx: &mut Context<'_>) {
        while let Some(frame) = self.next_frame(cx) {
            self.session.add_credit(1);
            self.keep(&frame);
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.backlog.extend_from_slice(bytes);
        self.allocated = self.allocated.max(self.backlog.capacity() as u32);
        self.session.add_backlog(self.account, bytes.len());
    }

    fn discard(&mut self, count: usize) {
        self.backlog.advance(count);
        if self.backlog.is_empty() {
            self.backlog = BytesMut::new();
            self.allocated = 0;
        }
        self.stall_timer = None;
        self.session.remove_backlog(self.account, count);
    }

    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        while !self.backlog.is_empty() {
            let stall_timer =
                self.stall_timer.get_or_insert_with(|| Box::pin(sleep(STALL_TIMEOUT)));
            ready!(stall_timer.as_mut().poll(cx));
            if self.session.is_congested_by(self.account) {
                // The backlog is given back at once, so that no more streams are reset than needed.
                self.abandon();
                self.ended = Some(Err(End::Stalled));
                return Poll::Ready(End::Stalled);
            }
            stall_timer.as_mut().reset(Instant::now() + STALL_TIMEOUT);
        }
        Poll::Pending
    }
}

impl Drop for RecvHalf {
    fn drop(&mut self) {
        self.abandon();
        self.session.tunnel_closed();
    }
}

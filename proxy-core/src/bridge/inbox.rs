//! What a stream has received, on its way to a socket.
//!
//! Frames are collected from `h2` as they come, also while the socket takes nothing. Left there,
//! each would cost bookkeeping and pin a read buffer, however few bytes it has. The window goes
//! back to the peer only after the write, so it bounds what waits here.

use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use h2::RecvStream;
use tokio::time::{Instant, Sleep, sleep};

use super::{CONNECTION_WINDOW, Session, lost};
use crate::End;
use crate::relay::{Leg, Moved};

/// With this much waiting, a connection's window is about to close for all of its streams.
const CROWDED_CONNECTION: usize = CONNECTION_WINDOW as usize / 8 * 7;
/// The same for the process, which may have many connections.
const CROWDED_PROCESS: usize = 256 << 20;
/// In a crowd, a stream whose socket has taken nothing for this long has to go.
const STALL_LIMIT: Duration = Duration::from_secs(1);

/// The frames that go into one write. A window's worth of full ones fits.
const FRAMES_PER_WRITE: usize = 16;

static PROCESS_BACKLOG: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Inbox {
    recv: RecvStream,
    backlog: BytesMut,
    connection_backlog: Arc<AtomicUsize>,
    /// How the stream ended, once all before that was collected.
    ended: Option<Result<(), End>>,
    /// Runs while there is a backlog.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Inbox {
    pub(crate) fn new(recv: RecvStream, session: &Session) -> Self {
        let connection_backlog = Arc::clone(&session.backlog);
        Self { recv, backlog: BytesMut::new(), connection_backlog, ended: None, stall: None }
    }

    /// Collects while there is no socket yet, and tells if the stream is lost.
    pub(crate) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        self.collect(cx);
        match self.ended {
            Some(Err(_)) => Poll::Ready(End::Abandoned),
            _ => self.poll_stall(cx),
        }
    }

    pub(super) fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut Leg<'_>,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>> {
        loop {
            let sent = if self.backlog.is_empty() {
                let frames: Vec<Bytes> =
                    std::iter::from_fn(|| self.next_frame(cx)).take(FRAMES_PER_WRITE).collect();
                if frames.is_empty() {
                    let Some(ended) = self.ended else { return Poll::Pending };
                    return Poll::Ready(ended.and_then(|()| to.send_fin()));
                }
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
            // This fails only on a stream that was reset, which the next frame shows.
            _ = self.recv.flow_control().release_capacity(sent);
        }
    }

    pub(super) fn abandon(&mut self) {
        self.discard(self.backlog.len());
    }

    /// Writes the frames as they are, and keeps what the socket won't take.
    fn send_frames(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut Leg<'_>,
        frames: &[Bytes],
    ) -> Result<usize, End> {
        let mut slices: Vec<_> = frames.iter().map(|frame| IoSlice::new(frame)).collect();
        let sent = match to.poll_send(cx, |to| to.try_write_vectored(&slices))? {
            Poll::Ready(sent) => sent,
            Poll::Pending => 0,
        };
        let mut rest = &mut slices[..];
        IoSlice::advance_slices(&mut rest, sent);
        rest.iter().for_each(|slice| self.keep(slice));
        Ok(sent)
    }

    fn next_frame(&mut self, cx: &mut Context<'_>) -> Option<Bytes> {
        while self.ended.is_none() {
            match self.recv.poll_data(cx) {
                Poll::Ready(Some(Ok(frame))) if frame.is_empty() => {}
                Poll::Ready(Some(Ok(frame))) => return Some(frame),
                Poll::Ready(Some(Err(error))) => self.ended = Some(Err(lost(error))),
                Poll::Ready(None) => self.ended = Some(Ok(())),
                Poll::Pending => break,
            }
        }
        None
    }

    fn collect(&mut self, cx: &mut Context<'_>) {
        while let Some(frame) = self.next_frame(cx) {
            self.keep(&frame);
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.backlog.extend_from_slice(bytes);
        self.connection_backlog.fetch_add(bytes.len(), Relaxed);
        PROCESS_BACKLOG.fetch_add(bytes.len(), Relaxed);
    }

    fn discard(&mut self, count: usize) {
        self.backlog.advance(count);
        if self.backlog.is_empty() {
            self.backlog = BytesMut::new();
        }
        self.stall = None;
        self.connection_backlog.fetch_sub(count, Relaxed);
        PROCESS_BACKLOG.fetch_sub(count, Relaxed);
    }

    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        while !self.backlog.is_empty() {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_LIMIT)));
            ready!(stall.as_mut().poll(cx));
            if self.connection_backlog.load(Relaxed) > CROWDED_CONNECTION
                || PROCESS_BACKLOG.load(Relaxed) > CROWDED_PROCESS
            {
                // At once, so that no more streams go than have to.
                self.abandon();
                self.ended = Some(Err(End::Stalled));
                return Poll::Ready(End::Stalled);
            }
            stall.as_mut().reset(Instant::now() + STALL_LIMIT);
        }
        Poll::Pending
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.abandon();
    }
}

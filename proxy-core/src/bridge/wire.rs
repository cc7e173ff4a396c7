//! The transport under an HTTP/2 connection, with its writes batched.
//!
//! `h2` writes and flushes frame by frame, which is a system call for each 16 KiB or each small
//! message. Here its writes gather, and leave together when it has nothing more to do.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Session;
use super::batch::Batch;
use super::intake::Intake;
use super::pacer::{Pacer, Peer};
use crate::limits::Load;

/// A batch leaves at this size at the latest: the first, unless the link has proved fast.
const BATCH: [usize; 2] = [64 << 10, 256 << 10];

/// A transport for `h2`. Its writes leave only through [`Self::drive`]. Clones are the same wire.
pub struct Wire<T>(Arc<Mutex<Inner<T>>>);

struct Inner<T> {
    transport: T,
    intake: Intake,
    batch: Batch,
    fast: bool,
    unflushed: bool,
    /// Whether the transport took less than the whole batch when it was last offered.
    write_blocked: bool,
    /// The bytes that have left so far.
    sent: usize,
    /// A failure of a write that `h2` didn't make itself, for its next call.
    failure: Option<io::Error>,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Wire<T> {
    /// Wraps `transport`.
    pub fn new(transport: T) -> Self {
        Self::with_intake(transport, Intake::default())
    }

    /// Wraps the transport to a server that is not trusted, whose frames are paced.
    #[doc(hidden)]
    pub fn to_server(transport: T, session: &Session) -> Self {
        let mut intake = Intake::default();
        intake.pacer = Some(Pacer::new(session, Peer::Server));
        Self::with_intake(transport, intake)
    }

    /// Wraps the socket of a client, from which `unread` was read already. Its frames are paced.
    pub(crate) fn to_client(transport: T, unread: Vec<u8>, session: &Session) -> Self {
        let mut intake = Intake::of_socket(unread);
        intake.pacer = Some(Pacer::new(session, Peer::Client));
        Self::with_intake(transport, intake)
    }

    fn with_intake(transport: T, intake: Intake) -> Self {
        let inner = Inner {
            transport,
            intake,
            batch: Batch::default(),
            fast: false,
            unflushed: false,
            write_blocked: false,
            sent: 0,
            failure: None,
        };
        Self(Arc::new(Mutex::new(inner)))
    }

    /// Awaits `work`, which polls `h2` on this wire, and sends the batch whenever that pauses.
    pub async fn drive<F: Future>(&self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.0.lock().unwrap().resume(cx);
            let poll = work.as_mut().poll(cx);
            if poll.is_pending() {
                self.0.lock().unwrap().send_idle(cx);
            }
            poll
        })
        .await
    }

    pub(crate) fn set_fast(&self, fast: bool) {
        self.0.lock().unwrap().fast = fast;
    }

    /// The bytes that have come in so far, and those that have left.
    pub(crate) fn traffic(&self) -> (usize, usize) {
        let inner = self.0.lock().unwrap();
        (inner.intake.received(), inner.sent)
    }

    /// What its buffers hold.
    pub(super) fn load(&self) -> Load {
        let Inner { intake, batch, .. } = &*self.0.lock().unwrap();
        Load { bytes: intake.allocated() + batch.len(), blocked: intake.is_held_up() }
    }

    pub(super) fn is_write_blocked(&self) -> bool {
        self.0.lock().unwrap().write_blocked
    }

    /// While it is paused, it reads no bulk. Whoever pauses it must wake its task to end that.
    pub(super) fn set_paused(&self, paused: bool) {
        self.0.lock().unwrap().intake.paused = paused;
    }

    /// Makes `h2`'s next call fail, and so all of its streams.
    pub(crate) fn fail(&self, error: io::Error) {
        self.0.lock().unwrap().failure = Some(error);
    }

    /// Calls `look` with the transport.
    #[doc(hidden)]
    pub fn with_transport<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.lock().unwrap().transport)
    }
}

impl<T: AsyncWrite + Unpin> Inner<T> {
    fn resume(&mut self, cx: &mut Context<'_>) {
        if let Some(pacer) = &mut self.intake.pacer {
            pacer.resume(cx);
        }
        // Last time, reading may have used up the task's budget and left none for this.
        self.send_idle(cx);
    }

    fn send_idle(&mut self, cx: &mut Context<'_>) {
        let sent = self.poll_send(cx);
        self.write_blocked = sent.is_pending();
        if let Poll::Ready(Err(error)) = sent {
            (self.batch, self.unflushed) = (Batch::default(), false);
            self.failure = Some(error);
            cx.waker().wake_by_ref();
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.batch.len() > 0 {
            let sent = Pin::new(&mut self.transport).poll_write_vectored(cx, &self.batch.slices());
            match ready!(sent)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => {
                    self.batch.advance(count);
                    self.sent = self.sent.saturating_add(count);
                }
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.transport).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    fn check(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for Wire<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let inner = &mut *self.0.lock().unwrap();
        let before = buffer.filled().len();
        let poll = inner.intake.poll_read(&mut inner.transport, cx, buffer)?;
        if buffer.filled().len() == before {
            inner.check()?;
        }
        poll.map(Ok)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Wire<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut inner = self.0.lock().unwrap();
        inner.check()?;
        if inner.batch.len() >= BATCH[usize::from(inner.fast)] {
            ready!(inner.poll_send(cx))?;
        }
        slices.iter().for_each(|slice| inner.batch.push(slice));
        Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.lock().unwrap().check())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.0.lock().unwrap();
        ready!(inner.poll_send(cx))?;
        Pin::new(&mut inner.transport).poll_shutdown(cx)
    }
}

impl<T> Clone for Wire<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

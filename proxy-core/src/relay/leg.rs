//! One side's socket, with the memory that tells its reset from its FIN.
//!
//! The kernel reports a reset once, to whichever call comes first. If that was a write, the next
//! read returns 0, exactly as after a FIN.

use std::io;
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use socket2::SockRef;
use tokio::io::{Interest, Ready};
use tokio::net::TcpStream;

use crate::end::{End, Side};
use crate::socket;
use crate::tcp_info::{self, Delivery};

/// This much fits into any peer's receive buffer, so it can't be waiting in ours.
const ALWAYS_FITS: u32 = 4 << 10;

type ErrorWatch<'a> = Pin<Box<dyn Future<Output = io::Result<Ready>> + Send + 'a>>;

pub(crate) struct Leg<'a> {
    pub(crate) stream: &'a TcpStream,
    side: Side,
    failure: Option<End>,
    /// Saturating.
    written: u32,
    /// Made on first need: most of the time a pending read does its job.
    watch: Option<ErrorWatch<'a>>,
}

impl<'a> Leg<'a> {
    pub(crate) fn new(stream: &'a TcpStream, side: Side) -> Self {
        Self { stream, side, failure: None, written: 0, watch: None }
    }

    /// Lends up to `limit` bytes to `consume`. `None` is the clean end of the stream.
    pub(crate) fn poll_recv<T>(
        &mut self,
        cx: &mut Context<'_>,
        limit: usize,
        consume: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> Poll<Result<Option<T>, End>> {
        let consume = |bytes: &mut Vec<u8>| (!bytes.is_empty()).then(|| consume(bytes));
        Poll::Ready(match ready!(socket::poll_recv(self.stream, cx, limit, consume)) {
            Ok(Some(value)) => Ok(Some(value)),
            Ok(None) => self.failure.map_or(Ok(None), Err),
            Err(error) => Err(self.fail(&error)),
        })
    }

    /// See [`socket::poll_send`].
    pub(crate) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        mut try_send: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> Poll<Result<usize, End>> {
        let stream = self.stream;
        let sent = ready!(socket::poll_send(stream, cx, || try_send(stream)));
        let sent = sent.map_err(|error| self.fail(&error))?;
        self.written = self.written.saturating_add(sent as u32);
        Poll::Ready(Ok(sent))
    }

    pub(crate) fn send_fin(&mut self) -> Result<(), End> {
        // This fails on a socket that was reset, but leaves the error for the next read to find.
        let done = SockRef::from(self.stream).shutdown(Shutdown::Write);
        done.map_err(|error| self.side.failed(&error))
    }

    pub(crate) fn poll_failure(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        let stream = self.stream;
        let watch = self.watch.get_or_insert_with(|| Box::pin(stream.ready(Interest::ERROR)));
        _ = ready!(watch.as_mut().poll(cx));
        self.watch = None;
        Poll::Ready(match stream.take_error() {
            // A reset after a FIN. What the peer sent is whole, and may still be passed on as such.
            Ok(Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => self.side.reset(),
            Ok(Some(error)) | Err(error) => self.fail(&error),
            Ok(None) => self.fail(&io::ErrorKind::ConnectionReset.into()),
        })
    }

    pub(crate) fn delivery(&self) -> Delivery {
        tcp_info::delivery(self.stream)
    }

    /// The kernel gives a closed socket only a minute or two to deliver to a reader that pauses.
    pub(crate) fn has_unsent(&self) -> bool {
        self.written > ALWAYS_FITS && self.delivery().unsent
    }

    pub(super) fn fail(&mut self, error: &io::Error) -> End {
        *self.failure.get_or_insert(self.side.failed(error))
    }
}

//! A TCP connection that can't end cleanly by accident, and what the kernel knows about it.

pub(crate) mod memory;
pub(crate) mod tcp_info;

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::net::Shutdown;
use std::ops::Deref;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BufMut;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::config::Keepalive;

/// The size of an ordinary read.
pub(crate) const SCRATCH_SIZE: usize = 64 << 10;

/// How long a peer may keep sending after it has been sent a FIN, and how much.
const LINGER: Duration = Duration::from_secs(2);
const LINGER_BYTES: usize = 1 << 20;

thread_local! {
    /// Reads land here, so that a connection at rest owns no buffer.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Resets its peer when dropped, unless [`Self::finish`] said that the stream is whole.
///
/// So no path, not even a panic or the runtime's shutdown, passes a truncated stream off as complete.
pub(crate) struct Socket {
    stream: TcpStream,
    is_whole: bool,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self { stream, is_whole: false }
    }

    /// Makes the drop an ordinary close.
    pub(crate) fn finish(&mut self) {
        self.is_whole = true;
    }

    pub(crate) fn stream_mut(&mut self) -> &mut TcpStream {
        &mut self.stream
    }

    pub(crate) async fn send_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let sent = poll_fn(|cx| poll_send(self, cx, || self.try_write(bytes))).await?;
            bytes = &bytes[sent..];
        }
        Ok(())
    }

    /// Sends `reply` and FIN, and gives the peer time to read them.
    ///
    /// A close with input unread, or input after it, is a reset, which can overtake the reply.
    pub(crate) async fn send_and_linger(&mut self, reply: &[u8]) {
        self.finish();
        let linger = async {
            self.send_all(reply).await?;
            SockRef::from(&self.stream).shutdown(Shutdown::Write)?;
            let mut discarded = 0;
            while discarded < LINGER_BYTES {
                match poll_fn(|cx| poll_recv(self, cx, SCRATCH_SIZE, |bytes| bytes.len())).await? {
                    0 => break,
                    count => discarded += count,
                }
            }
            io::Result::Ok(())
        };
        // The peer may be gone already; there is nobody to tell.
        _ = tokio::time::timeout(LINGER, linger).await;
    }
}

impl Deref for Socket {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.stream
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.is_whole {
            _ = self.stream.set_zero_linger();
        }
    }
}

/// Sets the options of a client's socket. An accepted socket inherits them from its listener.
pub(crate) fn tune(socket: SockRef<'_>, keepalive: &Keepalive) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    keep_alive(socket, keepalive)
}

/// The kernel counts the time to the first probe from the peer's last packet, not from this call.
pub(crate) fn keep_alive(socket: SockRef<'_>, keepalive: &Keepalive) -> io::Result<()> {
    let probes = TcpKeepalive::new()
        .with_time(keepalive.time)
        .with_interval(keepalive.interval)
        .with_retries(keepalive.probes);
    socket.set_tcp_keepalive(&probes)
}

/// Makes the socket's close a reset if data still waits in it, which the kernel would else keep.
pub(crate) fn reset_if_unsent(socket: &TcpStream) {
    if tcp_info::delivery(socket).unsent {
        _ = socket.set_zero_linger();
    }
}

/// Reads up to `limit` bytes into the thread's buffer, which `consume` may borrow or take.
///
/// An empty buffer is the end of the stream.
pub(crate) fn poll_recv<T>(
    stream: &TcpStream,
    cx: &mut Context<'_>,
    limit: usize,
    consume: impl FnOnce(&mut Vec<u8>) -> T,
) -> Poll<io::Result<T>> {
    loop {
        ready!(stream.poll_read_ready(cx))?;
        let mut scratch = SCRATCH.take();
        scratch.clear();
        scratch.reserve_exact(limit.max(SCRATCH_SIZE));
        let result = stream.try_io(Interest::READABLE, || {
            let read = stream.try_read_buf(&mut (&mut scratch).limit(limit))?;
            // A short read has emptied the socket. Telling tokio so saves the read that would only
            // return EAGAIN; more data raises a new edge, and a FIN stays ready.
            if (1..limit).contains(&read) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            Ok(())
        });
        match result {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                return Poll::Ready(Err(error));
            }
            Err(_) if scratch.is_empty() => SCRATCH.set(scratch),
            _ => {
                let value = consume(&mut scratch);
                SCRATCH.set(scratch);
                return Poll::Ready(Ok(value));
            }
        }
    }
}

/// Calls `try_send`, one of the stream's `try_` writes, until it does something.
///
/// The call comes before the wait, so that a task which is out of budget still makes it.
pub(crate) fn poll_send(
    stream: &TcpStream,
    cx: &mut Context<'_>,
    mut try_send: impl FnMut() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        match try_send() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                ready!(stream.poll_write_ready(cx))?;
            }
            result => return Poll::Ready(result),
        }
    }
}

//! Finds a peer that has vanished, and keeps NAT mappings alive.
//!
//! Any byte counts as a sign of life. On a slow link a ping's reply can queue behind data for long,
//! and a tunnel that is moving data is not dead.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use h2::{Ping, PingPong};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

const PING_INTERVAL: Duration = Duration::from_secs(2);

/// After this silence a tunnel gets new streams only if there is no better one.
const SUSPECT_AFTER: Duration = Duration::from_secs(3);

/// After this silence it is closed, with all of its streams.
const DEAD_AFTER: Duration = Duration::from_secs(30);

/// When the peer was last heard.
#[derive(Clone)]
pub(crate) struct Pulse(Arc<Mutex<Heard>>);

struct Heard {
    at: Instant,
    bytes: usize,
}

/// A socket that keeps a [`Pulse`].
pub(crate) struct Monitored {
    socket: TcpStream,
    pulse: Pulse,
}

impl Pulse {
    pub(crate) fn monitor(socket: TcpStream) -> (Monitored, Self) {
        let pulse = Self(Arc::new(Mutex::new(Heard { at: Instant::now(), bytes: 0 })));
        (Monitored { socket, pulse: pulse.clone() }, pulse)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.silence() > SUSPECT_AFTER
    }

    pub(crate) fn silence(&self) -> Duration {
        self.heard().elapsed()
    }

    /// The bytes that the peer has sent so far.
    pub(crate) fn received(&self) -> usize {
        self.0.lock().unwrap().bytes
    }

    /// Pings the peer, and returns when it has been silent for too long.
    pub(crate) async fn until_dead(&self, mut pings: PingPong) -> io::Error {
        let ping = async {
            // A failure is the connection's end, which its own future reports.
            while pings.ping(Ping::opaque()).await.is_ok() {
                sleep(PING_INTERVAL).await;
            }
            std::future::pending().await
        };
        let listen = async {
            while self.silence() < DEAD_AFTER {
                sleep_until(self.heard() + DEAD_AFTER).await;
            }
        };
        tokio::select! {
            () = ping => {}
            () = listen => {}
        }
        io::Error::new(io::ErrorKind::TimedOut, format!("silent for {DEAD_AFTER:?}"))
    }

    fn heard(&self) -> Instant {
        self.0.lock().unwrap().at
    }
}

impl Monitored {
    pub(crate) fn socket(&self) -> &TcpStream {
        &self.socket
    }
}

impl AsyncRead for Monitored {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if polled.is_ready() {
            let mut heard = self.pulse.0.lock().unwrap();
            heard.at = Instant::now();
            heard.bytes = heard.bytes.saturating_add(buffer.filled().len() - before);
        }
        polled
    }
}

impl AsyncWrite for Monitored {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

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

/// After this silence a tunnel is closed, with all of its streams.
const DEAD_AFTER: Duration = Duration::from_secs(30);

/// When the peer last sent something, and how much it has sent.
#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<Received>>);

/// A socket that records each read in an [`Activity`].
pub(crate) struct Monitored<Socket = TcpStream> {
    socket: Socket,
    activity: Activity,
}

#[derive(Debug, thiserror::Error)]
#[error("silent for {DEAD_AFTER:?}")]
pub(crate) struct PeerSilent;

impl Activity {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Received { last: Instant::now(), bytes: 0 })))
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.silence() > SUSPECT_AFTER
    }

    pub(crate) fn silence(&self) -> Duration {
        self.last().elapsed()
    }

    pub(crate) fn bytes_received(&self) -> usize {
        self.0.lock().unwrap().bytes
    }

    /// Pings the peer, and returns when it has been silent for too long.
    pub(crate) async fn heartbeat(&self, mut pings: PingPong) -> PeerSilent {
        let ping = async {
            loop {
                let pong = pings.ping(Ping::opaque()).await;
                if pong.is_err() {
                    // The connection has ended, which its own future reports.
                    return std::future::pending().await;
                }
                sleep(PING_INTERVAL).await;
            }
        };
        let deadline = async {
            while self.silence() < DEAD_AFTER {
                sleep_until(self.last() + DEAD_AFTER).await;
            }
        };
        tokio::select! {
            () = ping => {}
            () = deadline => {}
        }
        PeerSilent
    }

    fn last(&self) -> Instant {
        self.0.lock().unwrap().last
    }

    fn record(&self, bytes: usize) {
        let mut received = self.0.lock().unwrap();
        received.last = Instant::now();
        received.bytes = received.bytes.saturating_add(bytes);
    }
}

impl<Socket> Monitored<Socket> {
    pub(crate) fn new(socket: Socket) -> (Self, Activity) {
        let activity = Activity::new();
        (Self { socket, activity: activity.clone() }, activity)
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }
}

impl<Socket: AsyncRead + Unpin> AsyncRead for Monitored<Socket> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if polled.is_ready() {
            self.activity.record(buffer.filled().len() - before);
        }
        polled
    }
}

impl<Socket: AsyncWrite + Unpin> AsyncWrite for Monitored<Socket> {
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

struct Received {
    last: Instant,
    bytes: usize,
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream};
    use tokio::time::timeout;

    use super::*;

    /// One end of an HTTP/2 connection in memory, and the other end's bare stream.
    async fn connect() -> (Activity, PingPong, impl Sized, DuplexStream) {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (near, activity) = Monitored::new(near);
        let (requests, mut connection) = h2::client::handshake(near).await.unwrap();
        let pings = connection.ping_pong().unwrap();
        tokio::spawn(connection);
        (activity, pings, requests, far)
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_peer_is_suspect_after_three_seconds_and_dead_after_thirty() {
        let (activity, pings, _requests, _far) = connect().await;
        let start = Instant::now();
        sleep(Duration::from_secs(3)).await;
        assert!(!activity.is_suspect());
        sleep(Duration::from_millis(1)).await;
        assert!(activity.is_suspect());

        assert_eq!(activity.heartbeat(pings).await.to_string(), "silent for 30s");
        assert_eq!(start.elapsed(), Duration::from_secs(30));
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_peer_that_answers_pings_is_heard_every_two_seconds() {
        let (activity, pings, _requests, far) = connect().await;
        tokio::spawn(async move {
            let mut peer = h2::server::handshake(far).await.unwrap();
            peer.accept().await;
        });
        assert!(timeout(Duration::from_secs(601), activity.heartbeat(pings)).await.is_err());
        assert_eq!(activity.silence(), Duration::from_secs(1));
    }

    #[tokio::test(start_paused = true)]
    async fn any_byte_keeps_a_peer_alive() {
        let (activity, pings, _requests, mut far) = connect().await;
        let start = Instant::now();
        // These bytes begin a frame's header, and answer no ping.
        let trickle = async {
            for _ in 0..3 {
                sleep(Duration::from_secs(20)).await;
                far.write_all(&[0]).await.unwrap();
            }
        };
        tokio::join!(activity.heartbeat(pings), trickle);
        assert_eq!(start.elapsed(), Duration::from_secs(3 * 20 + 30));
        assert_eq!(activity.bytes_received(), 3);
    }
}

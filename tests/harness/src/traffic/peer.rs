//! One end of a connection or of a tunnel, with the same verbs for both.

use std::future::poll_fn;
use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use socket2::SockRef;
use tokio::net::TcpStream;

use super::Pattern;
use crate::wait;

/// Both directions. Borrow the fields to use them at the same time.
pub struct Peer {
    /// What it sends.
    pub tx: Sender,
    /// What it receives.
    pub rx: Receiver,
}

/// The sending half.
pub enum Sender {
    /// Of a socket.
    Tcp(Arc<TcpStream>),
    /// Of an HTTP/2 stream.
    Http2(h2::SendStream<Bytes>),
}

/// The receiving half.
pub struct Receiver {
    source: Source,
    unread: Bytes,
}

enum Source {
    Tcp(Arc<TcpStream>),
    Http2(h2::RecvStream),
}

impl Peer {
    /// Wraps a socket.
    pub fn tcp(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        let stream = Arc::new(stream);
        Self { tx: Sender::Tcp(Arc::clone(&stream)), rx: Receiver::new(Source::Tcp(stream)) }
    }

    pub(super) fn http2(send: h2::SendStream<Bytes>, recv: h2::RecvStream) -> Self {
        Self { tx: Sender::Http2(send), rx: Receiver::new(Source::Http2(recv)) }
    }

    /// Ends it with RST or RST_STREAM.
    pub fn reset(self) {
        match self.tx {
            Sender::Tcp(stream) => stream.set_zero_linger().unwrap(),
            Sender::Http2(mut stream) => stream.send_reset(h2::Reason::CANCEL),
        }
    }

    /// Sends `length` bytes to an echo, and checks them as they come back.
    pub async fn echoes(&mut self, length: usize) -> io::Result<()> {
        let seed = fastrand::u64(..);
        tokio::try_join!(self.tx.send_pattern(seed, length), self.rx.expect_pattern(seed, length))
            .map(drop)
    }
}

impl Sender {
    /// Sends all of `bytes`.
    pub async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.send_some(bytes).await?..];
        }
        Ok(())
    }

    /// Sends the first `length` bytes of the pattern for `seed`.
    pub async fn send_pattern(&mut self, seed: u64, length: usize) -> io::Result<()> {
        self.send_pattern_up_to(&mut Pattern::new(seed), length).await
    }

    /// Sends `pattern` from where it stands up to the position `end`.
    pub async fn send_pattern_up_to(
        &mut self,
        pattern: &mut Pattern,
        end: usize,
    ) -> io::Result<()> {
        while pattern.position < end {
            self.send(pattern.take(end - pattern.position)).await?;
        }
        Ok(())
    }

    /// Sends the pattern for `seed` until nothing more is taken, and returns how much that was.
    pub async fn fill(&mut self, seed: u64) -> usize {
        let mut pattern = Pattern::new(seed);
        loop {
            let position = pattern.position;
            let piece = pattern.take(usize::MAX);
            match tokio::time::timeout(Duration::from_millis(500), self.send_some(piece)).await {
                Ok(sent) => pattern.position = position + sent.unwrap(),
                Err(_) => return position,
            }
            assert!(position < 1 << 28, "nothing pushes back");
        }
    }

    /// Sends FIN or END_STREAM.
    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => SockRef::from(&**stream).shutdown(Shutdown::Write),
            Self::Http2(stream) => stream.send_data(Bytes::new(), true).map_err(reset),
        }
    }

    async fn send_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => loop {
                poll_fn(|cx| stream.poll_write_ready(cx)).await?;
                match stream.try_write(bytes) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
            },
            Self::Http2(stream) => {
                stream.reserve_capacity(bytes.len());
                while stream.capacity() == 0 {
                    let granted = poll_fn(|cx| stream.poll_capacity(cx)).await;
                    granted.ok_or(io::ErrorKind::ConnectionReset)?.map_err(reset)?;
                }
                let count = stream.capacity().min(bytes.len());
                stream.send_data(Bytes::copy_from_slice(&bytes[..count]), false).map_err(reset)?;
                Ok(count)
            }
        }
    }
}

impl Receiver {
    fn new(source: Source) -> Self {
        Self { source, unread: Bytes::new() }
    }

    /// Up to `limit` bytes, or `None` at the clean end.
    pub async fn recv(&mut self, limit: usize) -> io::Result<Option<Bytes>> {
        while self.unread.is_empty() {
            let Some(bytes) =
                wait::within("bytes or the end come", self.source.next(limit)).await?
            else {
                return Ok(None);
            };
            self.unread = bytes;
        }
        Ok(Some(self.unread.split_to(limit.min(self.unread.len()))))
    }

    /// The next bytes, however long they take.
    pub(super) async fn recv_without_timeout(&mut self) -> io::Result<Option<Bytes>> {
        self.source.next(usize::MAX).await
    }

    /// Exactly `length` bytes.
    pub async fn exact(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            bytes.extend(
                self.recv(length - bytes.len()).await?.ok_or(io::ErrorKind::UnexpectedEof)?,
            );
        }
        Ok(bytes)
    }

    /// Reads and checks the first `length` bytes of the pattern for `seed`.
    pub async fn expect_pattern(&mut self, seed: u64, length: usize) -> io::Result<()> {
        let mut pattern = Pattern::new(seed);
        while pattern.position < length {
            let bytes = self.recv(length - pattern.position).await?;
            pattern.check(&bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        }
        Ok(())
    }

    /// Checks the pattern for `seed` to the stream's end. Returns its length and how it ended.
    pub async fn read_to_end(&mut self, seed: u64) -> (usize, io::Result<()>) {
        let mut pattern = Pattern::new(seed);
        loop {
            match self.recv(usize::MAX).await {
                Ok(Some(bytes)) => pattern.check(&bytes),
                end => return (pattern.position, end.map(drop)),
            }
        }
    }

    /// Panics unless the clean end comes next.
    pub async fn expect_end(&mut self) {
        assert_eq!(self.recv(64).await.expect("a clean end"), None);
    }

    /// Panics unless a reset comes next, and returns it.
    pub async fn expect_reset(&mut self) -> io::Error {
        let error = self.recv(64).await.expect_err("a reset");
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        error
    }
}

impl Source {
    async fn next(&mut self, limit: usize) -> io::Result<Option<Bytes>> {
        match self {
            Self::Tcp(stream) => loop {
                poll_fn(|cx| stream.poll_read_ready(cx)).await?;
                let mut bytes = Vec::with_capacity(limit.min(256 << 10));
                match stream.try_read_buf(&mut bytes) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return Ok((result? > 0).then(|| bytes.into())),
                }
            },
            Self::Http2(stream) => {
                let bytes = stream.data().await.transpose().map_err(reset)?;
                _ = stream.flow_control().release_capacity(bytes.as_ref().map_or(0, Bytes::len));
                Ok(bytes)
            }
        }
    }
}

fn reset(error: h2::Error) -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionReset, format!("{error:?}"))
}

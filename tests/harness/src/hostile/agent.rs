//! A tunnel agent with a valid certificate, which writes its own frames.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::ClientConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::frames::{END_HEADERS, frame, kind};
use super::{Flood, connect};

/// `:status: 200`, from HPACK's static table.
const OK: &[u8] = &[0x88];
/// `:status: 400`.
const BAD_REQUEST: &[u8] = &[0x8c];
/// `GET https://a/`.
const GET: &[u8] = &[0x82, 0x87, 0x84, 0x01, 1, b'a'];
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
/// The stream of the hub's first request.
const FIRST_NOTICE: u32 = 1;

/// One tunnel that the hub has accepted.
pub struct Agent(TlsStream<TcpStream>);

impl Agent {
    /// Dials the `hub`, sends these `settings`, and accepts the hub's first notice.
    pub async fn dial(
        hub: SocketAddr,
        tls: &Arc<ClientConfig>,
        settings: &[u8],
    ) -> io::Result<Self> {
        let connector = TlsConnector::from(Arc::clone(tls));
        let mut agent = Self(connector.connect(hub.ip().into(), connect(hub).await?).await?);
        agent.0.read_exact(&mut [0; 24]).await?;
        agent.send(&frame(kind::SETTINGS, 0, 0, settings)).await?;
        let notice = agent.next(kind::HEADERS).await?;
        agent.send(&frame(kind::HEADERS, END_HEADERS | END_STREAM, notice, OK)).await?;
        Ok(agent)
    }

    /// Sends bytes as they are.
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await?;
        self.0.flush().await
    }

    /// Reads up to the next frame of this type, and returns its stream. It answers pings, and
    /// refuses to make a report.
    pub async fn next(&mut self, wanted: u8) -> io::Result<u32> {
        loop {
            let mut header = [0; 9];
            self.0.read_exact(&mut header).await?;
            let [high, middle, low, kind, flags, stream @ ..] = header;
            let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
            self.0.read_exact(&mut payload).await?;
            let stream = u32::from_be_bytes(stream);
            // Only a CONNECT leaves its stream open.
            let asks_for_report =
                kind == kind::HEADERS && flags & END_STREAM != 0 && stream != FIRST_NOTICE;
            match (kind, flags) {
                _ if asks_for_report => {
                    self.send(&frame(kind, END_HEADERS | END_STREAM, stream, BAD_REQUEST)).await?;
                }
                _ if kind == wanted => return Ok(stream),
                (kind::PING, 0) => self.send(&frame(kind, ACK, 0, &payload)).await?,
                (kind::SETTINGS, 0) => self.send(&frame(kind, ACK, 0, &[])).await?,
                _ => {}
            }
        }
    }

    /// Accepts the next client's stream, and returns its number.
    pub async fn accept(&mut self) -> io::Result<u32> {
        let stream = self.next(kind::HEADERS).await?;
        self.send(&frame(kind::HEADERS, END_HEADERS, stream, OK)).await?;
        Ok(stream)
    }

    /// Accepts a stream, and promises 20,000 pushes on it. Returns when the hub has hung up.
    pub async fn push(mut self) -> io::Result<()> {
        let stream = self.accept().await?;
        let promise = |number: u32| {
            let payload = [&(2 * number).to_be_bytes()[..], GET].concat();
            frame(kind::PUSH_PROMISE, END_HEADERS, stream, &payload)
        };
        _ = self.send(&(1..=20_000).flat_map(promise).collect::<Vec<_>>()).await;
        self.answer_pings().await;
        Ok(())
    }

    /// Accepts a stream, and says that it takes no more.
    pub async fn go_away(&mut self) -> io::Result<()> {
        let last = self.accept().await?;
        self.send(&frame(kind::GOAWAY, 0, 0, &[last.to_be_bytes(), [0; 4]].concat())).await
    }

    /// Answers pings until the hub hangs up.
    pub async fn answer_pings(&mut self) {
        while self.next(u8::MAX).await.is_ok() {}
    }

    /// Four agents misbehave in turn in each way, `rounds` times. `port` is the cluster's port.
    pub fn flood(
        hub: SocketAddr,
        tls: &Arc<ClientConfig>,
        port: SocketAddr,
        rounds: usize,
    ) -> Flood {
        Flood::of(4, || {
            let tls = Arc::clone(tls);
            async move {
                for round in 0..rounds {
                    let attempt = Self::misbehave(hub, &tls, port, round);
                    let limit = std::time::Duration::from_millis(500);
                    let pause = tokio::time::sleep(limit / 5);
                    _ = tokio::join!(tokio::time::timeout(limit, attempt), pause);
                }
                Ok(())
            }
        })
    }

    async fn misbehave(
        hub: SocketAddr,
        tls: &Arc<ClientConfig>,
        port: SocketAddr,
        round: usize,
    ) -> io::Result<()> {
        let mut agent = Self::dial(hub, tls, &[]).await?;
        // The hub's answer to a ping shows that it has read the reply to its first notice.
        agent.send(&frame(kind::PING, 0, 0, &[0; 8])).await?;
        agent.next(kind::PING).await?;
        let _client = connect(port).await?;
        match round % 4 {
            0 => return agent.push().await,
            1 => agent.go_away().await?,
            2 => agent.send(&frame(0xfe, 0, 0, &[]).repeat(1 << 20)).await?,
            _ => {
                let stream = agent.accept().await?;
                agent.send(&frame(kind::DATA, 0, stream, &[0]).repeat(100_000)).await?;
            }
        }
        agent.answer_pings().await;
        Ok(())
    }
}

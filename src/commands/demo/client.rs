//! One HTTPS request through each way in.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower::ServiceExt;

pub(super) struct Client(pub(super) Arc<ClientConfig>);

impl Client {
    /// Speaks TLS to `port` at once: the SNI port, or a route's own.
    pub(super) async fn direct(&self, port: u16, host: &str) -> anyhow::Result<String> {
        self.get(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?, host).await
    }

    /// Speaks TLS through an HTTP/1 CONNECT tunnel.
    pub(super) async fn connect(&self, port: u16, host: &str) -> anyhow::Result<String> {
        let proxy = format!("http://127.0.0.1:{port}").parse()?;
        let target = format!("https://{host}").parse()?;
        let stream = Tunnel::new(proxy, HttpConnector::new()).oneshot(target).await?;
        self.get(stream.into_inner(), host).await
    }

    /// Speaks TLS through an HTTP/2 CONNECT tunnel.
    pub(super) async fn connect_http2(&self, port: u16, host: &str) -> anyhow::Result<String> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        let (mut client, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        let request = http::Request::connect(format!("{host}:443")).body(())?;
        let (response, mut send) = client.send_request(request, false)?;
        let response = response.await?;
        ensure!(response.status().is_success(), "{}", response.status());

        // One small request fits into the stream's first windows, so flow control can be ignored.
        let (near, mut far) = tokio::io::duplex(1 << 16);
        let mut recv = response.into_body();
        tokio::spawn(async move {
            let mut buffer = [0; 4096];
            loop {
                tokio::select! {
                    Some(frame) = recv.data() => far.write_all(&frame?).await?,
                    read = far.read(&mut buffer) => match read? {
                        0 => return anyhow::Ok(send.send_data(Bytes::new(), true)?),
                        read => send.send_data(Bytes::copy_from_slice(&buffer[..read]), false)?,
                    },
                }
            }
        });
        self.get(near, host).await
    }

    async fn get(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        host: &str,
    ) -> anyhow::Result<String> {
        let connector = TlsConnector::from(Arc::clone(&self.0));
        let mut stream = connector.connect(host.to_owned().try_into()?, stream).await?;
        let request = format!("GET / HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        let (_head, body) = response.split_once("\r\n\r\n").context("no HTTP response")?;
        Ok(body.trim().to_owned())
    }
}

//! One test connection, up to the end of its TLS handshake. It sends no data after that.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use seedgate_core::UNVERIFIED_TLS;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tower::ServiceExt;

use super::certificate::Certificate;

/// What to say on a connection, in this order.
#[derive(Clone, Copy)]
pub(crate) struct Dial<'a> {
    pub(crate) proxy_header: &'a [u8],
    /// The URL whose host and port a CONNECT request asks for.
    pub(crate) tunnel: Option<&'a Uri>,
    /// `None` leaves TLS out.
    pub(crate) server_name: Option<&'a ServerName<'static>>,
    /// For all of it.
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Attempt {
    pub(crate) address: SocketAddr,
    /// The port that it came from, once it was connected.
    pub(crate) source_port: Option<u16>,
    pub(crate) milliseconds: u64,
    pub(crate) failure: Option<Failure>,
    pub(crate) certificate: Option<Certificate>,
}

/// It is displayed as what the server did.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, thiserror::Error,
)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub(crate) enum Failure {
    #[error("refused the connection")]
    Refused,
    #[error("is in a network to which there is no route")]
    NoRoute,
    #[error("could not be reached ({0})")]
    Unreachable(String),
    #[error("did not accept the connection in time")]
    ConnectTimeout,
    #[error("accepted the connection, but did not answer in time")]
    Silent,
    #[error("closed the connection before the handshake was done")]
    Closed,
    #[error("opened no tunnel")]
    NoTunnel,
    #[error("did not answer in TLS")]
    NotTls,
    #[error("ended the TLS handshake ({0})")]
    Handshake(String),
}

impl Dial<'_> {
    pub(crate) async fn to(self, address: SocketAddr) -> Attempt {
        let started = Instant::now();
        let deadline = started + self.timeout;
        let mut source_port = None;
        let outcome = async {
            let connected = timeout_at(deadline, TcpStream::connect(address)).await;
            let stream =
                connected.map_err(|_| Failure::ConnectTimeout)?.map_err(Failure::of_connect)?;
            source_port = stream.local_addr().ok().map(|source| source.port());
            timeout_at(deadline, self.speak(stream)).await.map_err(|_| Failure::Silent)?
        };
        let outcome = outcome.await;
        Attempt {
            address,
            source_port,
            milliseconds: started.elapsed().as_millis() as u64,
            failure: outcome.as_ref().err().cloned(),
            certificate: outcome.unwrap_or_default(),
        }
    }

    async fn speak(self, mut stream: TcpStream) -> Result<Option<Certificate>, Failure> {
        stream.write_all(self.proxy_header).await.map_err(|_| Failure::Closed)?;
        if let Some(target) = self.tunnel {
            stream = open_tunnel(stream, target).await?;
        }
        let Some(name) = self.server_name else { return Ok(None) };
        let handshake = UNVERIFIED_TLS.connect(name.clone(), stream).await;
        let mut session = handshake.map_err(Failure::of_handshake)?;
        let leaf = session.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate = leaf.and_then(|der| Certificate::read(der, name));
        // The handshake is done, so a server that has left already is no fault.
        _ = session.shutdown().await;
        certificate
            .map(Some)
            .ok_or_else(|| Failure::Handshake("its certificate is malformed".into()))
    }
}

impl Failure {
    /// Whether no TCP connection came about.
    pub(crate) fn is_of_connect(&self) -> bool {
        matches!(self, Self::Refused | Self::NoRoute | Self::Unreachable(_) | Self::ConnectTimeout)
    }

    fn of_connect(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Self::Refused,
            io::ErrorKind::NetworkUnreachable | io::ErrorKind::AddrNotAvailable => Self::NoRoute,
            kind => Self::Unreachable(kind.to_string()),
        }
    }

    fn of_handshake(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None => Self::Closed,
            Some(rustls::Error::InvalidMessage(_)) => Self::NotTls,
            Some(other) => Self::Handshake(other.to_string()),
        }
    }
}

async fn open_tunnel(stream: TcpStream, target: &Uri) -> Result<TcpStream, Failure> {
    let mut stream = Some(TokioIo::new(stream));
    let connected = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or_else(|| io::Error::other("dialled twice")))
    });
    let tunnel = Tunnel::new(Uri::default(), connected).oneshot(target.clone()).await;
    tunnel.map(TokioIo::into_inner).map_err(|_| Failure::NoTunnel)
}

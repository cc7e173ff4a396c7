//! One active check of one backend.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connect::{ConnectError, connect};
use super::unverified::UNVERIFIED_TLS;
use crate::config::{HealthCheck, ProxyVersion};
use crate::sniff::proxy_header;
use crate::table::BackendError;

/// For the connect, and again for the rest. It allows for one lost SYN.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Only this much of an answer is read: `HTTP/1.1 200 `.
const STATUS_LENGTH: usize = 13;

/// All that makes one check differ from another. Routes share a check that is the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Check {
    pub(super) address: SocketAddr,
    pub(super) kind: HealthCheck,
    pub(super) proxy_protocol: Option<ProxyVersion>,
}

impl Check {
    pub(super) async fn run(&self) -> Result<(), ConnectError> {
        let header = self.proxy_protocol.map_or(&[][..], proxy_header::local);
        let mut socket = connect(None, self.address, TIMEOUT, header, false).await?;
        socket.finish();
        let Some(path) = self.kind.path() else { return Ok(()) };

        let status = timeout(TIMEOUT, self.get(socket.stream_mut(), path)).await;
        match status.map_err(|_| BackendError::CheckTimeout)?? {
            // An apiserver without anonymous access can't say more than that it is running.
            200..=399 | 401 | 403 => Ok(()),
            status => Err(BackendError::Status(status).into()),
        }
    }

    async fn get(&self, socket: &mut TcpStream, path: &str) -> Result<u16, ConnectError> {
        let mut stream = UNVERIFIED_TLS.connect(self.address.ip().into(), socket).await?;
        let request = format!(
            "GET {path} HTTP/1.1\r\nhost: {}\r\nuser-agent: seedgate\r\nconnection: close\r\n\r\n",
            self.address
        );
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;

        let mut start = [0; STATUS_LENGTH];
        stream.read_exact(&mut start).await?;
        let mut response = httparse::Response::new(&mut []);
        let status = response.parse(&start).ok().and(response.code);
        Ok(status.ok_or(BackendError::NotHttps)?)
    }
}

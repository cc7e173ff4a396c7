//! The agent's TCP connections: to the hub, perhaps through an HTTP proxy, and to its targets.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use seedgate_core::spec::Target;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

/// For each address. It allows for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Of the HTTP proxy's reply.
const MAX_HEAD: usize = 16 << 10;

/// An HTTP proxy that takes CONNECT requests. It shows without its password.
#[derive(Clone)]
pub struct HttpProxy {
    address: String,
    authorization: Option<HeaderValue>,
}

/// The text names no [`HttpProxy`]. It is not quoted, since it may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("an HTTP proxy is written http://host:port or http://user:password@host:port")]
pub struct BadProxy;

impl HttpProxy {
    /// The proxy that `HTTPS_PROXY` or `ALL_PROXY` names, unless `NO_PROXY` exempts `hub`.
    pub fn from_env(hub: &Target) -> Result<Option<Self>, BadProxy> {
        Self::matching(&Matcher::from_env(), hub.as_str())
    }

    fn matching(matcher: &Matcher, hub: &str) -> Result<Option<Self>, BadProxy> {
        let hub: Uri = format!("https://{hub}").parse().map_err(|_| BadProxy)?;
        matcher.intercept(&hub).map(|found| Self::of(&found).ok_or(BadProxy)).transpose()
    }

    fn of(found: &Intercept) -> Option<Self> {
        let uri = Some(found.uri()).filter(|uri| uri.scheme_str() == Some("http"))?;
        let authority = uri.authority()?;
        let address = if authority.as_str() == authority.host() {
            format!("{authority}:80")
        } else {
            authority.to_string()
        };
        address.parse::<Target>().ok()?;
        Some(Self { address, authorization: found.basic_auth().cloned() })
    }

    pub(super) async fn connect(&self, hub: &Target) -> io::Result<TcpStream> {
        let attempt = async {
            let mut socket = connect(&self.address).await?;
            let credentials = self.authorization.iter().filter_map(|value| value.to_str().ok());
            let credentials: String =
                credentials.map(|value| format!("Proxy-Authorization: {value}\r\n")).collect();
            socket
                .write_all(
                    format!("CONNECT {hub} HTTP/1.1\r\nHost: {hub}\r\n{credentials}\r\n")
                        .as_bytes(),
                )
                .await?;
            match status(&mut socket).await? {
                200..300 => Ok(socket),
                407 => Err(io::Error::other("it wants another user or password (HTTP 407)")),
                code => Err(io::Error::other(format!("it refuses with HTTP {code}"))),
            }
        };
        attempt.await.map_err(|error| {
            io::Error::new(error.kind(), format!("through the proxy {self}: {error}"))
        })
    }
}

impl FromStr for HttpProxy {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        Self::matching(&Matcher::builder().https(text.trim()).build(), "hub")?.ok_or(BadProxy)
    }
}

impl fmt::Display for HttpProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

/// Connects to the first address of `host:port` that accepts. The name is looked up each time.
pub(super) async fn connect(target: &str) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in lookup_host(target).await? {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(error)) => failure = error,
            Err(_) => failure = io::ErrorKind::TimedOut.into(),
        }
    }
    Err(failure)
}

/// Reads the proxy's reply. Nothing follows it, since the hub doesn't speak first.
async fn status(socket: &mut TcpStream) -> io::Result<u16> {
    let mut head = Vec::with_capacity(1024);
    while head.len() < MAX_HEAD {
        if socket.read_buf(&mut head).await? == 0 {
            return Err(io::Error::other("it closed the connection"));
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut reply = httparse::Response::new(&mut headers);
        if reply.parse(&head).map_err(|_| io::Error::other("its reply is not HTTP"))?.is_complete()
        {
            return Ok(reply.code.unwrap_or_default());
        }
    }
    Err(io::Error::other("its reply is longer than 16 KiB"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_plain_http_and_never_shows_its_password() {
        for (text, shown) in [
            ("http://u:p%40ss@p.example:3128/", "p.example:3128"),
            ("p.example", "p.example:80"),
            ("http://[fd00::1]", "[fd00::1]:80"),
        ] {
            assert_eq!(text.parse::<HttpProxy>().unwrap().to_string(), shown);
        }
        for text in ["", "socks5://p:1080", "https://p", "http://p:99999", "http://"] {
            assert!(text.parse::<HttpProxy>().is_err(), "{text}");
        }
    }
}

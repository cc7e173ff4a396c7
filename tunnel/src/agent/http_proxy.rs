//! The HTTP or SOCKS proxy that an agent may have to go through to reach the hubs.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use seedgate_core::config::Target;
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;
use tower::{Service, ServiceExt, service_fn};

use super::dialer::Dialer;
use crate::proxy_url;

/// A proxy that takes CONNECT requests, or speaks SOCKS 5. It is displayed without its password.
#[derive(Clone)]
pub struct HttpProxy {
    dialer: Arc<Dialer>,
    protocol: Protocol,
}

#[derive(Clone)]
enum Protocol {
    Http { authorization: Option<HeaderValue> },
    Socks { user_and_password: Option<(String, String)> },
}

/// The text names no [`HttpProxy`]. It is not quoted, since it may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "a proxy is written http://host:port or socks5://host:port, with user:password@ before the \
     host if it needs them"
)]
pub struct BadProxy;

/// The proxy did not open a tunnel.
#[derive(Debug, thiserror::Error)]
#[error("through the proxy {address}: {source}")]
pub(super) struct ProxyError {
    address: String,
    source: ConnectError,
}

impl HttpProxy {
    /// The proxy that `HTTPS_PROXY` or `ALL_PROXY` names, unless `NO_PROXY` exempts `hub`.
    pub fn from_env(hub: &Target) -> Result<Option<Self>, BadProxy> {
        Self::matching(&Matcher::from_env(), hub.as_str())
    }

    pub(super) async fn connect(&self, hub: &Target) -> Result<TcpStream, ProxyError> {
        let opened = match &self.protocol {
            Protocol::Http { authorization } => self.open_tunnel(hub, authorization.clone()).await,
            Protocol::Socks { user_and_password } => {
                self.open_socks(hub, user_and_password.clone()).await
            }
        };
        opened.map_err(|source| ProxyError { address: self.dialer.target().into(), source })
    }

    async fn open_socks(
        &self,
        hub: &Target,
        user_and_password: Option<(String, String)>,
    ) -> Result<TcpStream, ConnectError> {
        // `SocksV5` hides why its connector has failed, so the socket is opened first.
        let socket = self.dialer.connect().await;
        let mut socket = Some(socket.map_err(|error| ConnectError::Io(error.into()))?);
        let connector = service_fn(move |_| {
            let socket = socket.take().map(TokioIo::new);
            std::future::ready(socket.ok_or(io::Error::from(io::ErrorKind::NotConnected)))
        });
        let mut socks = SocksV5::new(Uri::default(), connector);
        if let Some((user, password)) = user_and_password {
            socks = socks.with_auth(user, password);
        }
        let target = https_uri(hub.as_str()).ok_or(ConnectError::BadTarget)?;
        let stream = socks.oneshot(target).await.map_err(|error| ConnectError::Io(error.into()))?;
        Ok(stream.into_inner())
    }

    async fn open_tunnel(
        &self,
        hub: &Target,
        authorization: Option<HeaderValue>,
    ) -> Result<TcpStream, ConnectError> {
        // `Tunnel` does not tell the status of a refusal, so a copy of the reply is kept. It reads
        // at most 8 KiB, and nothing follows the reply because the hub doesn't speak first.
        let reply = Arc::new(Mutex::new(Vec::new()));
        let connector = service_fn(|_| {
            let dialer = Arc::clone(&self.dialer);
            let reply = Arc::clone(&reply);
            let copy = move |bytes: &[u8]| reply.lock().unwrap().extend_from_slice(bytes);
            async move {
                let socket = dialer.connect().await?;
                io::Result::Ok(TokioIo::new(InspectReader::new(socket, copy)))
            }
        });
        // The connector knows the proxy's address, and ignores this URI.
        let mut tunnel = Tunnel::new(Uri::default(), connector);
        if let Some(authorization) = authorization {
            tunnel = tunnel.with_auth(authorization);
        }
        let target = https_uri(hub.as_str()).ok_or(ConnectError::BadTarget)?;
        match tunnel.oneshot(target).await {
            Ok(stream) => Ok(stream.into_inner().into_inner()),
            Err(error) => Err(ConnectError::new(error, &reply.lock().unwrap())),
        }
    }

    fn matching(matcher: &Matcher, hub: &str) -> Result<Option<Self>, BadProxy> {
        let hub = https_uri(hub).ok_or(BadProxy)?;
        matcher.intercept(&hub).as_ref().map(Self::of).transpose()
    }

    fn of(found: &Intercept) -> Result<Self, BadProxy> {
        let protocol = match found.uri().scheme_str() {
            Some("http") => Protocol::Http { authorization: found.basic_auth().cloned() },
            Some("socks5" | "socks5h") => {
                let owned = |(user, password): (&str, &str)| (user.into(), password.into());
                Protocol::Socks { user_and_password: found.raw_auth().map(owned) }
            }
            _ => return Err(BadProxy),
        };
        let authority = found.uri().authority().ok_or(BadProxy)?;
        let mut address = authority.to_string();
        if address == authority.host() {
            address.push_str(":80");
        }
        address.parse::<Target>().map_err(|_| BadProxy)?;
        Ok(Self { dialer: Arc::new(Dialer::new(&address)), protocol })
    }
}

impl FromStr for HttpProxy {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        let matcher = Matcher::builder().https(proxy_url::normalize(text)).build();
        Self::matching(&matcher, "hub")?.ok_or(BadProxy)
    }
}

impl fmt::Display for HttpProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.dialer.target())
    }
}

/// `hyper-util` does not export this enum by name.
type TunnelError = <Tunnel<HttpConnector> as Service<Uri>>::Error;

#[derive(Debug, thiserror::Error)]
enum ConnectError {
    #[error(transparent)]
    Io(Box<dyn std::error::Error + Send + Sync>),
    #[error("the hub's address can't be put into a CONNECT request")]
    BadTarget,
    #[error("it wants another user or password (HTTP 407)")]
    Unauthorized,
    #[error("it refuses with HTTP {0}")]
    Refused(u16),
    #[error("it closed the connection")]
    Closed,
    #[error("its reply is not HTTP")]
    NotHttp,
    #[error("its reply is longer than 8 KiB")]
    TooLong,
}

impl ConnectError {
    fn new(error: TunnelError, reply: &[u8]) -> Self {
        match error {
            TunnelError::ConnectFailed(error) => Self::Io(error),
            TunnelError::Io(error) => Self::Io(error.into()),
            TunnelError::MissingHost => Self::BadTarget,
            TunnelError::ProxyAuthRequired => Self::Unauthorized,
            TunnelError::TunnelUnexpectedEof => Self::Closed,
            TunnelError::ProxyHeadersTooLong => Self::TooLong,
            _ => status(reply).map_or(Self::NotHttp, Self::Refused),
        }
    }
}

fn status(reply: &[u8]) -> Option<u16> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Response::new(&mut headers);
    parsed.parse(reply).ok()?;
    parsed.code
}

fn https_uri(authority: &str) -> Option<Uri> {
    format!("https://{authority}").parse().ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn each_refusal_is_explained_without_the_password() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let proxy: HttpProxy = format!("http://user:secret@{address}").parse().unwrap();
        let hub = "[fd00::1]:8443".parse().unwrap();
        let long = format!("HTTP/1.1 200 OK\r\nVia: {}", "x".repeat(8 << 10));
        for (reply, cause) in [
            ("HTTP/1.1 407 Who?\r\n\r\n", "it wants another user or password (HTTP 407)"),
            ("HTTP/1.1 403 No\r\nVia: test\r\n\r\n", "it refuses with HTTP 403"),
            ("SSH-2.0-OpenSSH\r\n", "its reply is not HTTP"),
            ("HTTP/1.1 2", "it closed the connection"),
            (&long, "its reply is longer than 8 KiB"),
        ] {
            let answer = async {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    assert_ne!(socket.read_line(&mut head).await.unwrap(), 0);
                }
                assert!(head.starts_with("CONNECT [fd00::1]:8443 HTTP/1.1\r\n"), "{head}");
                socket.write_all(reply.as_bytes()).await.unwrap();
            };
            let (opened, ()) = tokio::join!(proxy.connect(&hub), answer);
            let message = opened.unwrap_err().to_string();
            assert_eq!(message, format!("through the proxy {address}: {cause}"));
        }
    }

    #[test]
    fn a_proxy_is_plain_http_or_socks_and_never_shows_its_password() {
        for (text, shown) in [
            ("http://u:p%40ss@p.example:3128/", "p.example:3128"),
            ("p.example", "p.example:80"),
            ("u:p@ss@p.example:3128", "p.example:3128"),
            ("socks5://u:pass@p.example", "p.example:1080"),
            ("http://[fd00::1]", "[fd00::1]:80"),
        ] {
            assert_eq!(text.parse::<HttpProxy>().unwrap().to_string(), shown);
        }
        for text in ["", "socks4://p:1080", "https://p", "http://p:99999", "http://"] {
            assert!(text.parse::<HttpProxy>().is_err(), "{text}");
        }
    }
}

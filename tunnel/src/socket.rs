//! How the hub and the agent accept and close TCP connections.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use seedgate_core::limits::Source;
use tokio::io::AsyncRead;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

/// How long the peer gets to read the end of a tunnel that was closed in good order.
const LINGER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let listener = seedgate_core::bind(address, port).map_err(io::Error::other)?;
    TcpListener::from_std(listener)
}

pub(crate) async fn accept(listener: &TcpListener) -> Option<(TcpStream, Source)> {
    let on_failure = |error: &io::Error| tracing::warn!(%error, "cannot accept");
    let (socket, peer) = seedgate_core::listener::accept(listener, on_failure).await?;
    Some((socket, peer.ip().into()))
}

/// Closes with RST, so that the client doesn't take a refusal for an empty reply.
pub(crate) fn reset(socket: TcpStream) {
    _ = socket.set_zero_linger();
}

/// Waits for the peer's close. A ping that met a closed socket would cause a reset, and the peer
/// would lose what it hasn't read yet.
pub(crate) async fn linger(mut transport: impl AsyncRead + Unpin) {
    _ = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut transport, &mut tokio::io::sink())).await;
}

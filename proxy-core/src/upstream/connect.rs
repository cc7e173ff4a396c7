//! Opens one connection to one address, and says whose fault a failure is.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{TcpSocket, TcpStream};

use crate::socket::Socket;
use crate::table::BackendError;

pub(super) enum ConnectError {
    /// This host has run out of descriptors or memory, which says nothing about the backend.
    Shortage,
    Backend(BackendError),
}

/// Connects and sends `header`. With `sends_first`, the caller promises to send at once. `route` is
/// for the log, and is known where a client waits for this connection.
pub(super) async fn connect(
    route: Option<&str>,
    address: SocketAddr,
    timeout: Duration,
    header: &[u8],
    sends_first: bool,
) -> Result<Socket, ConnectError> {
    let connecting = async {
        let socket = Socket::new(open(address, sends_first).await?);
        socket.send_all(header).await?;
        Ok(socket)
    };
    match tokio::time::timeout(timeout, connecting).await {
        Ok(Ok(socket)) => Ok(socket),
        Ok(Err(error)) => {
            tracing::debug!(route, backend = %address, %error, "dial failed");
            Err(classify(&error, address))
        }
        Err(_) => {
            tracing::debug!(route, backend = %address, "dial timed out");
            Err(BackendError::ConnectTimeout.into())
        }
    }
}

impl From<BackendError> for ConnectError {
    fn from(error: BackendError) -> Self {
        Self::Backend(error)
    }
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Backend(BackendError::of(&error))
    }
}

async fn open(address: SocketAddr, sends_first: bool) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_nodelay(true)?;
    // Without this, no route could listen on the port that the kernel picks for this socket.
    socket.set_reuseaddr(true)?;
    if sends_first {
        // The handshake's last ACK then leaves with the first bytes, which saves a packet. A backend
        // that has to speak first would wait 200 ms for it.
        _ = SockRef::from(&socket).set_tcp_quickack(false);
    }
    socket.connect(address).await
}

fn classify(error: &io::Error, address: SocketAddr) -> ConnectError {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => ConnectError::Shortage,
        Some(Errno::ADDRNOTAVAIL) if has_source_address_for(address) => {
            BackendError::NoSourcePort.into()
        }
        _ => BackendError::of(error).into(),
    }
}

/// The kernel gives the same error for no port and for no address. UDP has ports of its own, and
/// its `connect` sends nothing.
fn has_source_address_for(destination: SocketAddr) -> bool {
    let any: SocketAddr = match destination {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    UdpSocket::bind(any).and_then(|socket| socket.connect(destination)).is_ok()
}

//! Listeners.

mod ports;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, SockRef, Type};
use tokio::net::TcpListener;
use tokio::task::AbortHandle;

pub(crate) use ports::Ports;

use crate::proxy::Shared;
use crate::{serve, socket};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Without a descriptor to accept into, the listener stays readable, and a retry at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// A port can't be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on port {port}: {cause}")]
pub struct BindError {
    port: u16,
    cause: io::Error,
}

/// Which listener a connection came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Door {
    Sni,
    Tunneling,
    Port(u16),
}

/// Accepts until it is dropped. Its connections live on.
pub(crate) struct Listener {
    socket: Arc<TcpListener>,
    task: AbortHandle,
}

/// Opens a non-blocking listener. Without an `address` it takes both families, or IPv4 where IPv6
/// is off.
pub fn bind(address: Option<IpAddr>, port: u16) -> Result<std::net::TcpListener, BindError> {
    let listen = |address: IpAddr| -> io::Result<std::net::TcpListener> {
        let address = SocketAddr::new(address, port);
        let socket =
            socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    let no_ipv6 = |error: &io::Error| {
        matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
    };
    match listen(address.unwrap_or(Ipv6Addr::UNSPECIFIED.into())) {
        Err(error) if address.is_none() && no_ipv6(&error) => listen(Ipv4Addr::UNSPECIFIED.into()),
        result => result,
    }
    .map_err(|cause| BindError { port, cause })
}

impl Listener {
    pub(crate) fn open(shared: &Arc<Shared>, door: Door, port: u16) -> Result<Self, BindError> {
        let socket = bind(shared.settings.bind, port)?;
        let _entered = shared.runtime.enter();
        let socket = socket::tune(SockRef::from(&socket), &shared.settings.client_keepalive)
            .and_then(|()| TcpListener::from_std(socket))
            .map_err(|cause| BindError { port, cause })?;
        let socket = Arc::new(socket);
        let task = tokio::spawn(accept(Arc::clone(shared), Arc::clone(&socket), door));
        Ok(Self { socket, task: task.abort_handle() })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
        // The task closes the socket some time later. This frees the port now, for the next table.
        _ = SockRef::from(&*self.socket).shutdown(Shutdown::Read);
    }
}

async fn accept(shared: Arc<Shared>, listener: Arc<TcpListener>, door: Door) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                serve::start(&shared, stream, peer, door);
                shared.limits.pending().let_evicted_close().await;
            }
            // The first is one client's doing; the second is the listener's own shutdown.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(error) => {
                tracing::debug!(%error, ?door, "cannot accept");
                shared.stats.accept_failures.add(1);
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

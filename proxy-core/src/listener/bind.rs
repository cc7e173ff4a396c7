//! Opens a listening socket.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// A port can't be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on port {port}: {cause}{}", self.hint())]
pub struct BindError {
    pub(super) port: u16,
    pub(super) cause: io::Error,
}

impl BindError {
    /// Whether no interface has the address, which one may get later.
    pub(super) fn is_address_missing(&self) -> bool {
        self.cause.kind() == io::ErrorKind::AddrNotAvailable
    }

    fn hint(&self) -> &'static str {
        if self.cause.kind() != io::ErrorKind::PermissionDenied || self.port >= 1024 {
            return "";
        }
        ". A port below 1024 needs the capability NET_BIND_SERVICE, both in the container and on \
         the binary, or a lower net.ipv4.ip_unprivileged_port_start"
    }
}

/// Opens a non-blocking listener. Without an `address` it takes both families, or IPv4 where IPv6
/// is off.
pub fn bind(address: Option<IpAddr>, port: u16) -> Result<TcpListener, BindError> {
    let bound = match address {
        Some(address) => listen((address, port).into()),
        None => listen_on_all_addresses(port),
    };
    bound.map_err(|cause| BindError { port, cause })
}

fn listen_on_all_addresses(port: u16) -> io::Result<TcpListener> {
    match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(error) if is_ipv6_off(&error) => listen((Ipv4Addr::UNSPECIFIED, port).into()),
        result => result,
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn is_ipv6_off(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
}

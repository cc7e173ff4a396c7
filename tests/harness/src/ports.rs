//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};

use socket2::{Domain, Socket, Type};

/// A port that is free, and that no other test gets while this process lives.
///
/// It lies below the ephemeral range, so no outgoing connection takes it in the meantime.
pub fn free() -> u16 {
    loop {
        let port = fastrand::u16(20_000..30_000);
        let name = format!("seedgate-test-port-{port}");
        let name = unix::SocketAddr::from_abstract_name(name).unwrap();
        let Ok(reservation) = UnixDatagram::bind_addr(&name) else { continue };
        if can_bind(port) {
            std::mem::forget(reservation);
            return port;
        }
    }
}

/// A [`free`] port of 127.0.0.1. It refuses connections until the test listens on it.
pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free()).into()
}

/// The socket never listens. A child that another test is starting holds a copy of it until its
/// `exec`, and a copy of a listener would keep the port busy.
fn can_bind(port: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into()).is_ok()
}

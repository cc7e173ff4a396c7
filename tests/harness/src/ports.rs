//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// A port that is free, and that no other test gets while this process lives.
///
/// It lies below the ephemeral range, so no outgoing connection takes it in the meantime.
pub fn free() -> u16 {
    loop {
        let port = fastrand::u16(20_000..30_000);
        let name = SocketAddr::from_abstract_name(format!("seedgate-test-port-{port}")).unwrap();
        if let Ok(claim) = UnixDatagram::bind_addr(&name)
            && TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).is_ok()
        {
            std::mem::forget(claim);
            return port;
        }
    }
}

//! Reads a client's first bytes until they name a route.
//!
//! They are read and later replayed, not peeked at: a peek at half a hello leaves the socket
//! readable, and would spin.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::End;
use crate::accept::Door;
use crate::limits::PendingPermit;
use crate::live::Visit;
use crate::proxy::Shared;
use crate::sniff::connect::Opening;
use crate::sniff::{Refusal, connect, hello, proxy_header};
use crate::socket::poll_recv;
use crate::table::Route;

/// Whatever is read beyond the hello or head waits in memory for the dial, so reads are small.
const READ_SIZE: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Greeting {
    /// What was read, less the PROXY header and the CONNECT head: the backend's first bytes.
    bytes: Vec<u8>,
    /// The address that the client dialled, where a PROXY header told it.
    dialled: Option<Box<SocketAddr>>,
}

pub(super) enum Wish {
    Route(Arc<Route>),
    Http2,
}

impl Greeting {
    /// Notes the client's real address and the name that it asked for in `visit`.
    pub(super) async fn read(
        &mut self,
        shared: &Shared,
        socket: &TcpStream,
        permit: &PendingPermit,
        visit: &mut Visit,
        door: Door,
    ) -> Result<Wish, Refusal> {
        if shared.settings.proxy_protocol_from.contains(visit.source.ip()) {
            let header = self.sniff(socket, permit, proxy_header::sniff).await?;
            self.bytes.drain(..header.length);
            if let Some((source, dialled)) = header.addresses {
                (visit.source, self.dialled) = (source, Some(Box::new(dialled)));
                permit.move_to(source.ip().into());
            }
        }

        let route = match door {
            Door::Port(port) => shared.table.load().by_port(port).cloned(),
            Door::Sni => {
                let mut sniffer = hello::Sniffer::default();
                let host = self.sniff(socket, permit, |bytes| sniffer.sniff(bytes)).await?;
                visit.asked = Some(host.as_str().into());
                shared.table.load().by_host(&host).cloned()
            }
            Door::Tunneling => match self.sniff(socket, permit, connect::sniff).await? {
                Opening::Http2 => return Ok(Wish::Http2),
                Opening::Connect { target, length } => {
                    self.bytes.drain(..length);
                    visit.asked = Some(target.as_str().into());
                    shared.table.load().by_target(&target).cloned()
                }
            },
        };
        route.map(Wish::Route).ok_or(End::UnknownName.into())
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the client itself has sent nothing.
    pub(super) fn is_silent(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn dialled(&self, socket: &TcpStream) -> io::Result<SocketAddr> {
        self.dialled.as_deref().map_or_else(|| socket.local_addr(), |&address| Ok(address))
    }

    pub(super) fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Each sniffer has a limit of its own, past which it refuses.
    async fn sniff<T>(
        &mut self,
        socket: &TcpStream,
        permit: &PendingPermit,
        mut sniffer: impl FnMut(&[u8]) -> Result<Option<T>, Refusal>,
    ) -> Result<T, Refusal> {
        loop {
            if let Some(found) = sniffer(&self.bytes)? {
                self.bytes.shrink_to_fit();
                return Ok(found);
            }
            let mut keep = |bytes: &mut Vec<u8>| {
                self.bytes.extend_from_slice(bytes);
                bytes.len()
            };
            let Ok(1..) = poll_fn(|cx| poll_recv(socket, cx, READ_SIZE, &mut keep)).await else {
                return Err(End::Abandoned.into());
            };
            permit.charge(self.bytes.capacity());
        }
    }
}

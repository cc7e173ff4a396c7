//! Walks a connection from its listener to its end.

mod greeting;
mod http2;
mod refusal;
mod stream;
mod ticket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio::net::TcpStream;

use crate::accept::Door;
use crate::limits::PendingPermit;
use crate::live::Visit;
use crate::proxy::Shared;
use crate::relay::Sockets;
use crate::sniff::proxy_header::canonical;
use crate::socket::Socket;
use crate::{End, Way};
use greeting::{Greeting, Wish};
use ticket::Ticket;

const CONNECTED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

/// A client that has no route yet.
struct Stranger {
    socket: Socket,
    permit: PendingPermit,
    visit: Visit,
    greeting: Greeting,
}

/// A client that has a route.
struct Guest {
    ticket: Ticket,
    socket: Socket,
    greeting: Greeting,
}

pub(crate) fn start(shared: &Arc<Shared>, stream: TcpStream, peer: SocketAddr, door: Door) {
    let way = match door {
        Door::Sni => Way::Sni,
        Door::Tunneling => Way::Connect,
        Door::Port(_) => Way::Port,
    };
    let stranger = Box::new(Stranger {
        socket: Socket::new(stream),
        permit: shared.limits.enter_pending(peer.ip().into()),
        visit: Visit { source: canonical(peer), way, asked: None, started: Instant::now() },
        greeting: Greeting::default(),
    });
    let shared = Arc::clone(shared);
    tokio::spawn(async move {
        let _open = way.is_tunnel().then(|| shared.stats.tunneling_connections.hold(1));
        // A task is as large as its largest step, for hours. The boxes keep the early ones out.
        let Some(mut guest) = Box::pin(route(&shared, stranger, door)).await else { return };
        let mut backend = match guest.connect().await {
            Ok(backend) => backend,
            Err(end) => return Box::pin(guest.refuse(&shared, end)).await,
        };
        let pipes = shared.settings.splice.then_some(&shared.pipes);
        let end = guest
            .ticket
            .relay(&mut Sockets::new(&guest.socket, &backend, guest.greeting.take_bytes(), pipes))
            .await;
        guest.ticket.end(end);
        if end.is_clean() {
            guest.socket.finish();
            backend.finish();
        }
    });
}

/// Finds the client's route. Without one, this is where the connection lives and ends.
async fn route(shared: &Arc<Shared>, mut stranger: Box<Stranger>, door: Door) -> Option<Guest> {
    let Stranger { socket, permit, visit, greeting } = &mut *stranger;
    let deadline = visit.started + shared.settings.handshake_timeout;
    let wish = tokio::select! {
        biased;
        wish = greeting.read(shared, socket, permit, visit, door) => wish,
        end = permit.evicted() => Err(end.into()),
        () = tokio::time::sleep_until(deadline.into()) => Err(End::HandshakeTimeout.into()),
    };

    let end = match wish {
        Ok(Wish::Route(route)) => match Ticket::issue(shared, route, visit.clone()) {
            Ok(ticket) => {
                return Some(Guest {
                    ticket,
                    socket: stranger.socket,
                    greeting: stranger.greeting,
                });
            }
            Err(end) => end,
        },
        Ok(Wish::Http2) => {
            Box::pin(http2::serve(shared, stranger)).await;
            return None;
        }
        Err(refusal) if refusal.end == End::Abandoned && greeting.is_silent() => {
            shared.stats.probes.add(1);
            socket.finish();
            return None;
        }
        Err(refusal) => ticket::refuse(shared, visit.clone(), refusal),
    };
    refusal::send(socket, permit, visit.way, end).await;
    None
}

impl Guest {
    async fn connect(&mut self) -> Result<Socket, End> {
        let Self { ticket, socket, greeting } = self;
        let dialled = tokio::select! {
            biased;
            dialled = ticket.dial(greeting.len(), || greeting.dialled(socket)) => dialled?,
            end = ticket.holder().watch_waiting(socket, greeting.len()) => return Err(end),
        };
        let backend = ticket.connected(dialled);
        if ticket.way() == Way::Connect {
            socket.send_all(CONNECTED).await.map_err(|_| End::Abandoned)?;
        }
        Ok(backend)
    }

    /// Gives its place back first, and lingers as a stranger.
    async fn refuse(mut self, shared: &Shared, end: End) {
        let (way, source) = (self.ticket.way(), self.ticket.source());
        self.ticket.end(end);
        drop((self.ticket, self.greeting));
        refusal::send(&mut self.socket, &shared.limits.enter_pending(source), way, end).await;
    }
}

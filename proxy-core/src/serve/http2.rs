//! An HTTP/2 connection on the tunneling port.
//!
//! The connection belongs to no route, so no change of the table touches it. Whenever it carries
//! no tunnel, it is a pending connection.

use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use h2::RecvStream;
use h2::server::SendResponse;
use http::Request;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::ticket::{self, Ticket};
use super::{Stranger, stream};
use crate::bridge::{self, Chunk, ConnectionMeter, KernelQueue, Session, Wire};
use crate::limits::PendingPermit;
use crate::live::Visit;
use crate::proxy::Shared;
use crate::relay::next_peer_check;
use crate::sniff::{Refusal, connect};
use crate::socket::Socket;
use crate::tcp_info::{self, Delivery};
use crate::{End, Way};

/// Until a connection has had a tunnel, the pending set counts `h2`'s buffers and tables for it,
/// and what `h2` may keep for each byte of input: 13 bytes can leave a stream's state behind.
const FIRST_CHARGE: usize = 32 << 10;
const CHARGE_PER_BYTE: usize = 40;

/// How long a client without tunnels gets to acknowledge a GOAWAY, or to take more of its data.
const GOODBYE: Duration = Duration::from_secs(2);

/// How long a client that has had tunnels gets to take their last data after the connection's end.
const LAST_DELIVERY: Duration = Duration::from_secs(60);

struct Carrier<'a> {
    shared: &'a Arc<Shared>,
    visit: Visit,
    dialled: Option<SocketAddr>,
    session: Session,
    tunnels: JoinSet<()>,
    /// Both are set while there is no tunnel.
    permit: Option<PendingPermit>,
    deadline: Option<Instant>,
    meter: ConnectionMeter,
    /// Whether it has ever made a request, and ever had a tunnel.
    spoke: bool,
    proven: bool,
    leaving: bool,
}

pub(super) async fn serve(shared: &Arc<Shared>, stranger: Box<Stranger>) {
    let Stranger { mut socket, permit, visit, mut greeting } = *stranger;
    let session = Session::of(shared.limits.unrouted(visit.source.ip().into()));
    let dialled = greeting.dialled(&socket).ok();
    let wire = Wire::to_client(socket.stream_mut(), greeting.take_bytes(), &session);
    let mut carrier = Carrier {
        shared,
        dialled,
        meter: ConnectionMeter::new(&session),
        session,
        tunnels: JoinSet::new(),
        permit: Some(permit),
        deadline: Some((visit.started + shared.settings.handshake_timeout).into()),
        visit: Visit { way: Way::Http2, ..visit },
        spoke: false,
        proven: false,
        leaving: false,
    };

    let end = wire.drive(carrier.run(&wire)).await;
    drop(wire);
    // The tunnels see their streams fail, and flush to their backends before they end.
    carrier.tunnels.detach_all();
    // A connection that was reset for its memory has no reason of its own.
    let end = if end == End::Stalled { End::Evicted } else { end };
    if !carrier.spoke || end == End::Evicted {
        ticket::refuse(shared, carrier.visit.clone(), end.into());
    }
    if end != End::Evicted && end != End::ClientVanished {
        carrier.close(&mut socket).await;
    }
}

impl Carrier<'_> {
    /// The result is what to report if the client never made a request.
    async fn run(&mut self, wire: &Wire<&mut TcpStream>) -> End {
        let handshake = async {
            self.shared.limits.pending().wait_for_room().await;
            // The preface has been read already.
            bridge::server().handshake::<_, Chunk>(wire.clone()).await
        };
        let mut connection = tokio::select! {
            biased;
            connection = handshake => match connection {
                Ok(connection) => connection,
                Err(_) => return End::Abandoned,
            },
            end = eviction(self.permit.as_ref()) => return end,
        };
        let Ok(mut queue) = wire.with_transport(|socket| KernelQueue::start(socket)) else {
            return End::Abandoned;
        };
        let keepalive = &self.shared.settings.client_keepalive;
        let mut peer_check = std::pin::pin!(sleep(keepalive.probing()));
        let mut draining = self.shared.draining.subscribe();
        let mut draining = std::pin::pin!(async { _ = draining.wait_for(|&yes| yes).await });
        let delivery = || wire.with_transport(|socket| tcp_info::delivery(&**socket));
        let (mut end, mut last_progress) = (End::Abandoned, None);
        loop {
            tokio::select! {
                biased;
                end = eviction(self.permit.as_ref()) => return end,
                Some(_) = self.tunnels.join_next() => self.note_tunnel_ended(),
                () = &mut draining, if !self.leaving => {
                    connection.graceful_shutdown();
                    self.leave();
                    end = End::Drained;
                }
                () = until(self.deadline) => {
                    if !self.leaving {
                        connection.graceful_shutdown();
                        end = End::HandshakeTimeout;
                    } else {
                        let Delivery { unsent, progress, .. } = delivery();
                        if !self.proven || !unsent || last_progress.replace(progress) == Some(progress) {
                            return end;
                        }
                    }
                    self.leave();
                }
                () = &mut peer_check => {
                    let wait = next_peer_check(&delivery(), keepalive).unwrap_or_else(|| {
                        wire.fail(io::ErrorKind::TimedOut.into());
                        end = End::ClientVanished;
                        keepalive.interval
                    });
                    peer_check.as_mut().reset(Instant::now() + wait);
                }
                request = poll_fn(|cx| {
                    self.meter.apply_pressure(wire);
                    if let Poll::Ready(request) = connection.poll_accept(cx) {
                        return Poll::Ready(Ok(request));
                    }
                    wire.with_transport(|socket| queue.adapt(socket));
                    wire.set_fast(queue.is_fast());
                    self.session.set_fast(queue.is_fast());
                    if let Some(permit) = self.permit.as_ref().filter(|_| !self.proven) {
                        let (received, _) = wire.traffic();
                        permit.charge(FIRST_CHARGE + CHARGE_PER_BYTE * received);
                    }
                    self.meter.poll(cx, wire, |socket| socket).map(Err)
                }) => match request {
                    Ok(Some(Ok((request, respond)))) => self.open_tunnel(request, respond),
                    Ok(Some(Err(error))) if error.is_library() => {
                        tracing::debug!(source = %self.visit.source, %error, "HTTP/2 error");
                        self.shared.stats.http2_errors.add(1);
                        return End::BadRequest;
                    }
                    Ok(Some(Err(_)) | None) => return end,
                    Err(end) => return end,
                },
            }
        }
    }

    fn open_tunnel(&mut self, request: Request<RecvStream>, mut respond: SendResponse<Chunk>) {
        self.spoke = true;
        match self.admit(&request) {
            Ok(ticket) => {
                (self.permit, self.deadline, self.proven) = (None, None, true);
                self.meter.assign(ticket.holder());
                let (session, dialled) = (self.session.clone(), self.dialled);
                self.tunnels.spawn(stream::run(
                    ticket,
                    request.into_body(),
                    respond,
                    session,
                    dialled,
                ));
            }
            Err(end) => stream::refuse(&mut respond, end),
        }
    }

    fn admit(&self, request: &Request<RecvStream>) -> Result<Ticket, End> {
        let mut visit = Visit { started: std::time::Instant::now(), ..self.visit.clone() };
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let route = connect::target(request.method().as_str(), authority).and_then(|target| {
            visit.asked = Some(target.as_str().into());
            let route = self.shared.table.load().by_target(&target).cloned();
            route.ok_or(Refusal::from(End::UnknownName))
        });
        match route {
            Ok(route) => Ticket::issue(self.shared, route, visit),
            Err(refusal) => Err(ticket::refuse(self.shared, visit, refusal)),
        }
    }

    fn note_tunnel_ended(&mut self) {
        if self.tunnels.is_empty() {
            let idle = self.shared.settings.http2_idle_timeout;
            let wait = if self.leaving { Some(GOODBYE) } else { idle };
            self.deadline = wait.map(|wait| Instant::now() + wait);
            self.permit = Some(self.enter_pending());
        }
    }

    /// It has had a tunnel, so it outlasts connections that have shown nothing.
    fn enter_pending(&self) -> PendingPermit {
        let mut permit = self.shared.limits.enter_pending(self.visit.source.ip().into());
        permit.favour();
        permit
    }

    /// Closes the socket once the client has taken what is queued for it, or else resets it.
    ///
    /// After a plain close the kernel would keep that data, and no limit would count it.
    async fn close(mut self, socket: &mut Socket) {
        let permit = self.permit.take().unwrap_or_else(|| self.enter_pending());
        let (holder, proven) = (self.session.holder().clone(), self.proven);
        drop(self);
        let close = async {
            // A late WINDOW_UPDATE would meet a closed socket, whose reset costs the client our tail.
            socket.part_with(&[]).await;
            let patience = if proven { LAST_DELIVERY } else { Duration::ZERO };
            holder.wait_until_sent(socket, patience).await;
        };
        tokio::select! {
            () = close => {}
            _ = permit.evicted() => {}
        }
        bridge::reset_if_unsent(socket);
    }

    fn leave(&mut self) {
        self.leaving = true;
        self.deadline = self.tunnels.is_empty().then(|| Instant::now() + GOODBYE);
    }
}

async fn eviction(permit: Option<&PendingPermit>) -> End {
    match permit {
        Some(permit) => permit.evicted().await,
        None => pending().await,
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

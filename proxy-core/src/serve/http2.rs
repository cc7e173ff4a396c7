//! An HTTP/2 connection on the tunneling port.
//!
//! The connection belongs to no route, so no change of the table touches it. Whenever it carries
//! no tunnel, it has a seat in the lobby like any other stranger.

use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use h2::RecvStream;
use h2::server::SendResponse;
use http::Request;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::ticket::{self, Ticket};
use super::{Stranger, stream};
use crate::accept::Seat;
use crate::bridge::{self, Chunk, Intake, KernelQueue, Session, Wire};
use crate::live::Visit;
use crate::proxy::Shared;
use crate::relay::next_peer_check;
use crate::sniff::{Refusal, connect};
use crate::tcp_info::{self, Delivery};
use crate::{End, Way};

/// What `h2` may keep for each byte of input: a frame of 13 bytes can leave a stream's state behind.
const STATE_PER_BYTE: usize = 40;
/// `h2`'s buffers and tables, which the lobby counts until the connection has had a tunnel.
const STRANGERS_WEIGHT: usize = 32 << 10;

/// How long a client without tunnels gets to acknowledge a GOAWAY, or to take more of its data.
const GOODBYE: Duration = Duration::from_secs(2);

struct Carrier<'a> {
    shared: &'a Arc<Shared>,
    visit: Visit,
    dialled: Option<SocketAddr>,
    session: Session,
    tunnels: JoinSet<()>,
    /// Both are set while there is no tunnel.
    seat: Option<Seat>,
    deadline: Option<Instant>,
    /// What the lobby counts for it.
    weight: usize,
    /// Whether it has ever made a request, and ever had a tunnel.
    spoke: bool,
    proven: bool,
    leaving: bool,
}

pub(super) async fn serve(shared: &Arc<Shared>, stranger: Box<Stranger>) {
    let Stranger { mut socket, seat, visit, mut greeting } = *stranger;
    let mut carrier = Carrier {
        shared,
        dialled: greeting.dialled(&socket).ok(),
        session: Session::default(),
        tunnels: JoinSet::new(),
        seat: Some(seat),
        deadline: Some((visit.started + shared.settings.handshake_timeout).into()),
        visit: Visit { way: Way::Http2, ..visit },
        weight: STRANGERS_WEIGHT,
        spoke: false,
        proven: false,
        leaving: false,
    };

    let wire = Wire::with_intake(socket.stream_mut(), Intake::of_socket(greeting.take_bytes()));
    let end = wire.drive(carrier.run(&wire)).await;
    drop(wire);
    // The tunnels see their streams fail, and flush to their backends before they end.
    carrier.tunnels.detach_all();
    if !carrier.spoke || end == End::Evicted {
        ticket::refuse(shared, carrier.visit.clone(), end.into());
    }
    if end != End::Evicted && end != End::ClientVanished {
        // A late WINDOW_UPDATE would meet a closed socket, whose reset costs the client our tail.
        let seat = carrier.seat.unwrap_or_else(|| shared.admission.seat());
        tokio::select! {
            () = socket.part_with(&[]) => {}
            _ = seat.eviction.fired() => {}
        }
    }
}

impl Carrier<'_> {
    /// The result is what to report if the client never made a request.
    async fn run(&mut self, wire: &Wire<&mut TcpStream>) -> End {
        let mut connection = tokio::select! {
            biased;
            // The preface has been read already.
            connection = bridge::server().handshake::<_, Chunk>(wire.clone()) => match connection {
                Ok(connection) => connection,
                Err(_) => return End::Abandoned,
            },
            end = eviction(self.seat.as_ref()) => return end,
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
                end = eviction(self.seat.as_ref()) => return end,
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
                    let delivery = delivery();
                    if self.proven && !delivery.unsent {
                        // All that its input caused has left, so an idle agent's pings don't add up.
                        self.weight = 0;
                    }
                    let wait = next_peer_check(&delivery, keepalive).unwrap_or_else(|| {
                        wire.fail(io::ErrorKind::TimedOut.into());
                        end = End::ClientVanished;
                        keepalive.interval
                    });
                    peer_check.as_mut().reset(Instant::now() + wait);
                }
                request = poll_fn(|cx| {
                    let request = connection.poll_accept(cx);
                    if request.is_pending() {
                        wire.with_transport(|socket| queue.adapt(socket));
                        wire.set_fast(queue.is_fast());
                        self.session.set_fast(queue.is_fast());
                        let received = wire.take_received();
                        if let Some(seat) = &self.seat {
                            self.weight += STATE_PER_BYTE * received;
                            seat.weigh(self.weight);
                        }
                    }
                    request
                }) => match request {
                    Some(Ok((request, respond))) => self.open_tunnel(request, respond),
                    Some(Err(error)) if error.is_library() => {
                        tracing::debug!(source = %self.visit.source, %error, "HTTP/2 error");
                        self.shared.stats.http2_errors.add(1);
                        return End::BadRequest;
                    }
                    Some(Err(_)) | None => return end,
                },
            }
        }
    }

    fn open_tunnel(&mut self, request: Request<RecvStream>, mut respond: SendResponse<Chunk>) {
        self.spoke = true;
        match self.admit(&request) {
            Ok(ticket) => {
                (self.seat, self.deadline, self.weight, self.proven) = (None, None, 0, true);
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
            self.seat = Some(self.shared.admission.seat());
        }
    }

    fn leave(&mut self) {
        self.leaving = true;
        self.deadline = self.tunnels.is_empty().then(|| Instant::now() + GOODBYE);
    }
}

async fn eviction(seat: Option<&Seat>) -> End {
    match seat {
        Some(seat) => seat.eviction.fired().await,
        None => pending().await,
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

//! Drives one HTTP/2 connection: for the proxy, the hub and the agent alike.
//!
//! Around each poll of `h2` it sends the batched writes, fits the send queue to the link, and
//! charges the memory budget for what the connection holds beside its tunnels.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::pacer::{Pacer, Peer};
use super::read_ahead::ReadAhead;
use super::retained::Retained;
use super::send_queue::SendQueue;
use super::session::Session;
use super::transport::Transport;
use crate::end::End;
use crate::limits::{Kind, Meter, Pressure};
use crate::socket;

/// What `h2` keeps for a stream and for a frame that it has queued for it.
const STREAM_STATE: usize = 640;
/// Room for this many streams counts as the cost of an idle connection.
const UNCOUNTED_STREAMS: usize = 16;

/// Finds the socket under an I/O object, such as a TLS stream.
type SocketOf<T> = fn(&T) -> &TcpStream;

/// The I/O of one HTTP/2 connection.
pub struct Driver<T> {
    transport: Transport<T>,
    socket_of: SocketOf<T>,
    session: Session,
    send_queue: SendQueue,
    meter: Meter,
    /// Whether `meter` charges the holder that was given to [`Session::assign`].
    is_assigned: bool,
    retained: Retained,
    /// The transport's totals at the last poll.
    received: usize,
    sent: usize,
}

impl<'a> Driver<&'a mut TcpStream> {
    /// For the socket of a client, from which `unread` was read already. Its frames are paced.
    pub(crate) fn for_client(
        socket: &'a mut TcpStream,
        unread: Vec<u8>,
        session: &Session,
    ) -> Self {
        let reader = ReadAhead::for_socket(unread).paced(Pacer::new(session, Peer::Client));
        Self::new(Transport::with_reader(socket, reader), |socket| socket, session)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> Driver<T> {
    /// For a connection to a server that is not trusted. Its frames are paced.
    pub fn for_untrusted_server(io: T, socket_of: SocketOf<T>, session: &Session) -> Self {
        let reader = ReadAhead::default().paced(Pacer::new(session, Peer::Server));
        Self::new(Transport::with_reader(io, reader), socket_of, session)
    }

    /// For a connection to a trusted peer.
    pub fn for_trusted_peer(io: T, socket_of: SocketOf<T>, session: &Session) -> Self {
        Self::new(Transport::new(io), socket_of, session)
    }

    /// What to give to `h2`'s handshake.
    pub fn transport(&self) -> Transport<T> {
        self.transport.clone()
    }

    /// Awaits `work`, which polls `h2` on this driver's transport.
    ///
    /// It fails if the connection has to be reset for the memory that it holds.
    pub fn run<F: Future>(
        &mut self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, End>> {
        poll_fn(move |cx| {
            let pressure = self.meter.update_pressure(self.session.holder());
            self.transport.set_paused(pressure == Pressure::Pause);
            self.transport.before_poll(cx);
            if let Poll::Ready(output) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            self.adapt_to_link();
            if let Poll::Ready(end) = self.poll_meter(cx) {
                return Poll::Ready(Err(end));
            }
            self.transport.send_batch(cx);
            Poll::Pending
        })
    }

    /// Makes the socket's close a reset if data still waits in it.
    pub fn reset_if_unsent(&self) {
        self.with_socket(socket::reset_if_unsent);
    }

    fn new(transport: Transport<T>, socket_of: SocketOf<T>, session: &Session) -> Self {
        Self {
            send_queue: transport.with_io(|io| SendQueue::start(socket_of(io))),
            transport,
            socket_of,
            session: session.clone(),
            meter: Meter::new(Kind::Connection),
            is_assigned: false,
            retained: Retained::new(),
            received: 0,
            sent: 0,
        }
    }

    fn adapt_to_link(&mut self) {
        self.transport.with_io(|io| self.send_queue.adapt((self.socket_of)(io)));
        self.transport.set_fast(self.send_queue.is_fast());
        self.session.set_fast(self.send_queue.is_fast());
    }

    /// Ready when the connection has to be reset.
    fn poll_meter(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        if self.session.is_assigned() && !self.is_assigned {
            self.is_assigned = true;
            self.meter = Meter::new(Kind::Connection);
            // The former holder may have been paused, and only the next poll lifts that.
            cx.waker().wake_by_ref();
        }
        let state = self.transport.state();
        let newly_received = state.received - self.received;
        let newly_sent = state.sent - self.sent;
        self.received = state.received;
        self.sent = state.sent;
        self.meter.note_moved(newly_received + newly_sent);

        let spare_streams = self.retained.update(self.session.streams(), state.is_write_blocked);
        self.session.set_kept_streams(self.retained.kept());

        let mut load = state.load;
        // The tunnels count what was just received, but run only after all other connections have.
        load.bytes += newly_received;
        load.bytes += self.session.queued_for_sending();
        load.bytes += spare_streams.saturating_sub(UNCOUNTED_STREAMS) * STREAM_STATE;
        let ask_kernel =
            || self.transport.with_io(|io| socket::memory::queued((self.socket_of)(io)));
        self.meter.poll(cx, self.session.holder(), load, ask_kernel)
    }

    fn with_socket(&self, action: impl FnOnce(&TcpStream)) {
        self.transport.with_io(|io| action((self.socket_of)(io)));
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::limits::{Capacity, Limits, Load, source};
    use crate::testing::{ManualClock, socket_pair};

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_was_paused_without_a_route_reads_on_once_it_has_a_light_one() {
        let clock = ManualClock::start();
        let limits = Limits::new(&Capacity { memory: 1 << 20, ..Capacity::default() });
        let unrouted = limits.unrouted(source(1));
        let mut flood = Meter::new(Kind::Stream);
        let load = Load { bytes: 2 << 20, blocked: false };
        poll_fn(|cx| flood.poll(cx, &unrouted, load, || 0)).await;

        let (mut client, socket) = socket_pair().await;
        let session = Session::of(unrouted);
        let mut driver = Driver::for_trusted_peer(socket, |socket| socket, &session);
        let mut transport = driver.transport();
        client.write_all(b"ab").await.unwrap();
        let read_both = async {
            // A read that fills its buffer is taken for bulk, which a paused connection stops.
            transport.read_u8().await.unwrap();
            assert!(clock.is_pending(transport.read_u8()).await);
            session.assign(&limits.holder(&Arc::default(), source(1)));
            transport.read_u8().await.unwrap()
        };
        assert_eq!(clock.expect(driver.run(pin!(read_both))).await, Ok(b'b'));
    }
}

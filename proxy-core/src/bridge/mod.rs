//! Joins a socket to one stream of an HTTP/2 connection.
//!
//! END_STREAM is FIN, and a reset on either side is a reset on the other. Frames have to be taken
//! apart and put together, so this path copies; it can't be spliced.
//!
//! The tunneling port is built on this, and so are both ends of the reverse tunnel:
//!
//! 1. Wrap the transport in a [`Wire`], and give a clone to [`server`] or [`client`]'s handshake.
//! 2. Await the handshake, and then the `h2` connection, through [`Wire::drive`].
//! 3. Make one [`Session`] for the connection, and call [`Session::relay`] for each stream.

mod batch;
mod inbox;
mod intake;
mod link;
mod outbox;
mod queue;
mod wire;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use h2::{RecvStream, SendStream};
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

pub(crate) use inbox::Inbox;
pub(crate) use intake::Intake;
pub(crate) use link::Bridge;
pub use outbox::Chunk;
pub(crate) use queue::KernelQueue;
pub use wire::Wire;

use crate::end::Side;
use crate::live::Cut;
use crate::relay::{self, Timeouts};
use crate::sniff::connect::MAX_HEAD;
use crate::socket::{self, Socket};
use crate::{End, Keepalive, Settings, Way};

/// What one stream may send before its socket has taken any of it.
const STREAM_WINDOW: u32 = 128 << 10;
/// The same for all streams together: the bound on a connection's incoming data.
const CONNECTION_WINDOW: u32 = 32 << 20;
/// The bound on a connection's outgoing data, whatever windows its peer grants.
const SEND_QUEUE: usize = 512 << 10;

/// A node's agent opens a further connection when it needs more.
const MAX_STREAMS: u32 = 10_000;

// `h2`'s flood guards close the whole connection, so each is set where honest load can't reach it.
/// Bookkeeping for frames under 256 bytes that no stream has collected yet: 65,000 of them.
const SMALL_FRAME_BUDGET: usize = 16 << 20;
/// Every stream may be cancelled at once, before we have seen it. As many malformed streams are
/// borne in a connection's life: each queues a reset, which a peer that doesn't read piles up.
const RESETS: usize = 2 * MAX_STREAMS as usize;

/// Applies what `h2`'s two builders have in common.
macro_rules! tuned {
    ($builder:expr) => {{
        let mut builder = $builder;
        builder
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buffer_size(SEND_QUEUE)
            .max_header_list_size(MAX_HEAD as u32)
            .max_concurrent_streams(MAX_STREAMS)
            .data_frame_budget(SMALL_FRAME_BUDGET)
            .max_pending_accept_reset_streams(RESETS)
            .max_concurrent_reset_streams(RESETS)
            .max_local_error_reset_streams(Some(RESETS));
        builder
    }};
}

/// The settings for the end that receives CONNECT requests.
pub fn server() -> h2::server::Builder {
    tuned!(h2::server::Builder::new())
}

/// The settings for the end that sends CONNECT requests.
pub fn client() -> h2::client::Builder {
    tuned!(h2::client::Builder::new())
}

/// Readies the socket under an HTTP/2 connection: no delay, keepalive, and a short send queue.
pub fn tune(socket: &TcpStream) -> io::Result<()> {
    socket::tune(SockRef::from(socket), &Keepalive::default())?;
    KernelQueue::start(socket).map(drop)
}

/// The end that a stream's error stands for.
fn lost(error: h2::Error) -> End {
    error.get_io().map_or(End::ClientReset, |error| Side::Client.failed(error))
}

/// The memory that the streams of one connection share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Session {
    /// Bytes that were received, and wait for their sockets.
    backlog: Arc<AtomicUsize>,
    /// A permit for each byte that may still be queued for sending.
    send_queue: Arc<Semaphore>,
    /// Whether the link has proved fast.
    fast: Arc<AtomicBool>,
}

impl Default for Session {
    fn default() -> Self {
        let send_queue = Arc::new(Semaphore::new(SEND_QUEUE));
        Self { backlog: Arc::default(), send_queue, fast: Arc::default() }
    }
}

impl Session {
    pub(crate) fn set_fast(&self, fast: bool) {
        self.fast.store(fast, Relaxed);
    }

    /// Carries bytes between `socket` and an established stream until both ways have ended.
    ///
    /// There is no idle timeout. In the result, the stream is the client and the socket the backend.
    pub async fn relay(&self, socket: TcpStream, send: SendStream<Chunk>, recv: RecvStream) -> End {
        let timeouts = Timeouts::new(
            &Settings { tunnel_idle_timeout: None, ..Settings::default() },
            Way::Http2,
        );
        // If this fails the socket is dead, which the relay finds out.
        _ = socket.set_nodelay(true);

        let mut socket = Socket::new(socket);
        let mut bridge = Bridge::new(Inbox::new(recv, self), send, &socket, self);
        let end = relay::run(&mut bridge, &timeouts, &Cut::default(), |_, _| ()).await;
        bridge.close(end);
        if end.is_clean() {
            socket.finish();
        }
        end
    }
}

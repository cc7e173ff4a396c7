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
mod meter;
mod outbox;
mod pacer;
mod queue;
mod retained;
mod session;
mod wire;

use std::io;

use socket2::SockRef;
use tokio::net::TcpStream;

pub(crate) use inbox::Inbox;
pub(crate) use link::Bridge;
#[doc(hidden)]
pub use meter::ConnectionMeter;
pub use outbox::Chunk;
pub(crate) use queue::KernelQueue;
pub use session::Session;
pub use wire::Wire;

use crate::end::Side;
use crate::sniff::connect::MAX_HEAD;
use crate::socket;
use crate::{End, Keepalive, tcp_info};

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
            .reset_stream_duration(retained::RESET_MEMORY)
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
    let mut builder = tuned!(h2::client::Builder::new());
    // Nothing would collect a pushed stream, so each would stay in memory.
    builder.enable_push(false);
    builder
}

/// Readies the socket under an HTTP/2 connection: no delay, keepalive, and a short send queue.
pub fn tune(socket: &TcpStream) -> io::Result<()> {
    socket::tune(SockRef::from(socket), &Keepalive::default())?;
    KernelQueue::start(socket).map(drop)
}

/// Makes the socket's close a reset if data still waits in it, which the kernel would else keep.
#[doc(hidden)]
pub fn reset_if_unsent(socket: &TcpStream) {
    if tcp_info::delivery(socket).unsent {
        _ = socket.set_zero_linger();
    }
}

/// The end that a stream's error stands for.
fn lost(error: h2::Error) -> End {
    error.get_io().map_or(End::ClientReset, |error| Side::Client.failed(error))
}

//! Sizes the kernel's send queue under an HTTP/2 connection to the speed of its link.
//!
//! A ping's answer waits behind all that is queued, and a node's agent hangs up after 5 s, so a
//! slow link needs a short queue. On a fast link a short queue costs a wake-up for each refill,
//! which was measured at a third more CPU.

use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::socket::tcp_info;

/// The queue holds about what the link delivers in this time, within the two bounds below.
const SPAN: Duration = Duration::from_millis(50);
pub(super) const SHORTEST: u32 = 128 << 10;
const LONGEST: u32 = 2 << 20;

pub(super) struct SendQueue {
    size: u32,
    measured_at: Instant,
    /// The bytes that the peer had acknowledged by then.
    delivered: u64,
}

impl SendQueue {
    /// Starts with the shortest queue.
    pub(super) fn start(socket: &TcpStream) -> Self {
        let mut queue = Self { size: 0, measured_at: Instant::now(), delivered: 0 };
        queue.resize(socket, SHORTEST);
        queue
    }

    pub(super) fn is_fast(&self) -> bool {
        self.size > SHORTEST
    }

    /// Call it whenever the connection has been active.
    pub(super) fn adapt(&mut self, socket: &TcpStream) {
        let elapsed = self.measured_at.elapsed();
        if elapsed < SPAN {
            return;
        }
        let delivered = tcp_info::delivery(socket).progress;
        let newly_delivered = delivered.saturating_sub(self.delivered);
        self.measured_at += elapsed;
        self.delivered = delivered;

        let per_span = newly_delivered as f64 * SPAN.div_duration_f64(elapsed);
        self.resize(socket, (per_span as u32).clamp(SHORTEST, LONGEST).next_power_of_two());
    }

    fn resize(&mut self, socket: &TcpStream, size: u32) {
        if size == self.size {
            return;
        }
        // Only a dead socket refuses this, which the next read or write finds out.
        _ = SockRef::from(socket).set_tcp_notsent_lowat(size);
        self.size = size;
    }
}

//! Sizes the kernel's send queue under an HTTP/2 connection to the speed of its link.
//!
//! A ping's answer waits behind all that is queued, and a node's agent hangs up after 5 s, so a
//! slow link needs a short queue. On a fast one a short queue costs a wake-up for each refill:
//! measured, a third more CPU.

use std::io;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::net::TcpStream;

use crate::tcp_info;

/// The queue holds about what the link has delivered in this time, within the bounds.
const SPAN: Duration = Duration::from_millis(50);
const SHORTEST: u32 = 128 << 10;
const LONGEST: u32 = 2 << 20;

pub(crate) struct KernelQueue {
    size: u32,
    measured: Instant,
    delivered: u64,
}

impl KernelQueue {
    /// Starts with the shortest.
    pub(crate) fn start(socket: &TcpStream) -> io::Result<Self> {
        SockRef::from(socket).set_tcp_notsent_lowat(SHORTEST)?;
        Ok(Self { size: SHORTEST, measured: Instant::now(), delivered: 0 })
    }

    pub(crate) fn is_fast(&self) -> bool {
        self.size > SHORTEST
    }

    /// Call it whenever the connection has been active.
    pub(crate) fn adapt(&mut self, socket: &TcpStream) {
        let elapsed = self.measured.elapsed();
        if elapsed < SPAN {
            return;
        }
        let delivered = tcp_info::delivery(socket).progress;
        let in_a_span =
            delivered.saturating_sub(self.delivered) as f64 * SPAN.div_duration_f64(elapsed);
        let size = (in_a_span as u32).clamp(SHORTEST, LONGEST).next_power_of_two();
        if size != self.size && SockRef::from(socket).set_tcp_notsent_lowat(size).is_ok() {
            self.size = size;
        }
        (self.measured, self.delivered) = (self.measured + elapsed, delivered);
    }
}

//! Watches a client's socket at times when no relay does: before the relay, and after it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::net::TcpStream;

use super::Leg;
use crate::end::{End, Side};
use crate::limits::{Holder, Kind, Load, Meter};
use crate::{socket_memory, tcp_info};

/// Nearly all waits are over by then, and so cost nothing but this timer.
const WATCH_AFTER: Duration = Duration::from_millis(20);

impl Holder {
    /// Returns if `client` resets while nothing reads from it, or has to be reset for the memory
    /// that it fills meanwhile. `buffered` bytes were read from it already.
    pub async fn watch_waiting(&self, client: &TcpStream, buffered: usize) -> End {
        // A listener's backlog can be thousands of sockets that are full already.
        if socket_memory::queued(client) < socket_memory::FILLING {
            tokio::time::sleep(WATCH_AFTER).await;
        }
        // Boxed, so that a task has no room for it after the wait.
        let mut state = Box::new((Leg::new(client, Side::Client), Meter::new(Kind::Stream)));
        poll_fn(|cx| {
            let (leg, meter) = &mut *state;
            if leg.poll_failure(cx).is_ready() {
                return Poll::Ready(End::Abandoned);
            }
            let load = Load { bytes: buffered, blocked: true };
            meter.poll(cx, self, load, || socket_memory::queued(client))
        })
        .await
    }

    /// Returns when nothing waits in `client`'s send queue, after `patience`, or when the memory
    /// budget needs the room.
    pub(crate) async fn wait_until_sent(&self, client: &TcpStream, patience: Duration) {
        let mut meter = Meter::new(Kind::Stream);
        let sent = poll_fn(|cx| {
            if !tcp_info::delivery(client).unsent {
                return Poll::Ready(());
            }
            // No event says that a queue is empty, but the meter's timer brings the task back here.
            let load = Load { bytes: 0, blocked: true };
            meter.poll(cx, self, load, || socket_memory::queued(client)).map(drop)
        });
        _ = tokio::time::timeout(patience, sent).await;
    }
}

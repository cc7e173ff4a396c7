//! Delivers what can still be delivered before a connection is reset.
//!
//! A reset discards all that is queued. So a reply that a backend sent just before it failed would
//! never reach the client.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::link::{Link, MeteredLink, Moved};
use crate::end::{End, Side};
use crate::limits::Load;
use crate::socket::tcp_info::Delivery;

/// Where the proxy itself ends a connection, the flush takes at most this long.
pub(crate) const CANCELLED_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// Where one side has failed, the flush goes on until the other has taken nothing for this long.
const STALLED_FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// No event says that a send queue is empty, so a flush has to look: soon at first, then less often.
const FIRST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);

struct Flush {
    /// The side that has failed, if one has.
    broken: Option<Side>,
    /// The side whose last bytes have yet to be read.
    unread: Option<Side>,
}

/// Flushes a link that came to the unclean `end`, after the `finished` sides had sent their FIN.
pub(super) async fn flush(
    link: &mut MeteredLink<'_, impl Link, impl Fn(Side, Moved)>,
    end: End,
    finished: [bool; 2],
) {
    let broken = end.broken_side();
    // What a side sent before its reset can still be read.
    let unread = broken.filter(|&side| end == side.reset() && !finished[side as usize]);
    for side in Side::BOTH {
        if Some(side) != unread {
            link.link.abandon(side);
        }
    }

    let mut flush = Flush { broken, unread };
    let mut deadline = Instant::now() + CANCELLED_FLUSH_TIMEOUT;
    let mut last_progress = None;
    let mut interval = FIRST_INTERVAL;
    loop {
        link.apply_pressure();
        let done = timeout(interval, poll_fn(|cx| flush.poll(cx, link))).await;
        if done.is_ok() {
            return;
        }
        let progress = flush.undelivered(link.link).map(|delivery| delivery.progress);
        if broken.is_some() && progress.is_some() && progress != last_progress {
            last_progress = progress;
            deadline = Instant::now() + STALLED_FLUSH_TIMEOUT;
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return;
        }
        interval = (2 * interval).min(LONGEST_INTERVAL).min(left.max(FIRST_INTERVAL));
    }
}

impl Flush {
    /// Ready when all is delivered, or when the memory budget needs the room.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        link: &mut MeteredLink<'_, impl Link, impl Fn(Side, Moved)>,
    ) -> Poll<()> {
        if let Some(side) = self.unread {
            let (rest, _) = link.poll_forward(cx, side);
            if rest.is_ready() {
                self.unread = None;
            }
        }
        if self.unread.is_none() && self.undelivered(link.link).is_none() {
            return Poll::Ready(());
        }
        let load = Load { blocked: true, ..link.link.load() };
        link.poll_meter(cx, load).map(drop)
    }

    /// The state of a side that has not failed and has yet to take something.
    fn undelivered(&self, link: &impl Link) -> Option<Delivery> {
        let readers = Side::BOTH.into_iter().filter(|&side| Some(side) != self.broken);
        readers.map(|side| link.delivery(side)).find(|delivery| delivery.pending)
    }
}

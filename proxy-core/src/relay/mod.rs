//! Carries a connection's bytes both ways until it ends, and ends it the way that it was ended.
//!
//! A FIN travels as a FIN after all data, each way on its own. Anything else travels as a reset,
//! after a time-limited flush of what came before it.

mod leg;
mod pipe;
mod sockets;
mod timer;
mod waiting;

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::coop;
use tokio::time::{Instant, sleep};

pub(crate) use leg::Leg;
pub(crate) use pipe::Pipes;
pub(crate) use sockets::Sockets;
use timer::Timer;
pub(crate) use timer::{Timeouts, next_peer_check};

use crate::cancellation::Cancellation;
use crate::end::{End, Side};
use crate::limits::{Holder, Kind, Load, Meter, Pressure};
use crate::socket_memory;
use crate::tcp_info::Delivery;

/// A reset discards what is still queued, so it waits while the reader keeps taking data, and this
/// long after the reader has stopped.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// The same wait, in all, where the proxy itself ends a connection.
pub(crate) const CUT_PATIENCE: Duration = Duration::from_millis(500);
/// No event says that a send queue is empty, so a flush has to look: soon at first, then less often.
const FIRST_FLUSH_POLL: Duration = Duration::from_millis(10);
const LONGEST_FLUSH_POLL: Duration = Duration::from_millis(250);

/// Moving this much costs one unit of tokio's budget of 128, so a bulk transfer gives way to other
/// connections after each MiB.
const BYTES_PER_BUDGET_UNIT: usize = 8 << 10;

/// A client, a backend, and whatever is on its way between them.
pub(crate) trait Link {
    /// Passes on what `from` sends. `Ok` once that has ended cleanly, and its end is passed on too.
    fn poll_forward(
        &mut self,
        cx: &mut Context<'_>,
        from: Side,
        moved: &mut Moved,
    ) -> Poll<Result<(), End>>;

    /// Notices a failure of `side` at times when nothing reads from it.
    fn poll_failure(&mut self, cx: &mut Context<'_>, side: Side) -> Poll<End>;

    /// Gives back what is held or reserved for `from`, of which nothing more will be passed on.
    fn abandon(&mut self, from: Side);

    /// How it stands with what was passed on to `side`.
    fn delivery(&self, side: Side) -> Delivery;

    /// Whether a close now could leave data behind that the kernel gives up on.
    fn has_unsent(&self) -> bool;

    fn backend(&self) -> &TcpStream;

    /// The client's socket, unless the client is a stream of an HTTP/2 connection.
    fn client(&self) -> Option<&TcpStream>;

    /// What it holds outside the queues of its sockets.
    fn load(&mut self) -> Load;

    fn sockets(&self) -> impl Iterator<Item = &TcpStream> {
        self.client().into_iter().chain([self.backend()])
    }
}

/// Bytes that were passed on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moved {
    pub(crate) copied: usize,
    pub(crate) spliced: usize,
}

/// Runs `link` to its end. After any but a clean one, the caller must reset both sides.
pub(crate) async fn run(
    link: &mut impl Link,
    timeouts: &Timeouts,
    cut: &Cancellation,
    holder: &Holder,
    count: impl Fn(Side, Moved),
) -> End {
    let mut finished = [false; 2];
    let mut meter = Meter::new(Kind::Stream);
    let end = {
        let alarm = pin!(sleep(Duration::ZERO));
        let mut timer = Timer::start(timeouts, alarm);
        let mut first_to_finish = None;
        let mut order = Side::BOTH;
        poll_fn(|cx| {
            // Whoever goes first may use up the task's budget, so they take turns.
            order.reverse();
            let paused = apply_pressure(link, &mut meter, holder) == Pressure::Pause;
            for side in order {
                // What a stream has received is in memory already, and is counted once collected.
                let is_socket = side == Side::Backend || link.client().is_some();
                let waits = paused && is_socket;
                if !finished[side as usize] && !waits {
                    let mut moved = Moved::default();
                    let poll = link.poll_forward(cx, side, &mut moved);
                    if moved.total() > 0 {
                        count(side, moved);
                        timer.note_traffic();
                        meter.note_moved(moved.total());
                    }
                    if poll?.is_ready() {
                        finished[side as usize] = true;
                        first_to_finish.get_or_insert(side);
                        timer.note_finish();
                    }
                }
            }
            if let Some(side) = first_to_finish
                && finished == [true; 2]
                && !link.has_unsent()
            {
                return Poll::Ready(Ok(side.closed()));
            }
            for side in order {
                _ = link.poll_failure(cx, side).map(Err::<(), _>)?;
            }
            _ = cut.poll(cx).map(Err::<(), _>)?;
            let load = link.load();
            _ = meter.poll(cx, holder, load, || queued(link, holder)).map(Err::<(), _>)?;
            timer.poll(cx, link).map(Err)
        })
        .await
    };
    match end {
        Ok(clean) => clean,
        // Its reader takes nothing, and its memory is needed now.
        Err(End::Stalled) => End::Stalled,
        Err(end) => {
            Box::pin(flush(link, end, finished, (&mut meter, holder), count)).await;
            end
        }
    }
}

/// Slows the link's sockets while the memory budget asks for that.
fn apply_pressure(link: &impl Link, meter: &mut Meter, holder: &Holder) -> Pressure {
    let was_slowed = meter.pressure() > Pressure::None;
    let pressure = meter.update_pressure(holder);
    let slowed = pressure > Pressure::None;
    if slowed != was_slowed {
        link.sockets().for_each(|socket| socket_memory::set_slowed(socket, slowed));
    }
    pressure
}

/// Delivers what can still be delivered of a connection that came to the unclean `end`.
async fn flush(
    link: &mut impl Link,
    end: End,
    finished: [bool; 2],
    (meter, holder): (&mut Meter, &Holder),
    count: impl Fn(Side, Moved),
) {
    let broken = end.broken_side();
    // What a side sent before its reset can still be read.
    let mut unread = broken.filter(|&side| end == side.reset() && !finished[side as usize]);
    for side in Side::BOTH.into_iter().filter(|&side| Some(side) != unread) {
        link.abandon(side);
    }
    let mut deadline = Instant::now() + CUT_PATIENCE;
    let mut last_progress = None;
    let mut pause = FIRST_FLUSH_POLL;
    loop {
        apply_pressure(link, meter, holder);
        let forward = poll_fn(|cx| {
            if let Some(side) = unread {
                let mut moved = Moved::default();
                let rest = link.poll_forward(cx, side, &mut moved);
                count(side, moved);
                meter.note_moved(moved.total());
                if rest.is_ready() {
                    unread = None;
                }
            }
            let is_reading = unread.is_some();
            if !is_reading && undelivered(link, broken).is_none() {
                return Poll::Ready(());
            }
            // The rest goes undelivered if the memory budget needs its room.
            let load = Load { blocked: true, ..link.load() };
            meter.poll(cx, holder, load, || queued(link, holder)).map(drop)
        });
        if tokio::time::timeout(pause, forward).await.is_ok() {
            return;
        }

        if let Some(Delivery { progress, .. }) = undelivered(link, broken)
            && broken.is_some()
            && last_progress.replace(progress) != Some(progress)
        {
            deadline = Instant::now() + FLUSH_PATIENCE;
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return };
        pause = (2 * pause).min(LONGEST_FLUSH_POLL).min(left.max(FIRST_FLUSH_POLL));
    }
}

/// How it stands with a side that is not `broken` and has yet to take something.
fn undelivered(link: &impl Link, broken: Option<Side>) -> Option<Delivery> {
    let readers = Side::BOTH.into_iter().filter(|&side| Some(side) != broken);
    readers.map(|side| link.delivery(side)).find(|delivery| delivery.pending)
}

fn queued(link: &impl Link, holder: &Holder) -> usize {
    let largest = holder.largest_receive_buffer();
    link.sockets().map(|socket| socket_memory::queued_within(socket, largest)).sum()
}

/// Charges the task for `bytes`. Once its budget is spent, its next wait for a socket yields.
pub(crate) fn charge(cx: &mut Context<'_>, bytes: usize) {
    for _ in 0..bytes / BYTES_PER_BUDGET_UNIT {
        let Poll::Ready(unit) = coop::poll_proceed(cx) else { return };
        unit.made_progress();
    }
}

impl Moved {
    pub(crate) fn total(self) -> usize {
        self.copied + self.spliced
    }
}

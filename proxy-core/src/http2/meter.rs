//! Charges an HTTP/2 connection for what it holds beside its tunnels.

use std::task::{Context, Poll};

use super::retained::Retained;
use super::session::Session;
use super::transport::TransportState;
use crate::end::End;
use crate::limits::{Kind, Meter, Pressure};

/// What `h2` keeps for a stream and for a frame that it has queued for it.
const STREAM_STATE: usize = 640;
/// Room for this many streams counts as the cost of an idle connection.
const UNCOUNTED_STREAMS: usize = 16;

/// The charge of one connection on the memory budget.
pub(super) struct ConnectionMeter {
    meter: Meter,
    /// Whether `meter` charges the holder that was given to [`Session::assign`].
    is_assigned: bool,
    retained: Retained,
    /// The transport's totals at the last poll.
    received: usize,
    sent: usize,
}

impl ConnectionMeter {
    pub(super) fn new() -> Self {
        Self {
            meter: Meter::new(Kind::Connection),
            is_assigned: false,
            retained: Retained::new(),
            received: 0,
            sent: 0,
        }
    }

    /// Call it before each poll of `h2`.
    pub(super) fn should_pause(&mut self, session: &Session) -> bool {
        self.meter.update_pressure(session.holder()) == Pressure::Pause
    }

    /// Call it after each poll of `h2`. Ready when the connection has to be reset.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        session: &Session,
        transport: TransportState,
        ask_kernel: impl FnOnce() -> usize,
    ) -> Poll<End> {
        if session.is_assigned() && !self.is_assigned {
            self.is_assigned = true;
            self.meter = Meter::new(Kind::Connection);
            // The former holder may have been paused, and only the next poll lifts that.
            cx.waker().wake_by_ref();
        }
        let newly_received = transport.received - self.received;
        let newly_sent = transport.sent - self.sent;
        self.received = transport.received;
        self.sent = transport.sent;
        self.meter.note_moved(newly_received + newly_sent);

        let spare_streams = self.retained.update(session.streams(), transport.is_write_blocked);
        session.set_kept_streams(self.retained.kept());

        let mut load = transport.load;
        // The tunnels count what was just received, but run only after all other connections have.
        load.bytes += newly_received;
        load.bytes += session.queued_for_sending();
        load.bytes += spare_streams.saturating_sub(UNCOUNTED_STREAMS) * STREAM_STATE;
        self.meter.poll(cx, session.holder(), load, ask_kernel)
    }
}

//! Charges an HTTP/2 connection for what it holds beside its tunnels.

use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::retained::Retained;
use super::{Session, Wire};
use crate::limits::{Holder, Kind, Meter, Pressure};
use crate::{End, socket_memory};

/// What `h2` keeps for a stream and for a frame that it has queued for it.
const STREAM_STATE: usize = 640;
/// Room for this many streams counts as the cost of an idle connection.
const UNCOUNTED_STREAMS: usize = 16;

/// The charge of one connection on the memory budget.
#[derive(Debug)]
pub struct ConnectionMeter {
    session: Session,
    meter: Meter,
    retained: Retained,
    /// The wire's traffic at the last poll.
    received: usize,
    sent: usize,
}

impl ConnectionMeter {
    /// A meter that charges the session's holder.
    pub fn new(session: &Session) -> Self {
        let meter = Meter::new(Kind::Connection);
        Self { session: session.clone(), meter, retained: Retained::new(), received: 0, sent: 0 }
    }

    /// Charges `holder` from now on, unless an earlier call has named one.
    pub(crate) fn assign(&mut self, holder: &Holder) {
        if self.session.assign(holder) {
            self.meter = Meter::new(Kind::Connection);
        }
    }

    /// Call it before each poll of `h2`.
    pub fn apply_pressure(&mut self, wire: &Wire<impl AsyncRead + AsyncWrite + Unpin>) {
        wire.set_paused(self.meter.update_pressure(self.session.holder()) == Pressure::Pause);
    }

    /// Call it after each poll of `h2`. Ready when the connection has to be reset.
    pub fn poll<T: AsyncRead + AsyncWrite + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        wire: &Wire<T>,
        socket: impl FnOnce(&T) -> &TcpStream,
    ) -> Poll<End> {
        let (received, sent) = wire.traffic();
        let newly_received = received - std::mem::replace(&mut self.received, received);
        let newly_sent = sent - std::mem::replace(&mut self.sent, sent);
        self.meter.note_moved(newly_received + newly_sent);

        let spare = self.retained.spare(self.session.streams(), wire.is_write_blocked());
        self.session.set_kept_streams(self.retained.kept);
        let spare = spare.saturating_sub(UNCOUNTED_STREAMS);
        let mut load = wire.load();
        // The tunnels count what was just received, but run only after all other connections have.
        load.bytes += newly_received + self.session.queued_for_sending() + spare * STREAM_STATE;
        let ask_kernel =
            || wire.with_transport(|transport| socket_memory::queued(socket(transport)));
        self.meter.poll(cx, self.session.holder(), load, ask_kernel)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::limits::{Capacity, Limits, Load, source};

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_was_paused_without_a_route_reads_on_once_it_has_a_light_one() {
        let limits = Limits::new(&Capacity { memory: 1 << 20, ..Capacity::default() });
        let (unrouted, mut flood) = (limits.unrouted(source(1)), Meter::new(Kind::Stream));
        let load = Load { bytes: 2 << 20, blocked: false };
        poll_fn(|cx| flood.poll(cx, &unrouted, load, || 0)).await;

        let (session, (mut client, transport)) = (Session::of(unrouted), tokio::io::duplex(64));
        let (mut meter, mut wire) = (ConnectionMeter::new(&session), Wire::new(transport));
        client.write_all(b"abc").await.unwrap();
        wire.read_u8().await.unwrap();
        meter.apply_pressure(&wire);
        let read = async |wire: &mut Wire<_>| {
            tokio::time::timeout(std::time::Duration::from_secs(1), wire.read_u8()).await.is_ok()
        };
        assert!(!read(&mut wire).await);

        meter.assign(&limits.holder(&Arc::default(), source(1)));
        meter.apply_pressure(&wire);
        assert!(read(&mut wire).await);
    }
}

//! Paces the frames of an HTTP/2 connection that carry little or no data.
//!
//! A request of 11 bytes costs as much CPU as 10 KiB of data, so counting bytes bounds nothing.
//! Each such frame costs credit instead. Tunnels earn it back by moving data. A connection that
//! has run out is not read until it has had a turn. The process gives out one turn a millisecond.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::session::Session;

/// Credit is in units of about a quarter of a microsecond.
const FIRST_CREDIT: isize = 256;
const CREDIT_PER_TURN: isize = 512;
/// The most that a connection can spend before it gives way to others.
const MAX_CREDIT: isize = 1024;
/// This is enough for a quiet connection's pings, so those never wait for a turn.
const CREDIT_PER_SECOND: f32 = 100.0;

/// What a header block costs, beside one unit for each 8 of its bytes.
const HEADERS_COST: isize = 16;
/// A tunnel that is established earns this: the cost of a request as a real agent sends it.
pub(super) const TUNNEL_CREDIT: usize = 48;
/// A DATA frame of this size is free, because it is bounded by bytes like any other bulk.
const FREE_DATA: usize = 256;

/// From RFC 9113: what a client sends first, a frame's header, and the types that matter here.
const CLIENT_PREFACE: usize = 24;
const HEADER_SIZE: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;

pub(super) struct Pacer {
    session: Session,
    peer: Peer,
    credit: isize,
    credited_at: Instant,
    state: State,
    /// The part of the next frame's header that has passed.
    header: [u8; HEADER_SIZE],
    header_length: usize,
    /// The bytes until the next frame's header.
    skip: usize,
    /// The size of the latest header block so far, and of the largest.
    block: usize,
    largest_block: usize,
}

/// The other end of the connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    Client,
    Server,
}

enum State {
    Reading,
    /// It is out of credit, and its tunnels get to run before it looks again.
    Yielded,
    /// It waits for a turn.
    Waiting(Pin<Box<dyn Future<Output = ()> + Send>>),
}

impl Pacer {
    pub(super) fn new(session: &Session, peer: Peer) -> Self {
        Self {
            session: session.clone(),
            peer,
            credit: FIRST_CREDIT,
            credited_at: Instant::now(),
            state: State::Reading,
            header: [0; HEADER_SIZE],
            header_length: 0,
            skip: if peer == Peer::Client { CLIENT_PREFACE } else { 0 },
            block: 0,
            largest_block: 0,
        }
    }

    /// Call it each time that the connection's task is polled, before `h2` is.
    pub(super) fn resume(&mut self, cx: &mut Context<'_>) {
        if self.is_reading() {
            return;
        }
        self.collect_credit();
        while self.credit <= 0 {
            let State::Waiting(turn) = &mut self.state else {
                self.state = State::Waiting(Box::pin(self.session.holder().clone().turn()));
                continue;
            };
            if turn.as_mut().poll(cx).is_pending() {
                return;
            }
            self.credit += CREDIT_PER_TURN;
            self.state = State::Yielded;
        }
        self.state = State::Reading;
    }

    pub(super) fn is_reading(&self) -> bool {
        matches!(self.state, State::Reading)
    }

    /// Ready if [`Self::admit`] would let at least one byte pass. Else the task will be woken.
    pub(super) fn poll_credit(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.credit > 0 || self.skip > 0 {
            return Poll::Ready(());
        }
        if self.is_reading() {
            self.state = State::Yielded;
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// How many of `bytes`, the next of the input, may pass now.
    pub(super) fn admit(&mut self, bytes: &[u8]) -> usize {
        let mut passed = 0;
        loop {
            let skipped = self.skip.min(bytes.len() - passed);
            self.skip -= skipped;
            passed += skipped;
            if passed == bytes.len() || self.credit <= 0 {
                return passed;
            }
            let count = (HEADER_SIZE - self.header_length).min(bytes.len() - passed);
            self.header[self.header_length..][..count].copy_from_slice(&bytes[passed..][..count]);
            self.header_length += count;
            passed += count;
            if self.header_length == HEADER_SIZE {
                let [high, middle, low, kind, ..] = self.header;
                self.header_length = 0;
                self.skip = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.note_frame(kind, self.skip);
            }
        }
    }

    /// The bytes of the largest header block, for which `h2` keeps its buffers.
    pub(super) fn largest_block(&self) -> usize {
        self.largest_block
    }

    /// Adds what time and the tunnels have earned since the last call.
    fn collect_credit(&mut self) {
        let now = Instant::now();
        let by_time = ((now - self.credited_at).as_secs_f32() * CREDIT_PER_SECOND) as usize;
        if by_time > 0 {
            self.credited_at = now;
        }
        let earned = by_time.saturating_add(self.session.take_credit());
        self.credit = self.credit.saturating_add_unsigned(earned).min(MAX_CREDIT);
    }

    fn note_frame(&mut self, kind: u8, length: usize) {
        self.credit -= self.cost(kind, length);
        self.block = match kind {
            HEADERS | PUSH_PROMISE => length,
            CONTINUATION => self.block + length,
            _ => return,
        };
        self.largest_block = self.largest_block.max(self.block);
        if kind == HEADERS && self.peer == Peer::Client {
            self.session.stream_begun();
        }
    }

    fn cost(&self, kind: u8, length: usize) -> isize {
        match kind {
            DATA if length >= FREE_DATA => 0,
            HEADERS | PUSH_PROMISE | CONTINUATION => HEADERS_COST + length as isize / 8,
            // For each of these, `h2` visits all streams that it keeps, also those that were reset.
            SETTINGS | GOAWAY => 1 + (length / 8 + self.session.kept_streams() / 2) as isize,
            _ => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use super::*;
    use crate::limits::{Capacity, Limits, source};

    fn frames(kind: u8, length: usize, count: usize) -> Vec<u8> {
        let header = [&(length as u32).to_be_bytes()[1..], &[kind, 0, 0, 0, 0, 1]].concat();
        [header, vec![0xff; length]].concat().repeat(count)
    }

    /// The time that `input` takes to pass in pieces, if each of its pieces earns `earned`.
    async fn time_for(input: &[u8], piece: usize, earned: usize) -> Duration {
        let session = Session::of(Limits::new(&Capacity::default()).unrouted(source(1)));
        let mut pacer = Pacer::new(&session, Peer::Server);
        let mut rest = input;
        let started = Instant::now();
        poll_fn(|cx| {
            pacer.resume(cx);
            while !rest.is_empty() {
                std::task::ready!(pacer.poll_credit(cx));
                rest = &rest[pacer.admit(&rest[..piece.min(rest.len())])..];
                session.add_credit(earned);
            }
            Poll::Ready(())
        })
        .await;
        started.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn requests_pass_at_32_a_turn_however_the_input_is_split() {
        for piece in [1, 7, 8192] {
            let time = time_for(&frames(HEADERS, 2, 8016), piece, 0).await;
            assert!((250..=255).contains(&time.as_millis()), "{piece}: {time:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn every_kind_of_frame_without_data_has_to_wait() {
        for kind in 0..=12 {
            assert!(time_for(&frames(kind, 0, 10_000), 8192, 0).await.as_millis() >= 19, "{kind}");
        }
    }

    #[tokio::test]
    async fn frames_that_concern_all_streams_pass_one_at_a_time_when_there_are_many() {
        for kind in [SETTINGS, GOAWAY] {
            let session = Session::default();
            session.set_kept_streams(20_000);
            let passed = Pacer::new(&session, Peer::Server).admit(&frames(kind, 8, 100));
            assert_eq!(passed, HEADER_SIZE + 8);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn bulk_and_small_frames_that_reach_a_tunnel_never_wait() {
        assert_eq!(time_for(&frames(DATA, FREE_DATA, 10_000), 8192, 0).await, Duration::ZERO);
        assert_eq!(time_for(&frames(DATA, 1, 10_000), 10, 1).await, Duration::ZERO);
    }
}

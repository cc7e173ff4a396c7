//! Estimates how many streams `h2` keeps state for. It has no stable way to tell.
//!
//! A stream that was refused, malformed or reset is kept for some seconds. Any stream is kept until
//! its last frame has been written. And the room that `h2` has made is never given back.

use std::time::Duration;

use tokio::time::Instant;

/// For how long `h2` is told to remember a stream that it has reset.
pub(super) const RESET_MEMORY: Duration = Duration::from_secs(5);

/// A connection's streams so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Streams {
    pub(super) begun: usize,
    /// Those that are tunnels now.
    pub(super) open: usize,
    /// Tunnels that both sides have finished.
    pub(super) finished: usize,
}

#[derive(Debug)]
pub(super) struct Retained {
    /// The streams that `h2` may have state for now.
    kept: usize,
    /// The most that it ever had.
    most: usize,
    /// The finished streams that `h2` has surely forgotten.
    finished_gone: usize,
    /// The refused, malformed and reset streams that it has surely forgotten.
    aborted_gone: usize,
    /// How many of those had ended at `checked_at`.
    aborted_at_check: usize,
    checked_at: Instant,
}

impl Retained {
    pub(super) fn new() -> Self {
        Self {
            kept: 0,
            most: 0,
            finished_gone: 0,
            aborted_gone: 0,
            aborted_at_check: 0,
            checked_at: Instant::now(),
        }
    }

    pub(super) fn kept(&self) -> usize {
        self.kept
    }

    /// Updates the estimate. Returns the streams that `h2` may have room for, beyond the open ones.
    pub(super) fn update(&mut self, streams: Streams, is_write_blocked: bool) -> usize {
        if !is_write_blocked {
            self.finished_gone = streams.finished;
            let aborted = streams.begun.saturating_sub(streams.open + streams.finished);
            if aborted != self.aborted_gone && self.checked_at.elapsed() > RESET_MEMORY {
                self.aborted_gone = self.aborted_at_check;
                self.aborted_at_check = aborted;
                self.checked_at = Instant::now();
            }
        }
        self.kept = streams.begun.saturating_sub(self.finished_gone + self.aborted_gone);
        self.most = self.most.max(self.kept);
        self.most.saturating_sub(streams.open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate after a minute with ten new streams each second.
    async fn after_a_minute(finish: bool, is_write_blocked: bool) -> usize {
        let mut retained = Retained::new();
        let mut spare = 0;
        for begun in 1..=600 {
            tokio::time::advance(Duration::from_millis(100)).await;
            let streams = Streams { begun, open: 0, finished: if finish { begun } else { 0 } };
            spare = retained.update(streams, is_write_blocked);
        }
        spare
    }

    #[tokio::test(start_paused = true)]
    async fn refused_streams_count_for_seconds_and_all_count_while_the_peer_reads_nothing() {
        assert_eq!(after_a_minute(true, false).await, 0);
        assert!((50..=102).contains(&after_a_minute(false, false).await));
        assert_eq!(after_a_minute(true, true).await, 600);
        assert_eq!(after_a_minute(false, true).await, 600);
    }
}

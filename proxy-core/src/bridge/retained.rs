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
    /// The streams that `h2` may have state for now, and the most that it ever had.
    pub(super) kept: usize,
    most: usize,
    /// The streams that are surely gone, of those that finished and of the others.
    finished_gone: usize,
    others_gone: usize,
    /// A time, and how many of the others had ended by then.
    mark: (Instant, usize),
}

impl Retained {
    pub(super) fn new() -> Self {
        Self { kept: 0, most: 0, finished_gone: 0, others_gone: 0, mark: (Instant::now(), 0) }
    }

    /// The streams that `h2` may have room for, beyond the open tunnels.
    pub(super) fn spare(&mut self, streams: Streams, is_write_blocked: bool) -> usize {
        if !is_write_blocked {
            self.finished_gone = streams.finished;
            let others = streams.begun.saturating_sub(streams.open + streams.finished);
            if others != self.others_gone && self.mark.0.elapsed() > RESET_MEMORY {
                self.others_gone = self.mark.1;
                self.mark = (Instant::now(), others);
            }
        }
        self.kept = streams.begun.saturating_sub(self.finished_gone + self.others_gone);
        self.most = self.most.max(self.kept);
        self.most.saturating_sub(streams.open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate after a minute with ten new streams each second.
    async fn after_a_minute(finish: bool, is_write_blocked: bool) -> usize {
        let (mut retained, mut spare) = (Retained::new(), 0);
        for begun in 1..=600 {
            tokio::time::advance(Duration::from_millis(100)).await;
            let streams = Streams { begun, open: 0, finished: if finish { begun } else { 0 } };
            spare = retained.spare(streams, is_write_blocked);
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

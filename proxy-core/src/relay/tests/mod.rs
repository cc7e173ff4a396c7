//! The relay loop under a paused clock, between two scripted peers.
//!
//! Real sockets won't do here, because the kernel reports their silence in real time.

mod endings;
mod peers;
mod timers;

use std::time::Duration;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

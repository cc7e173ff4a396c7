//! Long work offers its core to other threads between its steps.
//!
//! A low priority is not enough: the kernel may let a thread finish its slice, which takes
//! milliseconds, before a worker that has just woken gets the core.

use std::time::{Duration, Instant};
use std::{fmt, thread};

/// On a machine without idle time each offer is taken, and the work must still end.
const OFFER_FOR: Duration = Duration::from_millis(250);

/// About 0.1 ms of encoding.
const TEXT_STEP: usize = 32 << 10;

/// The offers of one piece of work.
#[derive(Clone, Copy)]
pub(super) struct Courtesy {
    started: Instant,
}

/// A text that makes offers while it grows.
pub(crate) struct CourteousText {
    pub(crate) text: String,
    next_offer: usize,
    courtesy: Courtesy,
}

impl Courtesy {
    pub(super) fn start() -> Self {
        Self { started: Instant::now() }
    }

    pub(super) fn offer(self) {
        if self.started.elapsed() < OFFER_FOR {
            thread::yield_now();
        }
    }
}

impl CourteousText {
    pub(crate) fn new() -> Self {
        Self { text: String::new(), next_offer: TEXT_STEP, courtesy: Courtesy::start() }
    }
}

impl fmt::Write for CourteousText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.text.push_str(more);
        if self.text.len() >= self.next_offer {
            self.next_offer = self.text.len() + TEXT_STEP;
            self.courtesy.offer();
        }
        Ok(())
    }
}

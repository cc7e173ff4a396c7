//! A stream that never makes its writers wait.
//!
//! A full pipe to the container runtime must not stop traffic, so lines go into a bounded buffer,
//! which a thread of its own empties. A line that doesn't fit is dropped whole, and counted.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{mem, thread};

/// Room for about 13,000 access log lines: the closes of a full proxy, all at once.
const CAPACITY: usize = 4 << 20;
/// The buffer that is kept between bursts.
const KEPT: usize = 64 << 10;
/// Lines gather for this long after a write, so that a busy proxy doesn't wake a thread for each.
const GATHER: Duration = Duration::from_millis(20);
/// How long an exiting process waits for a reader that may never come.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Outlet {
    queue: Mutex<Queue>,
    changed: Condvar,
    dropped: AtomicU64,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// From the first line of a burst until the thread finds nothing more to write.
    busy: bool,
}

impl Outlet {
    pub(super) fn start(name: &str, stream: impl Write + Send + 'static) -> Arc<Self> {
        let outlet = Arc::new(Self::default());
        let writer = Arc::clone(&outlet);
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(move || writer.empty_into(stream)).expect("a thread for the log");
        outlet
    }

    /// Queues one line, given with its newline.
    pub(crate) fn push(&self, line: &[u8]) {
        let mut queue = self.queue.lock().unwrap();
        if queue.lines.len() + line.len() > CAPACITY {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        queue.lines.extend_from_slice(line);
        if !mem::replace(&mut queue.busy, true) {
            self.changed.notify_all();
        }
    }

    /// Whether half of the buffer is taken, so that lines may soon be lost.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.queue.lock().unwrap().lines.len() > CAPACITY / 2
    }

    /// The lines that were lost to a full buffer or a failed write.
    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub(super) fn flush(&self) {
        let queue = self.queue.lock().unwrap();
        drop(self.changed.wait_timeout_while(queue, FLUSH_LIMIT, |queue| queue.busy));
    }

    fn empty_into(&self, mut stream: impl Write) {
        let mut batch = Vec::new();
        loop {
            let mut queue = self.queue.lock().unwrap();
            while queue.lines.is_empty() {
                queue.busy = false;
                self.changed.notify_all();
                queue = self.changed.wait(queue).unwrap();
            }
            mem::swap(&mut queue.lines, &mut batch);
            drop(queue);

            if stream.write_all(&batch).is_err() {
                let lines = batch.iter().filter(|&&byte| byte == b'\n').count();
                self.dropped.fetch_add(lines as u64, Relaxed);
            }
            batch.clear();
            batch.shrink_to(KEPT);
            thread::sleep(GATHER);
        }
    }
}

/// `tracing` hands over each event in one write.
impl Write for &Outlet {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

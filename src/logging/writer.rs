//! Writes to stdout and stderr without ever making the caller wait.
//!
//! A full pipe to the container runtime must not stop traffic, so lines go into a bounded buffer,
//! which a thread of its own empties. A line that doesn't fit is dropped whole, and counted.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::Duration;
use std::{mem, thread};

/// This holds about 13,000 access log lines, as when a full proxy closes all connections at once.
const CAPACITY: usize = 4 << 20;
/// The size that the buffer shrinks to between bursts.
const IDLE_CAPACITY: usize = 64 << 10;
/// Lines gather for this long after a write, so that a busy proxy doesn't wake a thread for each.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
/// How long an exiting process waits for a reader that may never come.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) static STDOUT: LazyLock<Arc<NonBlockingWriter>> =
    LazyLock::new(|| NonBlockingWriter::start("access-log", io::stdout()));
pub(crate) static STDERR: LazyLock<Arc<NonBlockingWriter>> =
    LazyLock::new(|| NonBlockingWriter::start("log", io::stderr()));

/// Gives queued lines a moment to be written before the process exits.
pub(crate) fn flush() {
    for writer in [&STDOUT, &STDERR].into_iter().filter_map(LazyLock::get) {
        writer.wait_until_written();
    }
}

#[derive(Default)]
pub(crate) struct NonBlockingWriter {
    queue: Mutex<Queue>,
    changed: Condvar,
    dropped: AtomicU64,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// This is set from the first line of a burst until the thread finds nothing more to write.
    busy: bool,
}

impl NonBlockingWriter {
    fn start(name: &str, stream: impl Write + Send + 'static) -> Arc<Self> {
        let writer = Arc::new(Self::default());
        let background = Arc::clone(&writer);
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(move || background.drain_into(stream)).expect("a thread for the log");
        writer
    }

    /// Queues one line, given with its newline.
    pub(crate) fn push(&self, line: &[u8]) {
        let mut queue = self.queue.lock().unwrap();
        if queue.lines.len() + line.len() > CAPACITY {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        queue.lines.extend_from_slice(line);
        if !queue.busy {
            queue.busy = true;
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

    fn wait_until_written(&self) {
        let queue = self.queue.lock().unwrap();
        drop(self.changed.wait_timeout_while(queue, FLUSH_TIMEOUT, |queue| queue.busy));
    }

    fn drain_into(&self, mut stream: impl Write) {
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

            let written = stream.write_all(&batch);
            if written.is_err() {
                let lines = batch.iter().filter(|&&byte| byte == b'\n').count();
                self.dropped.fetch_add(lines as u64, Relaxed);
            }
            batch.clear();
            batch.shrink_to(IDLE_CAPACITY);
            thread::sleep(BATCH_INTERVAL);
        }
    }
}

/// `tracing` hands over each event in one write.
impl Write for &NonBlockingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

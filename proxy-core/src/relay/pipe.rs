//! The pipes that `splice` needs, lent out only while they hold bytes.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::stats::Count;

/// The most that an unprivileged process gets by default. With the usual 64 KiB, `splice` needs
/// as many calls as copying does.
const PIPE_SIZE: usize = 1 << 20;

/// Even empty pipes count against a budget that the kernel keeps per user, across containers.
const MAX_IDLE: usize = 16;

/// `SPLICE_F_MORE` is left out, because it would hold back a reply's last bytes.
const FLAGS: SpliceFlags = SpliceFlags::NONBLOCK;

pub(crate) struct Pipes {
    max: usize,
    pool: Mutex<Pool>,
    /// The times that no pipe was available.
    fallbacks: Count,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PipeUsage {
    pub(crate) busy: usize,
    pub(crate) idle: usize,
    pub(crate) fallbacks: u64,
}

#[derive(Default)]
struct Pool {
    idle: Vec<PipeEnds>,
    lent: usize,
    /// Whether a pipe was asked for since the last [`Pipes::close_unused`].
    in_demand: bool,
    /// Whether the kernel has refused a pipe since then.
    kernel_refused: bool,
}

struct PipeEnds {
    read: OwnedFd,
    write: OwnedFd,
}

/// A pipe on loan. Dropped with bytes in it, it is destroyed: they would reach another tenant.
pub(super) struct Pipe<'a> {
    pipes: &'a Pipes,
    ends: Option<PipeEnds>,
    length: usize,
}

impl Pipes {
    pub(crate) fn new(max: usize) -> Self {
        Self { max, pool: Mutex::default(), fallbacks: Count::default() }
    }

    /// An empty pipe, or `None` if the caller has to copy.
    pub(super) fn lend(&self) -> Option<Pipe<'_>> {
        let mut pool = self.pool.lock().unwrap();
        pool.in_demand = true;
        let mut ends = pool.idle.pop();
        if ends.is_none() && pool.lent < self.max && !pool.kernel_refused {
            match PipeEnds::open() {
                Ok(opened) => ends = Some(opened),
                Err(error) => {
                    tracing::debug!(%error, "no pipe");
                    pool.kernel_refused = true;
                }
            }
        }
        if ends.is_none() {
            self.fallbacks.add(1);
            return None;
        }
        pool.lent += 1;
        Some(Pipe { pipes: self, ends, length: 0 })
    }

    /// Closes the idle pipes if none was wanted since the last call, and lets the kernel be asked
    /// again.
    pub(crate) fn close_unused(&self) {
        let mut pool = self.pool.lock().unwrap();
        if !pool.in_demand {
            pool.idle.clear();
        }
        pool.in_demand = false;
        pool.kernel_refused = false;
    }

    pub(crate) fn usage(&self) -> PipeUsage {
        let pool = self.pool.lock().unwrap();
        PipeUsage { busy: pool.lent, idle: pool.idle.len(), fallbacks: self.fallbacks.get() }
    }
}

impl PipeEnds {
    /// Past the user's budget the kernel hands out two-page pipes, and refuses to grow them.
    fn open() -> io::Result<Self> {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&write, PIPE_SIZE)?;
        Ok(Self { read, write })
    }
}

impl Pipe<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// The pipe must be empty, so that EAGAIN can mean nothing but an empty socket.
    pub(super) fn try_fill(&mut self, from: &TcpStream) -> io::Result<usize> {
        debug_assert!(self.is_empty());
        let pipe = &self.ends().write;
        let fill = || Ok(splice(from, None, pipe, None, PIPE_SIZE, FLAGS)?);
        self.length = from.try_io(Interest::READABLE, fill)?;
        Ok(self.length)
    }

    pub(super) fn try_drain(&mut self, to: &TcpStream) -> io::Result<usize> {
        let drain = || Ok(splice(&self.ends().read, None, to, None, self.length, FLAGS)?);
        let sent = to.try_io(Interest::WRITABLE, drain)?;
        self.length -= sent;
        Ok(sent)
    }

    fn ends(&self) -> &PipeEnds {
        self.ends.as_ref().expect("taken only by the drop")
    }
}

impl Drop for Pipe<'_> {
    fn drop(&mut self) {
        let mut pool = self.pipes.pool.lock().unwrap();
        pool.lent -= 1;
        if self.is_empty() && pool.idle.len() < MAX_IDLE {
            pool.idle.extend(self.ends.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_with_bytes_in_it_is_never_lent_again() {
        let pipes = Pipes::new(2);
        let empty = pipes.lend().unwrap();
        let mut used = pipes.lend().unwrap();
        used.length = rustix::io::write(&used.ends().write, b"secret").unwrap();
        drop((empty, used));
        assert_eq!(pipes.usage(), PipeUsage { busy: 0, idle: 1, fallbacks: 0 });
        for pipe in [pipes.lend().unwrap(), pipes.lend().unwrap()] {
            assert_eq!(rustix::io::ioctl_fionread(&pipe.ends().read), Ok(0));
        }
    }

    #[test]
    fn idle_pipes_are_closed_once_none_was_asked_for_between_two_checks() {
        let pipes = Pipes::new(1);
        drop(pipes.lend());
        for idle in [1, 0] {
            pipes.close_unused();
            assert_eq!(pipes.usage().idle, idle);
        }
    }

    #[test]
    fn past_the_cap_the_caller_copies_and_that_is_counted() {
        let pipes = Pipes::new(1);
        let held = pipes.lend();
        assert!(held.is_some() && pipes.lend().is_none());
        assert_eq!(pipes.fallbacks.get(), 1);
    }
}

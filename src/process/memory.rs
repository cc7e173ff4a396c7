//! The flag that sets the memory budget, and the thread that keeps the process within its cgroup.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use seedgate_core::limits::{DEFAULT_MEMORY, Limits};
use tokio::time::Instant;

use super::allocator;
use super::cgroup::Cgroup;
use crate::flags::nonzero;

/// With a smaller budget, one paused download would use it up.
const SMALLEST_BUDGET: u64 = 8 << 20;

const MEASURE_INTERVAL: Duration = Duration::from_millis(50);
/// While memory is short, freed memory is returned this often, since socket queues can't reuse it.
const TRIM_INTERVAL: Duration = Duration::from_millis(250);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub(crate) struct BudgetArgs {
    /// What peers may make the process hold in buffers and socket queues, such as 256Mi
    /// [default: half of the cgroup's memory limit, else 512Mi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_buffer_memory: Option<u64>,
}

impl BudgetArgs {
    /// The budget in bytes.
    pub(crate) fn resolve(&self) -> usize {
        let limit = Cgroup::own().and_then(|cgroup| cgroup.lowest_limit());
        let bytes = match (nonzero(self.max_buffer_memory), limit) {
            (Some(asked), Some(limit)) if asked >= limit => {
                tracing::warn!(asked, limit, "--max-buffer-memory is not below the cgroup's limit");
                asked
            }
            (Some(asked), _) => asked,
            (None, Some(limit)) => SMALLEST_BUDGET.max(limit / 2),
            (None, None) => return DEFAULT_MEMORY,
        };
        bytes.try_into().unwrap_or(usize::MAX)
    }
}

/// Starts a thread that fits `limits` into the process's cgroup, if that has a memory limit.
pub(crate) fn watch_cgroup(limits: &Arc<Limits>) -> io::Result<()> {
    let Some(cgroup) = Cgroup::own() else { return Ok(()) };
    if cgroup.own_limit().is_none() {
        return Ok(());
    }
    let limits = Arc::clone(limits);
    thread::Builder::new().name("cgroup".into()).spawn(move || watch(&cgroup, &limits))?;
    Ok(())
}

fn watch(cgroup: &Cgroup, limits: &Limits) {
    let mut trims = Throttle::new(TRIM_INTERVAL);
    let mut warnings = Throttle::new(WARNING_INTERVAL);
    loop {
        // The limit is read each time, because a running pod can be resized.
        let limit = cgroup.own_limit().unwrap_or(u64::MAX);
        if let Some(held) = cgroup.held(limit / 4) {
            let is_short = limits.fit_into_cgroup(limit as usize, held as usize);
            if is_short {
                trims.run(allocator::trim);
                warnings.run(|| {
                    tracing::warn!(held, limit, "memory is short: only light routes get slots");
                });
            }
        }
        thread::sleep(MEASURE_INTERVAL);
    }
}

/// Runs an action at most once in an interval.
struct Throttle {
    interval: Duration,
    next: Instant,
}

impl Throttle {
    fn new(interval: Duration) -> Self {
        Self { interval, next: Instant::now() }
    }

    fn run(&mut self, action: impl FnOnce()) {
        let now = Instant::now();
        if now >= self.next {
            self.next = now + self.interval;
            action();
        }
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    match parse_size::parse_size(text.trim()) {
        Ok(1..SMALLEST_BUDGET) => Err("the least is 8Mi; a number without a unit counts bytes"),
        Ok(bytes) => Ok(bytes),
        Err(_) => Err("write it like 256Mi, 1Gi or 500M"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_kubernetes_writes_it() {
        for (text, bytes) in [
            ("256Mi", 256 << 20),
            (" 1.5Gi ", 3 << 29),
            ("64MiB", 64 << 20),
            ("500M", 500_000_000),
            ("134217728", 128 << 20),
            ("0", 0),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for (text, cause) in [("256", "counts bytes"), ("half", "256Mi"), ("-1Gi", "256Mi")] {
            assert!(size(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

//! The flag that sets the memory budget, and the thread that keeps the process within its cgroup.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use seedgate_core::limits::{DEFAULT_MEMORY, Limits};

use crate::process::allocator;
use crate::process::cgroup::Cgroup;

/// Below this, one paused download would use the budget up.
const SMALLEST: u64 = 8 << 20;

const MEASURE_EVERY: Duration = Duration::from_millis(50);
/// While memory is short, freed memory is returned this often: socket queues can't reuse it.
const TRIM_EVERY: Duration = Duration::from_millis(250);
const WARN_EVERY: Duration = Duration::from_secs(60);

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
        let asked = self.max_buffer_memory.filter(|&bytes| bytes != 0);
        if let Some((asked, limit)) = asked.zip(limit).filter(|(asked, limit)| asked >= limit) {
            tracing::warn!(asked, limit, "--max-buffer-memory is not below the cgroup's limit");
        }
        let bytes = asked.or(limit.map(|limit| SMALLEST.max(limit / 2)));
        bytes.map_or(DEFAULT_MEMORY, |bytes| bytes.try_into().unwrap_or(usize::MAX))
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    match parse_size::parse_size(text.trim()) {
        Ok(1..SMALLEST) => Err("the least is 8Mi; a number without a unit counts bytes"),
        Ok(bytes) => Ok(bytes),
        Err(_) => Err("write it like 256Mi, 1Gi or 500M"),
    }
}

/// Fits `limits` into the process's cgroup from now on, if that has a memory limit.
pub(crate) fn watch_cgroup(limits: &Arc<Limits>) -> io::Result<()> {
    let Some(cgroup) = Cgroup::own().filter(|it| it.own_limit().is_some()) else { return Ok(()) };
    let limits = Arc::clone(limits);
    let (mut next_trim, mut next_warning) = (Instant::now(), Instant::now());
    let watch = move || {
        loop {
            // A running pod can be resized.
            let limit = cgroup.own_limit().unwrap_or(u64::MAX);
            if let Some(held) = cgroup.held(limit / 4)
                && limits.fit_into_cgroup(limit as usize, held as usize)
            {
                if is_due(&mut next_trim, TRIM_EVERY) {
                    allocator::trim();
                }
                if is_due(&mut next_warning, WARN_EVERY) {
                    tracing::warn!(held, limit, "memory is short: only light routes get slots");
                }
            }
            thread::sleep(MEASURE_EVERY);
        }
    };
    thread::Builder::new().name("cgroup".into()).spawn(watch).map(drop)
}

fn is_due(next: &mut Instant, every: Duration) -> bool {
    let now = Instant::now();
    (now >= *next).then(|| *next = now + every).is_some()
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

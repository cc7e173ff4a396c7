//! The series that every Prometheus client exports about its process, and the build.

use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, fs};

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use seedgate_core::metrics::Writer;

use crate::logging::{STDERR, STDOUT};
use crate::state::ProxyState;

/// The columns of `/proc/self/statm`.
const STATM_SIZE: usize = 0;
const STATM_RESIDENT: usize = 1;

/// The series that every long-running command has.
pub(crate) fn write(out: &mut Writer<'_>, started: SystemTime) -> fmt::Result {
    let build = [("version", env!("CARGO_PKG_VERSION"))];
    out.gauges("seedgate_build_info", "Always 1; the label names the build.", [(build, 1)])?;

    let started = started.duration_since(UNIX_EPOCH).unwrap_or_default();
    out.gauge("process_start_time_seconds", "The start, as Unix time.", started.as_secs_f64())?;
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    out.counter("process_cpu_seconds", "User and system CPU time.", cpu.as_secs_f64())?;
    // What the kernel does not tell is left out, not shown as zero.
    for (name, help, value) in [
        ("process_virtual_memory_bytes", "Virtual memory.", memory(STATM_SIZE)),
        ("process_resident_memory_bytes", "Resident memory.", memory(STATM_RESIDENT)),
        ("process_open_fds", "Open descriptors.", open_descriptors()),
        ("process_max_fds", "The descriptor limit.", getrlimit(Resource::Nofile).current),
    ] {
        if let Some(value) = value {
            out.gauge(name, help, value)?;
        }
    }
    Ok(())
}

/// The series of the proxy's logs.
pub(super) fn write_logs(out: &mut Writer<'_>, state: &ProxyState) -> fmt::Result {
    out.counters(
        "seedgate_log_lines_dropped",
        "Lines lost because nothing read the log.",
        [([("log", "access")], STDOUT.dropped()), ([("log", "process")], STDERR.dropped())],
    )?;
    out.counter(
        "seedgate_log_lines_summarized",
        "Connections that the access log counted in a summary.",
        state.access_log.summarized(),
    )
}

/// A column of `statm`, in bytes.
fn memory(column: usize) -> Option<u64> {
    let line = fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = line.split(' ').nth(column)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// Since Linux 6.2 the folder's size is the count, which saves listing 100,000 entries.
fn open_descriptors() -> Option<u64> {
    const FOLDER: &str = "/proc/self/fd";
    match fs::metadata(FOLDER).ok()?.len() {
        // One of the entries is the descriptor of this listing.
        0 => Some(fs::read_dir(FOLDER).ok()?.skip(1).count() as u64),
        count => Some(count),
    }
}

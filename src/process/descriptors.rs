//! Divides the descriptor limit, so that traffic can't take what probes and API watches need.

use anyhow::ensure;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The kernel's usual `fs.nr_open`. Some container runtimes allow a billion descriptors, which
/// would never fit into memory.
const HIGHEST_LIMIT: u64 = 1 << 20;
const LOWEST_LIMIT: usize = 100;

/// How many descriptors each use may take.
pub(crate) struct Descriptors {
    /// For clients, backends and routes' listeners.
    pub(crate) traffic: usize,
    /// Pipes of 1 MiB each. There are at most 48, under the kernel's default 64 MiB for a user.
    pub(crate) pipes: usize,
    /// Open connections on each of the metrics and admin ports.
    pub(crate) http: usize,
    /// Open connections on the health port, where a probe must outlast those of a flood.
    pub(crate) health: usize,
}

impl Descriptors {
    /// Raises the soft limit to the hard one, and divides that.
    pub(crate) fn claim() -> anyhow::Result<Self> {
        raise_limit();
        let limit = capped(getrlimit(Resource::Nofile).current) as usize;
        ensure!(
            limit >= LOWEST_LIMIT,
            "the descriptor limit of {limit} is too low: raise `ulimit -Hn`"
        );

        // Pipes and the three HTTP ports take five eighths of this. The rest is the process's own.
        let reserve = (limit / 32).clamp(72, 384);
        let pipes = reserve / 8;
        let http = reserve / 8;
        let health = (limit / 64).clamp(http, 512);
        // Beyond its part of the reserve, the health port takes from the traffic's descriptors.
        let traffic = limit - reserve - (health - http);
        Ok(Self { traffic, pipes, http, health })
    }
}

fn raise_limit() {
    let limits = getrlimit(Resource::Nofile);
    let wanted = capped(limits.maximum);
    if capped(limits.current) >= wanted {
        return;
    }
    let raised = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limits });
    if let Err(error) = raised {
        tracing::warn!(%error, wanted, "cannot raise the descriptor limit");
    }
}

/// `None` stands for no limit.
fn capped(limit: Option<u64>) -> u64 {
    limit.unwrap_or(HIGHEST_LIMIT).min(HIGHEST_LIMIT)
}

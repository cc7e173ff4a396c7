//! Divides the descriptor limit, so that traffic can't take what health checks and the watcher need.

use anyhow::ensure;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The kernel's usual `fs.nr_open`. Some container runtimes allow a billion, which memory doesn't.
const ENOUGH: u64 = 1 << 20;

pub(crate) struct Descriptors {
    /// For clients, backends and routes' listeners.
    pub(crate) traffic: usize,
    /// Pipes of 1 MiB each. At most 48, under the kernel's default budget of 64 MiB for a user.
    pub(crate) pipes: usize,
    /// Open connections on each of the metrics and admin ports.
    pub(crate) web: usize,
    /// The same on the health port, where a check must outlast the connections of a flood.
    pub(crate) health: usize,
}

impl Descriptors {
    /// Raises the soft limit to the hard one, and divides that.
    pub(crate) fn claim() -> anyhow::Result<Self> {
        let limits = getrlimit(Resource::Nofile);
        let wanted = limits.maximum.unwrap_or(ENOUGH).min(ENOUGH);
        if limits.current.is_some_and(|current| current < wanted)
            && let Err(error) =
                setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limits })
        {
            tracing::warn!(%error, wanted, "cannot raise the descriptor limit");
        }
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(ENOUGH).min(ENOUGH) as usize;
        ensure!(limit >= 100, "the descriptor limit of {limit} is too low: raise `ulimit -Hn`");

        // Pipes and the three web ports take five eighths of this; the rest is the process's own.
        let reserve = (limit / 32).clamp(72, 384);
        let web = reserve / 8;
        // Beyond its part of the reserve, the health port takes from the traffic's descriptors.
        let health = (limit / 64).clamp(web, 512);
        Ok(Self { traffic: limit - reserve - (health - web), pipes: reserve / 8, web, health })
    }
}

//! The figures of one flood as a row of a Markdown table, and seedgate's targets.

use std::fmt;

use seedgate_harness::stats::percentile;

use crate::neighbour::Measurements;

pub(crate) const HEAD: &str = "\
| Flood | Against | Echo: median ms | Slowest ms | Lost | Peak resident MiB | Settled MiB | Sockets |
|---|---|--:|--:|--:|--:|--:|--:|";

/// Sizes are in KiB.
pub(crate) struct Figures {
    pub(crate) neighbour: Measurements,
    /// The paused uploads of a third tenant that were cut.
    pub(crate) cut: usize,
    pub(crate) peak: u64,
    /// What the flood has added to resident memory and socket queues by its end.
    pub(crate) settled: u64,
    pub(crate) sockets: usize,
    /// The neighbour's connections without a line in seedgate's access log.
    pub(crate) unlogged: usize,
    /// The most that seedgate's cgroup was seen to hold, and its limit.
    pub(crate) cgroup: Option<(u64, u64)>,
    pub(crate) has_targets: bool,
}

impl Figures {
    fn echo(&self, percent: usize) -> f64 {
        percentile(&mut self.neighbour.echoes.clone(), percent)
    }

    pub(crate) fn misses(&self) -> impl Iterator<Item = String> {
        let Measurements { lost, failed_probes, .. } = self.neighbour;
        let counts = [
            (lost, "connections lost"),
            (self.cut, "paused uploads cut"),
            (failed_probes, "probes failed"),
            (self.unlogged, "log lines lost"),
        ];
        let counts = counts.map(|(count, what)| (count > 0).then(|| format!("{count} {what}")));
        let slow = (self.echo(50) >= 5.0).then(|| "the median echo is 5 ms or more".into());
        // Version 1 counts sockets apart, and so kills nothing where version 2 would.
        let over = self.cgroup.filter(|(most, limit)| most > limit);
        let over = over.map(|_| "the cgroup has held more than its limit".into());
        counts.into_iter().chain([slow, over]).flatten().filter(|_| self.has_targets)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lost = self.neighbour.lost + self.cut;
        write!(f, "{:.2} | {:.0} | {lost} | {}", self.echo(50), self.echo(100), self.peak >> 10)?;
        if let Some((most, _)) = self.cgroup {
            write!(f, "; the cgroup {}", most >> 10)?;
        }
        write!(f, " | {} | {}", self.settled >> 10, self.sockets)
    }
}

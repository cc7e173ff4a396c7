//! Counters, which the data plane writes as things happen and anyone may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::end::{End, Way};

/// A number that many threads change.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

/// The process's counters.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ProxyStats {
    /// How connections ended, with or without a route.
    pub ends: Ends,
    /// Connections that left without a byte: balancers' health probes.
    pub probes: Count,
    /// Calls to `accept` that failed.
    pub accept_failures: Count,
    /// Bytes that went through a pipe.
    pub spliced_bytes: Count,
    /// Bytes that went through the proxy's memory.
    pub copied_bytes: Count,
    /// Open connections on the tunneling port.
    pub tunneling_connections: Count,
    /// Requests on the tunneling port.
    pub tunneling_requests: Count,
    /// Bytes in tunnels: from clients, and from backends.
    pub tunneling_bytes: [Count; 2],
    /// HTTP/2 connections that were closed for breaking the protocol or a flood guard.
    pub http2_errors: Count,
    /// Times that a connection went on to another backend after one had accepted it.
    pub failovers: Count,
    /// Failovers that had to wait, or did not happen, because their route's retry budget was spent.
    pub failovers_held_back: Count,
    /// Active checks that passed.
    pub health_checks_passed: Count,
    /// Active checks that failed.
    pub health_checks_failed: Count,
    /// Times that a due active check was put off, because too many were due.
    pub health_checks_delayed: Count,
}

/// A route's counters. They last as long as the route keeps its name.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RouteStats {
    /// Open connections.
    pub open: PerWay,
    /// All connections that asked for the route.
    pub total: PerWay,
    /// Bytes passed on: from clients, and from backends.
    pub bytes: [Count; 2],
    /// How its connections ended.
    pub ends: Ends,
    /// Attempts to reach a backend that failed.
    pub dial_failures: Count,
    /// Connections that a backend accepted and then ended or left unanswered.
    pub unanswered: Count,
    /// How long the successful attempts took.
    pub dials: Latencies,
}

/// What is in use now, and the limits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// Connections and tunnels with a route.
    pub connections: usize,
    /// The cap on `connections`.
    pub max_connections: usize,
    /// Connections without a route.
    pub pending: usize,
    /// Pipes that hold bytes or are about to.
    pub pipes_busy: usize,
    /// Pipes in the pool.
    pub pipes_idle: usize,
    /// Bulk reads that were copied because no pipe was available.
    pub pipe_fallbacks: u64,
    /// Times that an HTTP/2 connection waited because its frames carried too little data.
    pub http2_paced: u64,
    /// The bytes that are held of the memory budget.
    pub buffer_memory: usize,
    /// The memory budget.
    pub max_buffer_memory: usize,
    /// Times that a connection was slowed to keep the budget.
    pub memory_slowdowns: u64,
    /// Connections that were reset to keep the budget.
    pub memory_resets: u64,
}

/// A count for each way in.
#[derive(Debug, Default)]
pub struct PerWay([Count; Way::ALL.len()]);

/// A count for each reason.
#[derive(Debug)]
pub struct Ends([Count; End::ALL.len()]);

/// A histogram of durations.
#[derive(Debug, Default)]
pub struct Latencies {
    buckets: [Count; Latencies::BOUNDS.len() + 1],
    micros: Count,
}

/// Takes its amount off a [`Count`] when it is dropped.
pub(crate) struct CountGuard<'a> {
    count: &'a Count,
    amount: u64,
}

impl Count {
    /// The present value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn sub(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    /// Counts `amount` for as long as the result lives.
    pub(crate) fn hold(&self, amount: u64) -> CountGuard<'_> {
        self.add(amount);
        CountGuard { count: self, amount }
    }
}

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.count.sub(self.amount);
    }
}

impl PerWay {
    /// The count for `way`.
    pub fn of(&self, way: Way) -> &Count {
        &self.0[way as usize]
    }

    /// The count for all ways together.
    pub fn sum(&self) -> u64 {
        self.0.iter().map(Count::get).sum()
    }
}

impl Default for Ends {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Count::default()))
    }
}

impl Ends {
    /// The count for `end`.
    pub fn of(&self, end: End) -> &Count {
        &self.0[end as usize]
    }
}

impl Latencies {
    /// The buckets' upper bounds in seconds: few, because each is a series for every route.
    const BOUNDS: [f64; 4] = [0.001, 0.005, 0.025, 0.25];

    /// Each bucket's upper bound in seconds and its own count. The last bound is `f64::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        Self::BOUNDS.into_iter().chain([f64::MAX]).zip(self.buckets.iter().map(Count::get))
    }

    /// All durations added up.
    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.micros.get())
    }

    pub(crate) fn record(&self, took: Duration) {
        let bucket = Self::BOUNDS.partition_point(|&bound| bound < took.as_secs_f64());
        self.buckets[bucket].add(1);
        self.micros.add(took.as_micros() as u64);
    }
}

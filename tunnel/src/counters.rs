//! The counts behind the metrics of the hub and the agent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use seedgate_core::End;

/// A label's name and value.
pub(crate) type Label = (&'static str, &'static str);

/// One of the ways in which something can turn out.
pub(crate) trait Outcome: Copy + Ord {
    /// The value of the `outcome` label in the metrics.
    fn as_str(self) -> &'static str;
}

/// Counts events by their outcome.
pub(crate) struct Outcomes<T>(Mutex<BTreeMap<T, u64>>);

/// How a connection that was relayed has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CloseOutcome {
    Clean,
    Reset,
    Stalled,
}

/// The number of open connections, each of which holds a [`CountGuard`].
#[derive(Default)]
pub(crate) struct ConnectionCount(Arc<()>);

/// Keeps a connection counted until it is dropped.
pub(crate) struct CountGuard {
    _counted: Arc<()>,
}

impl<T: Outcome> Outcomes<T> {
    pub(crate) fn count(&self, outcome: T) {
        *self.0.lock().unwrap().entry(outcome).or_default() += 1;
    }

    /// One sample for each outcome that has occurred.
    pub(crate) fn samples(&self) -> Vec<([Label; 1], u64)> {
        let counts = self.0.lock().unwrap();
        counts.iter().map(|(outcome, &count)| ([("outcome", outcome.as_str())], count)).collect()
    }
}

impl<T> Default for Outcomes<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl From<End> for CloseOutcome {
    fn from(end: End) -> Self {
        match end {
            End::Stalled => Self::Stalled,
            _ if end.is_clean() => Self::Clean,
            _ => Self::Reset,
        }
    }
}

impl Outcome for CloseOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Reset => "reset",
            Self::Stalled => "stalled",
        }
    }
}

impl ConnectionCount {
    pub(crate) fn guard(&self) -> CountGuard {
        CountGuard { _counted: Arc::clone(&self.0) }
    }

    pub(crate) fn get(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

//! Counts the passes of all controllers in the process.
//!
//! A queue lasts only for one term as the leader, and a counter must outlast that.

use std::collections::BTreeMap;
use std::sync::Mutex;

/// By the controller's name and the outcome.
pub(crate) type Counts = BTreeMap<(&'static str, Outcome), u64>;

static COUNTS: Mutex<Counts> = Mutex::new(BTreeMap::new());

/// How a pass has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Ok,
    Stale,
    Failed,
}

impl Outcome {
    /// The value of the `outcome` label in the metrics.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Stale => "stale",
            Self::Failed => "failed",
        }
    }
}

pub(crate) fn counts() -> Counts {
    COUNTS.lock().unwrap().clone()
}

/// Starts each of the controller's counts at zero, so that `increase()` sees its first step.
pub(super) fn declare(controller: &'static str) {
    let mut counts = COUNTS.lock().unwrap();
    for outcome in [Outcome::Ok, Outcome::Stale, Outcome::Failed] {
        counts.entry((controller, outcome)).or_default();
    }
}

pub(super) fn count(controller: &'static str, outcome: Outcome) {
    *COUNTS.lock().unwrap().entry((controller, outcome)).or_default() += 1;
}

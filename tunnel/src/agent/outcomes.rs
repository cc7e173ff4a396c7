//! What the agent counts. The texts are values of labels in its metrics.

use crate::counters::Outcome;

/// How an attempt to reach a hub has turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DialOutcome {
    Connected,
    /// There is a tunnel to that hub already.
    Duplicate,
    Failed,
}

/// What has become of a stream that a hub asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StreamOutcome {
    Opened,
    TargetUnreachable,
    /// The hub reset the stream before a target had accepted.
    Cancelled,
    /// The hub asked for something that the agent does not list.
    Forbidden,
}

impl Outcome for DialOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Duplicate => "duplicate",
            Self::Failed => "failed",
        }
    }
}

impl Outcome for StreamOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::TargetUnreachable => "target_unreachable",
            Self::Cancelled => "cancelled",
            Self::Forbidden => "forbidden",
        }
    }
}

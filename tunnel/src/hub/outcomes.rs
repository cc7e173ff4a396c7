//! What the hub counts. The texts are values of labels in its metrics, and of fields in its log.

use seedgate_core::End;

use crate::counters::Outcome;

/// What has become of a connection to the agents' port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HandshakeOutcome {
    Accepted,
    /// The agent has a tunnel to this hub already.
    Duplicate,
    UnknownCluster,
    ExpiredCertificate,
    BadCertificate,
    /// It is a scanner or a browser, for example.
    NotAnAgent,
    /// The agent did not take the first notice.
    NoticeRefused,
    TooManyAgents,
    /// The hub has no descriptors left for this cluster.
    HubFull,
    Evicted,
    Timeout,
}

/// What has become of a client's connection to a cluster's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ClientOutcome {
    Opened,
    TargetUnreachable,
    /// None of the cluster's agents lists the service.
    NotListed,
    NoAgent,
    TooManyConnections,
    /// The hub has no descriptors left for this cluster.
    HubFull,
    /// The connection ended while it waited for an agent.
    Ended(End),
}

impl Outcome for HandshakeOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Duplicate => "duplicate",
            Self::UnknownCluster => "unknown_cluster",
            Self::ExpiredCertificate => "expired_certificate",
            Self::BadCertificate => "bad_certificate",
            Self::NotAnAgent => "not_an_agent",
            Self::NoticeRefused => "bad_greeting",
            Self::TooManyAgents => "too_many_agents",
            Self::HubFull => "hub_full",
            Self::Evicted => "evicted",
            Self::Timeout => "timeout",
        }
    }
}

impl Outcome for ClientOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::TargetUnreachable => "target_unreachable",
            Self::NotListed => "not_listed",
            Self::NoAgent => "no_agent",
            Self::TooManyConnections => "too_many_connections",
            Self::HubFull => "hub_full",
            Self::Ended(end) => end.as_str(),
        }
    }
}

//! The types and reasons of all conditions that seedgate sets.
//!
//! A variant's name is the text that is stored. Users match on it, so no variant may be renamed.

use std::fmt;

/// The `type` of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConditionType {
    Ready,
    Reconciled,
    PodsReady,
    ServiceReady,
    HubReady,
    CertificatesReady,

    // The Gateway API's objects have these.
    Accepted,
    Programmed,
    ResolvedRefs,
    Conflicted,
}

/// The `reason` of a condition, of a named service, or of a GlobalService's member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    // Any resource may have these.
    NameTaken,
    WriteFailed,
    SecretNotFound,
    SecretUnreadable,
    /// The cache was behind. The next pass fixes that, so this reason never goes into a status.
    Stale,

    // A Proxy has these.
    Ready,
    Reconciled,
    InvalidSpec,
    RequestFailed,
    OldWorkloadInTheWay,
    PodsReady,
    NoPods,
    Progressing,
    ServiceReady,
    ServiceMissing,
    ServiceDeleted,
    NotSelected,
    AddressPending,
    Template,

    // A Proxy with a hub has these too.
    Available,
    Unavailable,
    Issued,
    InvalidCA,
    SigningFailed,

    // A RemoteCluster has these.
    Reachable,
    Unreachable,
    Unauthorized,
    InvalidKubeconfig,
    AddressDenied,
    Connected,
    NoAgent,
    NoHub,
    HubFull,
    DuplicateKey,

    // A named service has this, and those of its RemoteCluster.
    NotListed,

    // A GlobalService and its members have these.
    Serving,
    Degraded,
    InvalidSelector,
    NoMembers,
    NoEndpoints,
    Pending,
    NoKubeconfig,
    ServiceNotFound,
    NoAddress,
    NoPort,

    // The Gateway API's objects have these, and `Pending`. Its specification names them.
    Accepted,
    AddressNotAssigned,
    AddressNotUsable,
    BackendNotFound,
    HostnameConflict,
    Invalid,
    InvalidKind,
    InvalidParameters,
    InvalidRouteKinds,
    ListenersNotValid,
    NoConflicts,
    NoMatchingListenerHostname,
    NoMatchingParent,
    NoResources,
    NotAllowedByListeners,
    PortUnavailable,
    Programmed,
    ProtocolConflict,
    RefNotPermitted,
    ResolvedRefs,
    UnsupportedAddress,
    UnsupportedProtocol,
    UnsupportedValue,
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

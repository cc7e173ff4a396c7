//! The resources that users write.

#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

mod cluster;
mod global;
mod hub;

pub use cluster::RemoteCluster;
pub(super) use cluster::{KubeconfigRef, RemoteClusterStatus, TunnelStatus};
pub use global::GlobalService;
pub(super) use global::{GlobalServiceStatus, MemberStatus, ServiceRef};
pub use hub::HubSpec;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A DNS name, or `*.` and a DNS name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Hostname(
    #[schemars(
        length(max = 253),
        pattern(r"^(\*\.)?([-_a-zA-Z0-9]{1,63}\.)*[-_a-zA-Z0-9]{1,63}\.?$")
    )]
    pub(super) String,
);

//! The types of the resources that users write. They import nothing else of this crate.
//!
//! The doc comments of their fields become the descriptions in the CustomResourceDefinitions.

#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

mod conditions;
mod global_service;
mod hub;
pub(crate) mod json;
pub mod proxy;
mod remote_cluster;
mod values;

pub(crate) use conditions::{ConditionType, Reason};
pub use global_service::GlobalService;
pub(crate) use global_service::{MemberStatus, ServiceRef};
pub use hub::HubSpec;
pub use remote_cluster::RemoteCluster;
pub(crate) use remote_cluster::{
    KubeconfigRef, RemoteClusterStatus, TunnelService, TunnelServiceStatus, TunnelStatus,
};
pub use values::{is_dotted_name, status_address};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAME_RULE: &str = "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')";
const NAME_ADVICE: &str = "the name becomes a Service's: at most 63 lower-case letters, digits \
    and '-', starting with a letter";

/// How the proxy checks each address: `tcp`, or an HTTPS path such as `/readyz`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct HealthCheck(
    #[schemars(length(max = 256), pattern(r"^(tcp|/[!-~]*)$"))] pub(crate) String,
);

/// A DNS name, or `*.` and a DNS name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Hostname(
    #[schemars(
        length(max = 253),
        pattern(r"^(\*\.)?([-_a-zA-Z0-9]{1,63}\.)*[-_a-zA-Z0-9]{1,63}\.?$")
    )]
    pub(crate) String,
);

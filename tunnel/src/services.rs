//! Named services: what a tunnel carries beside the apiserver.

use serde::{Deserialize, Serialize};

/// The most named services of one cluster.
pub const MAX_SERVICES: usize = 16;

/// The version of the format of `services.json`.
const VERSION: u32 = 1;

/// The content of `services.json`. It is a file of its own, which older hubs ignore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceRegistry {
    version: u32,
    /// The services of all clusters.
    pub services: Vec<NamedService>,
}

/// A port on the hub that leads to one service of one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedService {
    /// The cluster's id in `clusters.json`.
    pub cluster: String,
    /// The name under which the agents list it.
    pub name: String,
    /// The port, which is open while the cluster's own is.
    pub port: u16,
}

impl Default for ServiceRegistry {
    fn default() -> Self {
        Self { version: VERSION, services: Vec::new() }
    }
}

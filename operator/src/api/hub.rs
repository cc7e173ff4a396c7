//! The `hub` section of a `Proxy`.

use std::time::Duration;

use schemars::JsonSchema;
use seedgate_core::config::{HostName, Target};
use serde::{Deserialize, Serialize};

use super::values::{MemorySize, PodTemplatePatch, Resources};

/// The hub, which the agents of clusters behind NAT dial through the proxy's SNI port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubSpec {
    /// The name that leads to the hub on the SNI port.
    #[schemars(
        length(max = 253),
        pattern(r"^([-a-z0-9]{1,63}\.)*[a-z]([-a-z0-9]{0,61}[a-z0-9])?$")
    )]
    pub(crate) hostname: String,
    /// The `host:port` that agents dial. By default, the hostname and the SNI port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 260), pattern(r"^([-.a-zA-Z0-9]+|\[[:.a-fA-F0-9]+\]):[0-9]{1,5}$"))]
    pub(crate) address: Option<String>,
    /// The number of pods. Each agent connects to each of them.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 1, max = 8))]
    pub(crate) replicas: u8,
    /// The resources of each pod.
    #[serde(default)]
    pub(crate) resources: Resources,
    /// The most memory that peers can make one pod hold. By default, half of its memory limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_buffer_memory: Option<MemorySize>,
    /// A strategic merge patch for the template of the hub's pods, whose container is called seedgate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pod_template: Option<PodTemplatePatch>,
    /// The certificates of the hub and of the agents.
    #[serde(default)]
    pub(crate) certificates: Certificates,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Certificates {
    /// How long a certificate is valid. It is renewed when half of that has passed.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "duration(self) >= duration('10s') && duration(self) <= duration('43800h')",
        "message": LIFETIME_RULE,
    }]))]
    pub(crate) lifetime: String,
    /// DNS names and addresses for the hub's certificate, besides the hostname.
    #[serde(rename = "additionalSANs")]
    #[schemars(length(max = 32), inner(length(max = 253), pattern(r"^(\*\.)?[-.:a-zA-Z0-9]+$")))]
    pub(crate) additional_sans: Vec<String>,
    /// A Secret of this namespace with the CA in `tls.crt` and `tls.key`. By default, the operator
    /// makes a self-signed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ca_secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretRef {
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub(crate) name: String,
}

const LIFETIME_RULE: &str = "must be a duration from 10s to 43800h, such as 720h";

/// Agents may be offline for half of this time without having to join again.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);

impl HubSpec {
    /// The first field that the API server would refuse, and its rule.
    pub(crate) fn broken_rule(&self) -> Option<(&'static str, &'static str)> {
        if !self.has_valid_hostname() {
            return Some(("hostname", "must be a DNS name in lower case"));
        }
        if self.address.as_ref().is_some_and(|address| address.parse::<Target>().is_err()) {
            return Some(("address", "must be host:port"));
        }
        if !(1..=8).contains(&self.replicas) {
            return Some(("replicas", "must be from 1 to 8"));
        }
        if self.max_buffer_memory.as_ref().is_some_and(|size| !size.is_valid()) {
            return Some(("maxBufferMemory", MemorySize::RULE));
        }
        if !self.certificates.has_valid_lifetime() {
            return Some(("certificates.lifetime", LIFETIME_RULE));
        }
        None
    }

    fn has_valid_hostname(&self) -> bool {
        let Ok(name) = self.hostname.parse::<HostName>() else { return false };
        name.wildcard_suffix().is_none() && name.as_str() == self.hostname
    }
}

impl Certificates {
    pub(crate) fn lifetime(&self) -> Duration {
        self.lifetime.parse::<kube::core::Duration>().map_or(DEFAULT_LIFETIME, Duration::from)
    }

    fn has_valid_lifetime(&self) -> bool {
        let Ok(given) = self.lifetime.parse::<kube::core::Duration>() else { return false };
        let allowed = Duration::from_secs(10)..=Duration::from_secs(43_800 * 3600);
        !given.is_negative() && allowed.contains(&Duration::from(given))
    }
}

impl Default for Certificates {
    fn default() -> Self {
        let lifetime = format!("{}h", DEFAULT_LIFETIME.as_secs() / 3600);
        Self { lifetime, additional_sans: Vec::new(), ca_secret_ref: None }
    }
}

fn default_replicas() -> u8 {
    2
}

//! What the agents have said of themselves, as a hub passes it on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::protocol::MAX_VERSION;

/// The version of the stored format.
const VERSION: u32 = 1;

/// The most different versions of agents, and of Kubernetes, that are stored. Agents choose these
/// texts, and the reports of all pods of a hub must fit into one ConfigMap.
const MAX_VERSIONS: usize = 128;

/// The most clusters that are read from one hub's reports. An operator gives a hub fewer.
const MAX_CLUSTERS: usize = 4096;

/// The reports of a hub's connected clusters. They are listed by port, which is shorter than an id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reports {
    /// By a cluster's port, the version of its agent that has been connected the longest.
    pub agents: BTreeMap<u16, String>,
    /// By a cluster's port, its version of Kubernetes.
    pub kubernetes: BTreeMap<u16, String>,
    /// The ports of the named services that a connected agent lists.
    pub listed: BTreeSet<u16>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    agents: PortsByVersion,
    kubernetes: PortsByVersion,
    listed: BTreeSet<u16>,
}

type PortsByVersion = BTreeMap<String, Vec<u16>>;

impl Reports {
    /// The ConfigMap's key for the reports of `pod`. No pod has an underscore in its name.
    pub fn key(pod: &str) -> String {
        format!("{pod}_agents")
    }

    /// The stored form, in which each version stands once.
    pub fn to_json(&self) -> String {
        let stored = Stored {
            version: VERSION,
            agents: group(&self.agents),
            kubernetes: group(&self.kubernetes),
            listed: self.listed.clone(),
        };
        serde_json::json!(stored).to_string()
    }

    /// Returns `None` for text that is not in a known version of the stored form.
    pub fn from_json(text: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(text).ok()?;
        (stored.version == VERSION).then(|| Self {
            agents: ungroup(stored.agents),
            kubernetes: ungroup(stored.kubernetes),
            listed: stored.listed,
        })
    }
}

/// Keeps the versions that the most clusters have.
fn group(versions: &BTreeMap<u16, String>) -> PortsByVersion {
    let mut grouped = PortsByVersion::new();
    for (&port, version) in versions {
        grouped.entry(version.clone()).or_default().push(port);
    }
    let mut commonest: Vec<_> = grouped.into_iter().collect();
    commonest.sort_by_key(|(_, ports)| Reverse(ports.len()));
    commonest.into_iter().take(MAX_VERSIONS).collect()
}

/// Each port gets a copy of its version, so a hub could else make one text take gigabytes.
fn ungroup(grouped: PortsByVersion) -> BTreeMap<u16, String> {
    let short = grouped.iter().filter(|(version, _)| version.len() <= MAX_VERSION);
    let each = short.flat_map(|(version, ports)| ports.iter().map(|&port| (port, version.clone())));
    each.take(MAX_CLUSTERS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stored_reports_take_little_memory_whatever_a_hub_writes() {
        let ports = Vec::from_iter(1..=u16::MAX);
        let stored = json!({
            "version": 1,
            "agents": { "x".repeat(600_000): ports, "1.0": [7] },
            "kubernetes": { "v1": ports },
            "listed": [],
        });
        let reports = Reports::from_json(&stored.to_string()).unwrap();
        assert!(reports.agents == [(7, "1.0".into())].into());
        assert_eq!(reports.kubernetes.len(), 4096);
    }
}

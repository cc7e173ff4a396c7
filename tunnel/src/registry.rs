//! The list of clusters that a hub serves.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::files::{self, BadFile, Files, REGISTRY};
use crate::tls::Identity;

/// The content of `clusters.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    /// How many hubs share the address that agents dial. An agent redials until it has met each.
    #[serde(default)]
    pub hubs: u8,
    /// The only clusters whose agents are let in.
    pub clusters: Vec<Cluster>,
}

/// One cluster behind a tunnel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// Unique, and never used for another cluster.
    pub id: String,
    /// For logs and metrics.
    pub name: String,
    /// The port that leads to the cluster while one of its agents is connected.
    pub port: u16,
    /// The newest certificate of its agents, in PEM. Any with the same subject and key stands for
    /// the cluster, and an agent that shows an older one is sent this.
    pub certificate: String,
}

impl Registry {
    /// Also returns each cluster's identity.
    pub(crate) fn read(files: &Files) -> Result<(Self, Vec<Identity>), BadFile> {
        let registry: Self = serde_json::from_str(files::text(files, REGISTRY)?)
            .map_err(|error| BadFile::new(REGISTRY, error))?;
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        let (mut ports, mut seen) = (HashSet::new(), HashSet::new());
        let mut identities = Vec::new();
        for cluster in &registry.clusters {
            let bad = |fault| BadFile::new(REGISTRY, format!("cluster {:?} {fault}", cluster.name));
            let identity = Identity::from_pem(&cluster.certificate)
                .ok_or_else(|| bad("has no certificate in PEM"))?;
            // It becomes the value of a label, which nothing escapes.
            if cluster.name.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
                return Err(bad("has a quote, backslash or control character in its name"));
            }
            if !ids.insert(&cluster.id) {
                return Err(bad("has the id of another"));
            }
            if cluster.name.is_empty() || !names.insert(&cluster.name) {
                return Err(bad("needs a name of its own"));
            }
            if cluster.port == 0 || !ports.insert(cluster.port) {
                return Err(bad("needs a port of its own"));
            }
            if !seen.insert(identity.clone()) {
                return Err(bad("has the certificate of another"));
            }
            identities.push(identity);
        }
        Ok((registry, identities))
    }
}

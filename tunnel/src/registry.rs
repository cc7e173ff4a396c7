//! The list of clusters that a hub serves.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::files::{self, BadFile, ClusterFault, Fault, Files, REGISTRY};
use crate::tls::Identity;

/// The content of `clusters.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    /// How many hubs share the address that agents dial. An agent redials until it has reached each.
    #[serde(default)]
    pub hubs: u8,
    /// The only clusters whose agents are let in.
    pub clusters: Vec<Cluster>,
}

/// One cluster behind a tunnel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// A unique id, which is never used for another cluster.
    pub id: String,
    /// The name in logs and metrics.
    pub name: String,
    /// The port that leads to the cluster while one of its agents is connected.
    pub port: u16,
    /// The newest certificate of its agents, in PEM. Any with the same subject and key stands for
    /// the cluster, and an agent that shows an older one is sent this.
    pub certificate: String,
}

impl Registry {
    /// Reads and checks the registry. It also returns each cluster's identity, in the same order.
    ///
    /// `known` has the identities of certificates that need not be parsed again.
    pub(crate) fn read(
        files: &Files,
        known: &HashMap<&str, &Identity>,
    ) -> Result<(Self, Vec<Identity>), BadFile> {
        let text = files::text(files, REGISTRY)?;
        let registry: Self =
            serde_json::from_str(text).map_err(|error| BadFile::other(REGISTRY, error))?;
        let mut taken = Taken::default();
        let mut identities = Vec::new();
        for cluster in &registry.clusters {
            let identity = taken.claim(cluster, known).map_err(|fault| {
                BadFile::new(REGISTRY, Fault::Cluster { name: cluster.name.clone(), fault })
            })?;
            identities.push(identity);
        }
        Ok((registry, identities))
    }
}

/// What the earlier clusters of a registry have, and no other may have.
#[derive(Default)]
struct Taken<'a> {
    ids: HashSet<&'a str>,
    names: HashSet<&'a str>,
    ports: HashSet<u16>,
    identities: HashSet<Identity>,
}

impl<'a> Taken<'a> {
    fn claim(
        &mut self,
        cluster: &'a Cluster,
        known: &HashMap<&str, &Identity>,
    ) -> Result<Identity, ClusterFault> {
        let Cluster { id, name, port, certificate } = cluster;
        let identity = match known.get(certificate.as_str()) {
            Some(&identity) => identity.clone(),
            None => Identity::from_pem(certificate).ok_or(ClusterFault::NoCertificate)?,
        };
        // The name goes into logs and labels, where it must read the same without any escaping.
        if name.contains(char::is_control) || name.contains(['"', '\\']) {
            return Err(ClusterFault::UnsafeName);
        }
        if self.ids.contains(id.as_str()) {
            return Err(ClusterFault::DuplicateId);
        }
        if name.is_empty() || self.names.contains(name.as_str()) {
            return Err(ClusterFault::NoOwnName);
        }
        if *port == 0 || self.ports.contains(port) {
            return Err(ClusterFault::NoOwnPort);
        }
        if self.identities.contains(&identity) {
            return Err(ClusterFault::DuplicateCertificate);
        }
        self.ids.insert(id);
        self.names.insert(name);
        self.ports.insert(*port);
        self.identities.insert(identity.clone());
        Ok(identity)
    }
}

//! Named services: what a tunnel carries beside the apiserver.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use seedgate_core::config::{BadName, Target};
use serde::{Deserialize, Serialize};

use crate::files::{self, BadFile, Fault, Files, REGISTRY, SERVICES};
use crate::registry::Cluster;

/// The most named services of one cluster.
pub const MAX_SERVICES: usize = 16;

/// The most characters of a service's name.
const MAX_NAME: usize = 32;

/// The name under which the hub asks for an agent's `--target`.
pub(crate) const APISERVER: &str = "apiserver";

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

/// One address of a service that an agent lists. It is written `NAME=HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceTarget {
    name: String,
    pub(crate) target: Target,
}

/// The text is no [`ServiceTarget`], or a list of them is too long.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct BadService(ListFault);

/// Checks that `services` has at most [`MAX_SERVICES`] different names.
pub fn check_list(services: &[ServiceTarget]) -> Result<(), BadService> {
    let names: BTreeSet<&str> = services.iter().map(ServiceTarget::name).collect();
    if names.len() > MAX_SERVICES {
        return Err(BadService(ListFault::TooMany(names.len())));
    }
    Ok(())
}

impl ServiceTarget {
    /// The name that a hub asks for.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for ServiceTarget {
    type Err = BadService;

    fn from_str(text: &str) -> Result<Self, BadService> {
        let (name, address) = text.split_once('=').ok_or(BadService(ListFault::NoName))?;
        check_name(name).map_err(|fault| BadService(ListFault::Name(name.into(), fault)))?;
        let target = address.parse().map_err(|error| BadService(ListFault::Address(error)))?;
        Ok(Self { name: name.into(), target })
    }
}

impl fmt::Display for ServiceTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.target)
    }
}

impl ServiceRegistry {
    /// Reads and checks the services of `clusters`. It returns them by their cluster's id.
    pub(crate) fn read(files: &Files, clusters: &[Cluster]) -> Result<ByCluster, BadFile> {
        let Ok(text) = files::text(files, SERVICES) else { return Ok(ByCluster::new()) };
        let ids: HashSet<&str> = clusters.iter().map(|cluster| cluster.id.as_str()).collect();
        let mut ports: HashSet<u16> = clusters.iter().map(|cluster| cluster.port).collect();
        let mut by_cluster = ByCluster::new();
        let mut of_unknown_clusters = Vec::new();
        for service in Self::parse(text)?.services {
            // A service that is left over must not keep its cluster from being revoked.
            if !ids.contains(service.cluster.as_str()) {
                of_unknown_clusters.push(service);
                continue;
            }
            let siblings = by_cluster.entry(service.cluster.clone()).or_default();
            if let Err(fault) = service.check(&ports, siblings) {
                let NamedService { cluster, name, .. } = service;
                return Err(BadFile::new(SERVICES, Fault::Service { cluster, name, fault }));
            }
            ports.insert(service.port);
            siblings.push(service);
        }
        if let Some(first) = of_unknown_clusters.first() {
            tracing::warn!(
                count = of_unknown_clusters.len(),
                first = first.name,
                cluster_id = first.cluster,
                "ignoring services in {SERVICES} that belong to no cluster in {REGISTRY}"
            );
        }
        Ok(by_cluster)
    }

    fn parse(text: &str) -> Result<Self, BadFile> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        // The version is read first, because another one may have other fields.
        let malformed = |error| BadFile::other(SERVICES, error);
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != VERSION {
            return Err(BadFile::new(SERVICES, Fault::UnknownVersion(version)));
        }
        serde_json::from_str(text).map_err(malformed)
    }
}

impl NamedService {
    fn check(&self, taken_ports: &HashSet<u16>, siblings: &[Self]) -> Result<(), ServiceFault> {
        check_name(&self.name).map_err(ServiceFault::Name)?;
        if siblings.iter().any(|other| other.name == self.name) {
            return Err(ServiceFault::DuplicateName);
        }
        if self.port == 0 || taken_ports.contains(&self.port) {
            return Err(ServiceFault::NoOwnPort(self.port));
        }
        if siblings.len() >= MAX_SERVICES {
            return Err(ServiceFault::TooMany);
        }
        Ok(())
    }
}

impl Default for ServiceRegistry {
    fn default() -> Self {
        Self { version: VERSION, services: Vec::new() }
    }
}

/// From a cluster's id to its services.
pub(crate) type ByCluster = HashMap<String, Vec<NamedService>>;

/// What is wrong with one entry of `services.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ServiceFault {
    #[error("has a name that {0}")]
    Name(NameFault),
    #[error("is listed twice")]
    DuplicateName,
    #[error("needs a port of its own, and can't have {0}")]
    NoOwnPort(u16),
    #[error("is one more than the {MAX_SERVICES} that a cluster may have")]
    TooMany,
}

/// Why a text can't be the name of a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NameFault {
    #[error(
        "must consist of lower-case letters, digits and '-', start with a letter, and not end in '-'"
    )]
    Malformed,
    #[error("is longer than {MAX_NAME} characters")]
    TooLong,
    #[error("is reserved for the cluster's apiserver")]
    Reserved,
}

pub(crate) fn check_name(name: &str) -> Result<(), NameFault> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let starts_with_letter = name.starts_with(|c: char| c.is_ascii_lowercase());
    if !starts_with_letter || name.ends_with('-') || !name.chars().all(is_allowed) {
        return Err(NameFault::Malformed);
    }
    if name.len() > MAX_NAME {
        return Err(NameFault::TooLong);
    }
    if name == APISERVER {
        return Err(NameFault::Reserved);
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum ListFault {
    #[error("a service is written NAME=HOST:PORT")]
    NoName,
    #[error("the name {0:?} {1}")]
    Name(String, NameFault),
    #[error("the address {0}")]
    Address(BadName),
    #[error("an agent can list at most {MAX_SERVICES} services, and these are {0}")]
    TooMany(usize),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_displayed_as_it_is_written() {
        let longest = format!("{}=db:1", "a".repeat(32));
        for text in ["a=10.0.0.1:80", "node-exporter2=[::1]:9100", &longest] {
            let service: ServiceTarget = text.parse().unwrap();
            assert_eq!(service.to_string(), text);
            assert!(text.starts_with(&format!("{}=", service.name())));
        }
    }

    #[test]
    fn a_bad_service_is_refused_with_the_cause() {
        let too_long = format!("{}=db:1", "a".repeat(33));
        for (text, cause) in [
            ("db:5432", "is written NAME=HOST:PORT"),
            ("=db:1", "the name \"\" must consist of"),
            ("1a=db:1", "must consist of"),
            ("a-=db:1", "must consist of"),
            ("aB=db:1", "must consist of"),
            ("a.b=db:1", "must consist of"),
            (&too_long, "is longer than 32 characters"),
            ("apiserver=db:1", "is reserved"),
            ("a=db", "the address \"db\" has no port"),
        ] {
            let message = text.parse::<ServiceTarget>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }

    #[test]
    fn the_limit_counts_names_and_not_addresses() {
        let list = |names: usize| -> Vec<ServiceTarget> {
            (0..40).map(|n| format!("s{}=db-{n}:1", n % names).parse().unwrap()).collect()
        };
        assert_eq!(check_list(&list(16)), Ok(()));
        let message = check_list(&list(17)).unwrap_err().to_string();
        assert_eq!(message, "an agent can list at most 16 services, and these are 17");
    }
}

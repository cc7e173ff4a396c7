//! Decides which clusters and named services a hub has room for, and gives them their ports.
//!
//! What is registered stays, and keeps its port. New clusters come next, and new services last.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use rcgen::{KeyPair, PublicKeyData};
use seedgate_tunnel::Cluster;
use seedgate_tunnel::services::NamedService;

use super::{HubSecret, by_id};
use crate::api::Reason;
use crate::controllers::hub::certificate::Certificate;
use crate::controllers::hub::renewal::Signing;
use crate::kube::conditions::Cause;

/// These ports are clear of the hub's own, and of the ephemeral range.
pub(super) const PORTS: Range<u16> = 10_000..30_000;

/// Nothing new is admitted beyond this.
pub(super) const MAX_REGISTRY_BYTES: usize = 960 << 10;

/// What is registered may grow by this much, since certificates vary in length. A Secret holds
/// 1 MiB, and the rest is for the hub's certificate and the CAs.
const GROWTH_BYTES: usize = 32 << 10;

/// What a cluster adds to its name and certificate when it is written as JSON.
const CLUSTER_OVERHEAD: usize = 128;

/// What a named service adds to its name and its cluster's ID.
const SERVICE_OVERHEAD: usize = 40;

/// A RemoteCluster that is to be in the hub's registry.
pub(crate) struct Registration {
    pub(crate) id: String,
    pub(crate) name: String,
    /// The key of its agents, and the subject of their certificate if they have one.
    pub(crate) key: KeyPair,
    pub(crate) subject: Option<String>,
    /// The port in its status, which outlasts the loss of the hub's Secret.
    pub(crate) port: Option<u16>,
    /// Its named services, each with the port in the status.
    pub(crate) services: Vec<(String, Option<u16>)>,
}

/// The ports and the bytes that are taken.
struct Room {
    ports: HashSet<u16>,
    last_port: u16,
    bytes: usize,
}

/// A cluster or a named service, with the port that it has or had.
struct Candidate<'a, T> {
    cluster: &'a Registration,
    item: T,
    is_registered: bool,
    port: Option<u16>,
}

impl HubSecret {
    /// Makes `registrations` the hub's clusters, in their order while there is room. Returns why
    /// each of the others is left out, by its ID.
    pub(crate) fn register(
        &mut self,
        registrations: &[Registration],
        signing: Signing,
    ) -> BTreeMap<String, Cause> {
        let former = std::mem::take(&mut self.registry.clusters);
        let former_services = self.service_ports();
        let mut room = Room::new(&former, &self.services.services, self.state.last_port);
        let mut clusters = room.clusters(registrations, &by_id(&former));
        let services = room.services(registrations, &former_services);
        room.start_rotation();
        // An older cluster that turns to a full hub must not push out one that is registered.
        clusters.sort_by_key(|candidate| !candidate.is_registered);

        let mut accepted = HashMap::new();
        let mut refused = BTreeMap::new();
        let mut key_holders = HashMap::new();
        for candidate in clusters {
            let Registration { id, name, key, .. } = candidate.cluster;
            // A hub refuses its whole registry if two clusters have one certificate.
            let holder = *key_holders.entry(key.subject_public_key_info()).or_insert(name);
            let admitted = if holder == name {
                room.admit(candidate, signing)
            } else {
                Err(duplicate(holder))
            };
            match admitted {
                Ok(cluster) => _ = accepted.insert(id, cluster),
                Err(cause) => _ = refused.insert(id.clone(), cause),
            }
        }
        self.services.services = services
            .into_iter()
            .filter(|candidate| accepted.contains_key(&candidate.cluster.id))
            .filter_map(|candidate| room.admit_service(&candidate))
            .collect();
        self.registry.clusters =
            registrations.iter().filter_map(|it| accepted.remove(&it.id)).collect();
        self.state.last_port = room.last_port;
        refused
    }
}

impl Room {
    fn new(clusters: &[Cluster], services: &[NamedService], last_port: u16) -> Self {
        let of_clusters = clusters.iter().map(|cluster| cluster.port);
        let ports = of_clusters.chain(services.iter().map(|service| service.port)).collect();
        Self { ports, last_port, bytes: 0 }
    }

    /// Each cluster, with its stored certificate.
    fn clusters<'a>(
        &mut self,
        registrations: &'a [Registration],
        former: &HashMap<&str, &Cluster>,
    ) -> Vec<Candidate<'a, Option<Certificate>>> {
        let candidate = |cluster: &'a Registration| {
            let entry = former.get(&*cluster.id);
            let stored = entry.and_then(|entry| Certificate::from_pem(&entry.certificate));
            Candidate {
                cluster,
                // A tenant's new key may be a large one, which must push out no other cluster.
                is_registered: stored.as_ref().is_some_and(|stored| stored.is_for(&cluster.key)),
                item: stored,
                port: entry.map(|entry| entry.port).or_else(|| self.reserve(cluster.port)),
            }
        };
        registrations.iter().map(candidate).collect()
    }

    /// Each named service, by its name. The bytes of those that are registered are taken at once.
    fn services<'a>(
        &mut self,
        registrations: &'a [Registration],
        former: &HashMap<String, BTreeMap<String, u16>>,
    ) -> Vec<Candidate<'a, &'a str>> {
        let mut candidates = Vec::new();
        for cluster in registrations {
            for (name, last_port) in &cluster.services {
                let registered = former.get(&cluster.id).and_then(|ports| ports.get(name)).copied();
                if registered.is_some() {
                    self.bytes += service_size(cluster, name);
                }
                candidates.push(Candidate {
                    cluster,
                    item: name.as_str(),
                    is_registered: registered.is_some(),
                    port: registered.or_else(|| self.reserve(*last_port)),
                });
            }
        }
        candidates
    }

    /// After the loss of the hub's Secret, new ports follow those in the statuses.
    fn start_rotation(&mut self) {
        if self.last_port == 0 {
            self.last_port = self.ports.iter().copied().max().unwrap_or_default();
        }
    }

    fn admit(
        &mut self,
        candidate: Candidate<Option<Certificate>>,
        signing: Signing,
    ) -> Result<Cluster, Cause> {
        let Registration { id, name, key, subject, .. } = candidate.cluster;
        let certificate =
            signing.agents_certificate(id, key, subject.as_deref(), candidate.item)?.to_pem();
        self.bytes += name.len() + certificate.len() + CLUSTER_OVERHEAD;
        let growth = if candidate.is_registered { GROWTH_BYTES } else { 0 };
        let port =
            self.port_within(MAX_REGISTRY_BYTES + growth, candidate.port).ok_or_else(hub_full)?;
        Ok(Cluster { id: id.clone(), name: name.clone(), port, certificate })
    }

    fn admit_service(&mut self, candidate: &Candidate<&str>) -> Option<NamedService> {
        let port = if candidate.is_registered {
            candidate.port?
        } else {
            self.bytes += service_size(candidate.cluster, candidate.item);
            self.port_within(MAX_REGISTRY_BYTES, candidate.port)?
        };
        Some(NamedService {
            cluster: candidate.cluster.id.clone(),
            name: candidate.item.into(),
            port,
        })
    }

    /// `port` or a new one, unless more than `most_bytes` are taken.
    fn port_within(&mut self, most_bytes: usize, port: Option<u16>) -> Option<u16> {
        if self.bytes > most_bytes {
            return None;
        }
        port.or_else(|| self.next_port())
    }

    /// Takes the port from a status again, if that is a valid one and still free.
    fn reserve(&mut self, port: Option<u16>) -> Option<u16> {
        let port = port.filter(|port| PORTS.contains(port) && !self.ports.contains(port))?;
        self.ports.insert(port);
        Some(port)
    }

    fn next_port(&mut self) -> Option<u16> {
        let later = self.last_port.saturating_add(1).max(PORTS.start)..PORTS.end;
        let port = later.chain(PORTS).find(|port| !self.ports.contains(port))?;
        self.ports.insert(port);
        self.last_port = port;
        Some(port)
    }
}

fn service_size(cluster: &Registration, name: &str) -> usize {
    cluster.id.len() + name.len() + SERVICE_OVERHEAD
}

fn duplicate(holder: &str) -> Cause {
    let message = format!(
        "its agents' key is that of the RemoteCluster {holder}: delete that one, or this one's \
         Secret to get a new key"
    );
    Cause::new(Reason::DuplicateKey, message)
}

fn hub_full() -> Cause {
    Cause::new(Reason::HubFull, "the hub has no room for another cluster: add a Proxy")
}

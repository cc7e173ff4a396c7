//! The hub's Secret: its certificate, whom it trusts, and its clusters with their ports. All of it
//! changes in one write, and each decision is a function of the old content and the time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rcgen::KeyPair;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY, REGISTRY};
use seedgate_tunnel::{Cluster, Registry};
use serde::{Deserialize, Serialize};

use super::signer::{Certificate, Signer, Subject, new_key};
use crate::kube::conditions::Fault;
use crate::kube::secret::{set_text, text};

/// Clear of the hub's own ports and of the ephemeral range.
const PORTS: Range<u16> = 10_000..30_000;

/// A Secret holds 1 MiB. The rest is for the hub's certificate and the CAs.
const MAX_REGISTRY: usize = 960 << 10;

/// What an entry adds to its name and certificate, when it is written as JSON.
const ENTRY_OVERHEAD: usize = 128;

/// The key of what only the operator needs.
const NOTES: &str = "signer.json";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Bundle {
    /// The present CA, then former ones.
    trust: Vec<Certificate>,
    pub(super) certificate: Option<Certificate>,
    key: String,
    pub(super) registry: Registry,
    notes: Notes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Notes {
    /// Ports are given in turn, so that a freed one rests for as long as possible.
    last_port: u16,
    /// The names in the hub's certificate.
    names: Vec<String>,
    /// When the last certificate that a former CA has signed expires.
    former_until: Option<Timestamp>,
}

/// A RemoteCluster that wants a place on the hub.
pub(super) struct Applicant {
    pub(super) id: String,
    pub(super) name: String,
    /// The key of its agents. `None` where it can't be read just now.
    pub(super) key: Option<KeyPair>,
    /// The port in its status, which outlasts the loss of the hub's Secret.
    pub(super) port: Option<u16>,
}

/// What certificates are made with.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    /// Without a signer nothing is renewed or added, but clusters are still removed.
    pub(super) signer: Result<&'a Signer, &'a Fault>,
    pub(super) lifetime: Duration,
    pub(super) now: Timestamp,
}

impl Bundle {
    /// Whatever can't be read is made anew.
    pub(super) fn read(secret: &Secret) -> Self {
        Self {
            trust: Certificate::all_from_pem(&text(secret, CA)).collect(),
            certificate: Certificate::from_pem(&text(secret, CERTIFICATE)),
            key: text(secret, KEY).into(),
            registry: serde_json::from_str(&text(secret, REGISTRY)).unwrap_or_default(),
            notes: serde_json::from_str(&text(secret, NOTES)).unwrap_or_default(),
        }
    }

    pub(super) fn write(&self, secret: &mut Secret) {
        set_text(secret, CA, self.trust());
        set_text(secret, CERTIFICATE, self.certificate.iter().map(Certificate::to_pem).collect());
        set_text(secret, KEY, self.key.clone());
        set_text(secret, REGISTRY, serde_json::json!(self.registry).to_string());
        set_text(secret, NOTES, serde_json::json!(self.notes).to_string());
    }

    pub(super) fn trust(&self) -> String {
        self.trust.iter().map(Certificate::to_pem).collect()
    }

    /// Brings the trusted CAs and the hub's certificate up to date. Call it before [`Self::admit`].
    pub(super) fn renew(&mut self, names: &[String], terms: Terms) -> Result<(), Fault> {
        let Terms { lifetime, now, .. } = terms;
        let signer = terms.signer.map_err(Fault::clone)?;
        if self.trust.first() != Some(signer.ca()) {
            self.trust.retain(|former| former != signer.ca());
            self.trust.insert(0, signer.ca().clone());
            let agents = self
                .registry
                .clusters
                .iter()
                .filter_map(|cluster| Certificate::from_pem(&cluster.certificate));
            let expiries = agents.chain(self.certificate.clone()).map(|signed| signed.expires());
            self.notes.former_until = expiries.max().max(self.notes.former_until);
        }
        if self.notes.former_until.is_none_or(|until| until < now) {
            self.trust.truncate(1);
            self.notes.former_until = None;
        }

        let key = KeyPair::from_pem(&self.key).ok();
        let keep = self.certificate.as_ref().zip(key).is_some_and(|(present, key)| {
            // Agents learn of a new CA through the tunnel, so the hub leaves the old one late.
            let margin = if signer.has_signed(present) { lifetime / 2 } else { lifetime / 4 };
            present.is_for(&key) && self.notes.names == names && terms.is_fresh(present, margin)
        });
        if !keep {
            let key = new_key()?;
            self.certificate = Some(signer.issue(Subject::Hub(names), &key, lifetime, now)?);
            self.key = key.serialize_pem();
            self.notes.names = names.into();
        }
        Ok(())
    }

    /// Makes `applicants` the hub's clusters, first come first served. Returns those left out.
    pub(super) fn admit(
        &mut self,
        applicants: &[Applicant],
        terms: Terms,
    ) -> BTreeMap<String, Fault> {
        let former = std::mem::take(&mut self.registry.clusters);
        let registered: HashMap<&str, &Cluster> =
            former.iter().map(|cluster| (&*cluster.id, cluster)).collect();
        let mut used: HashSet<u16> = former.iter().map(|cluster| cluster.port).collect();
        let kept = applicants.iter().map(|applicant| match registered.get(&*applicant.id) {
            Some(cluster) => Some(cluster.port),
            None => applicant.port.filter(|port| PORTS.contains(port) && used.insert(*port)),
        });
        let kept: Vec<Option<u16>> = kept.collect();
        if self.notes.last_port == 0 {
            self.notes.last_port = used.iter().copied().max().unwrap_or_default();
        }

        // An older cluster that turns to a full hub must not push out one that is on it.
        let mut queue: Vec<_> = applicants.iter().zip(kept).enumerate().collect();
        queue.sort_by_key(|(_, (applicant, _))| !registered.contains_key(&*applicant.id));
        let (mut admitted, mut refused, mut size) = (BTreeMap::new(), BTreeMap::new(), 0);
        for (place, (applicant, port)) in queue {
            let present = registered
                .get(&*applicant.id)
                .and_then(|cluster| Certificate::from_pem(&cluster.certificate));
            let entry = terms.certify(applicant, present).and_then(|certificate| {
                let full = || {
                    Fault::new("HubFull", "the hub has no room for another cluster: add a Proxy")
                };
                let (Applicant { id, name, .. }, certificate) = (applicant, certificate.to_pem());
                size += name.len() + certificate.len() + ENTRY_OVERHEAD;
                if size > MAX_REGISTRY {
                    return Err(full());
                }
                let port = port.or_else(|| self.next_port(&mut used)).ok_or_else(full)?;
                Ok(Cluster { id: id.clone(), name: name.clone(), port, certificate })
            });
            match entry {
                Ok(cluster) => _ = admitted.insert(place, cluster),
                Err(fault) => _ = refused.insert(applicant.id.clone(), fault),
            }
        }
        self.registry.clusters = admitted.into_values().collect();
        refused
    }

    fn next_port(&mut self, used: &mut HashSet<u16>) -> Option<u16> {
        let later = self.notes.last_port.saturating_add(1).max(PORTS.start)..PORTS.end;
        self.notes.last_port = later.chain(PORTS).find(|port| used.insert(*port))?;
        Some(self.notes.last_port)
    }
}

impl Terms<'_> {
    /// The certificate that a cluster's agents should have.
    fn certify(
        &self,
        applicant: &Applicant,
        present: Option<Certificate>,
    ) -> Result<Certificate, Fault> {
        let Some(key) = &applicant.key else {
            return present.ok_or_else(|| Fault::new("WriteFailed", "the agents have no key yet"));
        };
        match (present.filter(|present| present.is_for(key)), self.signer) {
            (Some(present), Err(_)) => Ok(present),
            (None, Err(fault)) => Err(fault.clone()),
            (Some(present), Ok(signer))
                if self.is_fresh(&present, self.lifetime / 2) && signer.has_signed(&present) =>
            {
                Ok(present)
            }
            (_, Ok(signer)) => {
                signer.issue(Subject::Cluster(&applicant.id), key, self.lifetime, self.now)
            }
        }
    }

    /// One that is valid for much too long dates from before the lifetime was shortened.
    fn is_fresh(&self, certificate: &Certificate, margin: Duration) -> bool {
        (margin..self.lifetime + self.lifetime / 4).contains(&certificate.remaining(self.now))
    }
}

#[cfg(test)]
#[path = "bundle_tests.rs"]
mod tests;

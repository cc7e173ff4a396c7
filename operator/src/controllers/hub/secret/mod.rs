//! The content of a hub's Secret: its certificate, the CAs that it trusts, and its clusters.
//!
//! All of it changes in one write, and each decision is a function of the old content and the time.

mod admission;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rcgen::KeyPair;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY, REGISTRY, SERVICES};
use seedgate_tunnel::services::ServiceRegistry;
use seedgate_tunnel::{Cluster, Registry};
use serde::{Deserialize, Serialize};

use super::certificate::Certificate;
use super::renewal::Signing;
use super::signer::{Signer, Subject, new_key};
use crate::api::Reason;
use crate::kube::conditions::{Cause, ConditionStatus};
use crate::kube::secret::{remove, set_text, text};
pub(super) use admission::Registration;

/// The Secret's key for the [`OperatorState`].
const OPERATOR_STATE: &str = "signer.json";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct HubSecret {
    /// The present CA, then former ones.
    trusted_cas: Vec<Certificate>,
    certificate: Option<Certificate>,
    key: String,
    pub(super) registry: Registry,
    services: ServiceRegistry,
    state: OperatorState,
}

/// What the operator must remember between passes, and the hub doesn't read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct OperatorState {
    /// Ports are given in turn, so that a freed one stays unused for as long as possible.
    last_port: u16,
    /// The names in the hub's certificate.
    names: Vec<String>,
    /// When the last certificate that a former CA has signed expires.
    former_until: Option<Timestamp>,
}

impl HubSecret {
    /// Whatever can't be read is left empty, and so is made again.
    pub(super) fn read(secret: &Secret) -> Self {
        Self {
            trusted_cas: Certificate::all_from_pem(&text(secret, CA)).collect(),
            certificate: Certificate::from_pem(&text(secret, CERTIFICATE)),
            key: text(secret, KEY).into(),
            registry: serde_json::from_str(&text(secret, REGISTRY)).unwrap_or_default(),
            services: serde_json::from_str(&text(secret, SERVICES)).unwrap_or_default(),
            state: serde_json::from_str(&text(secret, OPERATOR_STATE)).unwrap_or_default(),
        }
    }

    pub(super) fn write(&self, secret: &mut Secret) {
        set_text(secret, CA, self.trusted_cas_pem());
        set_text(secret, CERTIFICATE, self.certificate.iter().map(Certificate::to_pem).collect());
        set_text(secret, KEY, self.key.clone());
        set_text(secret, REGISTRY, serde_json::json!(self.registry).to_string());
        set_text(secret, OPERATOR_STATE, serde_json::json!(self.state).to_string());
        if self.services.services.is_empty() {
            remove(secret, SERVICES);
        } else {
            set_text(secret, SERVICES, serde_json::json!(self.services).to_string());
        }
    }

    /// By a cluster's ID, the port of each of its named services.
    pub(super) fn service_ports(&self) -> HashMap<String, BTreeMap<String, u16>> {
        let mut ports = HashMap::<_, BTreeMap<_, _>>::new();
        for service in &self.services.services {
            ports
                .entry(service.cluster.clone())
                .or_default()
                .insert(service.name.clone(), service.port);
        }
        ports
    }

    pub(super) fn trusted_cas_pem(&self) -> String {
        self.trusted_cas.iter().map(Certificate::to_pem).collect()
    }

    /// What the next pass signs with.
    pub(super) fn signing<'a>(
        &self,
        signer: Result<&'a Signer, &'a Cause>,
        lifetime: Duration,
        now: Timestamp,
    ) -> Signing<'a> {
        let is_new_ca = signer.is_ok_and(|signer| self.trusted_cas.first() != Some(signer.ca()));
        Signing { signer, lifetime, now, is_new_ca }
    }

    /// Brings the trusted CAs and the hub's certificate up to date. Call it before
    /// [`Self::register`], which replaces the certificates that a former CA has signed.
    pub(super) fn renew(&mut self, names: &[String], signing: Signing) -> Result<(), Cause> {
        let signer = signing.signer.map_err(Cause::clone)?;
        self.trust(signer.ca(), signing.now);
        if self.has_fresh_certificate(names, signer, signing) {
            return Ok(());
        }
        let key = new_key()?;
        let certificate = signer.issue(Subject::Hub(names), &key, signing.lifetime, signing.now)?;
        self.certificate = Some(certificate);
        self.key = key.serialize_pem();
        self.state.names = names.into();
        Ok(())
    }

    /// Says until when the certificates are valid.
    pub(super) fn validity(&self, signing: Signing) -> ConditionStatus {
        let ca = match signing.signer {
            Ok(signer) => signer.ca().expires(),
            Err(cause) => return ConditionStatus::False(cause.clone()),
        };
        let hub = self.certificate.as_ref().map_or(signing.now, Certificate::expires);
        let message = format!("the hub's certificate is valid until {hub}, and the CA until {ca}");
        ConditionStatus::yes(Reason::Issued, message)
    }

    /// Puts `ca` first, and keeps the former CAs until all that they have signed has expired.
    fn trust(&mut self, ca: &Certificate, now: Timestamp) {
        if self.trusted_cas.first() != Some(ca) {
            self.trusted_cas.retain(|former| former != ca);
            self.trusted_cas.insert(0, ca.clone());
            self.state.former_until = self.last_expiry().max(self.state.former_until);
        }
        if self.state.former_until.is_none_or(|until| until < now) {
            self.trusted_cas.truncate(1);
            self.state.former_until = None;
        }
    }

    /// When the last of the hub's and the agents' certificates expires.
    fn last_expiry(&self) -> Option<Timestamp> {
        let clusters = self.registry.clusters.iter();
        let agents = clusters.filter_map(|cluster| Certificate::from_pem(&cluster.certificate));
        agents.chain(self.certificate.clone()).map(|certificate| certificate.expires()).max()
    }

    fn has_fresh_certificate(&self, names: &[String], signer: &Signer, signing: Signing) -> bool {
        let Some(certificate) = &self.certificate else { return false };
        let Ok(key) = KeyPair::from_pem(&self.key) else { return false };
        // Agents learn of a new CA through the tunnel, so the hub leaves the old one late.
        let margin = if signer.has_signed(certificate) {
            signing.lifetime / 2
        } else {
            signing.lifetime / 4
        };
        certificate.is_for(&key)
            && self.state.names == names
            && signing.is_fresh(certificate, margin)
    }
}

pub(super) fn by_id(clusters: &[Cluster]) -> HashMap<&str, &Cluster> {
    clusters.iter().map(|cluster| (cluster.id.as_str(), cluster)).collect()
}

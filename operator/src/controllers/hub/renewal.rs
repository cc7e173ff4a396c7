//! Decides when a certificate is due for renewal.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::KeyPair;

use super::certificate::Certificate;
use super::signer::{Signer, Subject};
use crate::kube::conditions::Cause;

/// What certificates are made with.
#[derive(Clone, Copy)]
pub(super) struct Signing<'a> {
    /// Without a signer nothing is renewed or added, but clusters are still removed.
    pub(super) signer: Result<&'a Signer, &'a Cause>,
    pub(super) lifetime: Duration,
    pub(super) now: Timestamp,
    /// Whether the last pass had another CA. Otherwise it has left only certificates from this one,
    /// and their signatures, which take long to check, need no second look.
    pub(super) is_new_ca: bool,
}

impl Signing<'_> {
    /// The certificate for a cluster's agents: `stored`, or a new one. It keeps the `subject` that
    /// they have. Agents that have none get the cluster's `id`.
    pub(super) fn agents_certificate(
        &self,
        id: &str,
        key: &KeyPair,
        subject: Option<&str>,
        stored: Option<Certificate>,
    ) -> Result<Certificate, Cause> {
        let stored = stored.filter(|stored| stored.is_for(key));
        let stored_subject = stored.as_ref().and_then(Certificate::cluster_subject);
        let stored = stored.filter(|_| subject.is_none() || subject == stored_subject.as_deref());
        let subject = subject.or(stored_subject.as_deref()).unwrap_or(id);
        let signer = match self.signer {
            Ok(signer) => signer,
            Err(cause) => return stored.ok_or_else(|| cause.clone()),
        };
        if let Some(stored) = stored
            && self.is_fresh(&stored, self.lifetime / 2)
            && (!self.is_new_ca || signer.has_signed(&stored))
        {
            return Ok(stored);
        }
        signer.issue(Subject::Cluster(subject), key, self.lifetime, self.now)
    }

    /// Whether the certificate is valid for at least `margin`, but not for much too long. The
    /// latter dates from before the lifetime was shortened.
    pub(super) fn is_fresh(&self, certificate: &Certificate, margin: Duration) -> bool {
        let longest = self.lifetime + self.lifetime / 4;
        (margin..longest).contains(&certificate.remaining(self.now))
    }
}

//! An X.509 certificate, with the few questions that renewal asks of it.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{KeyPair, PublicKeyData};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::certificate::X509Certificate;

/// One certificate that is known to parse.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Certificate(CertificateDer<'static>);

impl Certificate {
    /// The first certificate of `text`.
    pub(super) fn from_pem(text: &str) -> Option<Self> {
        Self::all_from_pem(text).next()
    }

    pub(super) fn all_from_pem(text: &str) -> impl Iterator<Item = Self> {
        let blocks = CertificateDer::pem_slice_iter(text.as_bytes()).map_while(Result::ok);
        blocks.filter(|der| x509_parser::parse_x509_certificate(der).is_ok()).map(Self)
    }

    pub(super) fn to_pem(&self) -> String {
        let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", &*self.0), unix)
    }

    pub(super) fn expires(&self) -> Timestamp {
        let second = self.parsed().validity().not_after.timestamp();
        Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn remaining(&self, now: Timestamp) -> Duration {
        self.expires().duration_since(now).try_into().unwrap_or_default()
    }

    pub(super) fn is_for(&self, key: &KeyPair) -> bool {
        self.parsed().public_key().raw == key.subject_public_key_info()
    }

    /// The common name, if it has the form of a UID. No other is ever signed for a cluster, since a
    /// user's CA may also vouch for names that mean something elsewhere.
    pub(super) fn cluster_subject(&self) -> Option<String> {
        let parsed = self.parsed();
        let name = parsed.subject().iter_common_name().next()?.as_str().ok()?;
        let is_uid = name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        is_uid.then(|| name.into())
    }

    pub(super) fn der(&self) -> &CertificateDer<'static> {
        &self.0
    }

    pub(super) fn parsed(&self) -> X509Certificate<'_> {
        x509_parser::parse_x509_certificate(&self.0).expect("checked when it was made").1
    }
}

impl From<rcgen::Certificate> for Certificate {
    fn from(issued: rcgen::Certificate) -> Self {
        Self(issued.into())
    }
}

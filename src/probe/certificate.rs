//! What a server's certificate says. Nothing here knows the CA, so the chain is not checked.

use std::net::IpAddr;

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use serde::{Deserialize, Serialize};
use x509_parser::extensions::GeneralName;

/// A tenant chooses the certificate, so the list of its names is cut.
const MAX_NAMES: usize = 16;
const MAX_NAME_LENGTH: usize = 253;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Certificate {
    /// Whether it is valid for the name that was asked for.
    pub(crate) has_name: bool,
    /// The first of its DNS names and IP addresses.
    pub(crate) names: Vec<String>,
    pub(crate) not_before: Timestamp,
    pub(crate) not_after: Timestamp,
    pub(crate) sha256: String,
}

impl Certificate {
    /// `None` if `der` is no certificate.
    pub(super) fn read(der: &CertificateDer<'_>, name: &ServerName<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok()?;
        let names = alternatives.iter().flat_map(|extension| &extension.value.general_names);
        let verified =
            ParsedCertificate::try_from(der).and_then(|it| verify_server_name(&it, name));
        Some(Self {
            has_name: verified.is_ok(),
            names: names.filter_map(text).take(MAX_NAMES).collect(),
            // A certificate without an end is valid until a later second than `Timestamp` has.
            not_after: Timestamp::from_second(parsed.validity.not_after.timestamp())
                .unwrap_or(Timestamp::MAX),
            not_before: Timestamp::from_second(parsed.validity.not_before.timestamp()).ok()?,
            sha256: digest(&SHA256, der)
                .as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        })
    }
}

fn text(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.chars().take(MAX_NAME_LENGTH).collect()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

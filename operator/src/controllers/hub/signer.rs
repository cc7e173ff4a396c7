//! The certificate authority of one hub.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SignatureAlgorithm,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::certificate::X509Certificate;

use crate::kube::conditions::Fault;

/// The clock of a remote cluster may be behind by this much.
const BACKDATING: Duration = Duration::from_secs(3600);

/// Of a self-signed CA. It keeps its key when it is renewed, so what it has signed stays valid.
const CA_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Signer {
    issuer: Issuer<'static, CaKey>,
    ca: Certificate,
}

/// One X.509 certificate that is known to parse.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Certificate(CertificateDer<'static>);

/// Whom a certificate is for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The hub, with its DNS names and addresses.
    Hub(&'a [String]),
    /// The agents of the RemoteCluster with this UID.
    Cluster(&'a str),
}

impl Signer {
    /// Takes a CA in PEM. An intermediate will do: it becomes the trust anchor itself.
    pub(super) fn load(certificate: &str, key: &str, now: Timestamp) -> Result<Self, Fault> {
        let ca = Certificate::from_pem(certificate)
            .ok_or_else(|| bad_ca("tls.crt holds no certificate"))?;
        if !ca.parsed().is_ca() {
            return Err(bad_ca("tls.crt is not a CA: it lacks basicConstraints CA:TRUE"));
        }
        if ca.expires() <= now {
            return Err(bad_ca(format!("it expired at {}", ca.expires())));
        }
        let issuer = Issuer::from_ca_cert_der(&ca.0, CaKey::load(key, &ca)?).map_err(bad_ca)?;
        let signer = Self { issuer, ca };

        let sample = signer.issue(Subject::Cluster("sample"), &new_key()?, Duration::ZERO, now)?;
        if sample.parsed().issuer().as_raw() != signer.ca.parsed().subject().as_raw() {
            return Err(bad_ca(
                "its subject repeats or combines attributes, which the signer can't copy",
            ));
        }
        match signer.has_signed(&sample) {
            true => Ok(signer),
            false => Err(bad_ca("tls.key is not the key of tls.crt")),
        }
    }

    pub(super) fn ca(&self) -> &Certificate {
        &self.ca
    }

    pub(super) fn has_signed(&self, certificate: &Certificate) -> bool {
        let (certificate, ca) = (certificate.parsed(), self.ca.parsed());
        certificate.issuer() == ca.subject()
            && certificate.verify_signature(Some(ca.public_key())).is_ok()
    }

    pub(super) fn issue(
        &self,
        subject: Subject,
        key: &KeyPair,
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<Certificate, Fault> {
        // With one purpose each, no agent can pose as the hub.
        let (name, names, purpose) = match subject {
            Subject::Hub(names) => ("seedgate hub", names, ExtendedKeyUsagePurpose::ServerAuth),
            Subject::Cluster(uid) => (uid, &[][..], ExtendedKeyUsagePurpose::ClientAuth),
        };
        let mut params = params(name, names, lifetime, now)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        Ok(Certificate(params.signed_by(key, &self.issuer).map_err(cannot_sign)?.into()))
    }
}

/// A self-signed CA as certificate and key in PEM: the one given, until half of its life is over.
pub(super) fn self_signed(
    certificate: &str,
    key: &str,
    now: Timestamp,
) -> Result<(String, String), Fault> {
    let key = KeyPair::from_pem(key).or_else(|_| new_key())?;
    let fresh = |ca: &Certificate| ca.is_for(&key) && ca.remaining(now) > CA_LIFETIME / 2;
    if let Some(ca) = Certificate::from_pem(certificate).filter(fresh) {
        return Ok((ca.to_pem(), key.serialize_pem()));
    }
    let mut params = params("seedgate tunnel CA", &[], CA_LIFETIME, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok((params.self_signed(&key).map_err(cannot_sign)?.pem(), key.serialize_pem()))
}

pub(super) fn new_key() -> Result<KeyPair, Fault> {
    KeyPair::generate().map_err(cannot_sign)
}

fn params(
    name: &str,
    names: &[String],
    lifetime: Duration,
    now: Timestamp,
) -> Result<CertificateParams, Fault> {
    let mut params = CertificateParams::new(names).map_err(cannot_sign)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let now =
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_second().unsigned_abs());
    (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
    // rcgen would derive the serial number from the key, which renewals keep.
    let mut serial = [0; 16];
    SystemRandom::new().fill(&mut serial).map_err(cannot_sign)?;
    params.serial_number = Some(serial.to_vec().into());
    Ok(params)
}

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
        Timestamp::from_second(self.parsed().validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX)
    }

    pub(super) fn remaining(&self, now: Timestamp) -> Duration {
        self.expires().duration_since(now).try_into().unwrap_or_default()
    }

    pub(super) fn is_for(&self, key: &KeyPair) -> bool {
        self.parsed().public_key().raw == key.subject_public_key_info()
    }

    fn parsed(&self) -> X509Certificate<'_> {
        x509_parser::parse_x509_certificate(&self.0).expect("checked when it was made").1
    }
}

/// Signs with rustls, which also reads the PKCS #1 and SEC1 keys that cert-manager and OpenSSL
/// write. rcgen reads only PKCS #8.
struct CaKey {
    key: Arc<dyn rustls::sign::SigningKey>,
    scheme: SignatureScheme,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl CaKey {
    fn load(text: &str, ca: &Certificate) -> Result<Self, Fault> {
        let unusable = || bad_ca("tls.key holds no unencrypted RSA, P-256, P-384 or Ed25519 key");
        let der = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| unusable())?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der).map_err(|_| unusable())?;
        let known = [
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
        ];
        let usable = known.into_iter().find(|(scheme, _)| key.choose_scheme(&[*scheme]).is_some());
        let (scheme, algorithm) = usable.ok_or_else(unusable)?;
        let public = ca.parsed().public_key().subject_public_key.data.to_vec();
        Ok(Self { key, scheme, algorithm, public })
    }
}

impl PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signer = self.key.choose_scheme(&[self.scheme]);
        signer.and_then(|signer| signer.sign(message).ok()).ok_or(rcgen::Error::RemoteKeyError)
    }
}

fn bad_ca(cause: impl ToString) -> Fault {
    Fault::new("InvalidCA", format!("the CA is unusable: {}", cause.to_string()))
}

fn cannot_sign(cause: impl ToString) -> Fault {
    Fault::new("SigningFailed", format!("cannot make a certificate: {}", cause.to_string()))
}

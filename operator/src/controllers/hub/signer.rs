//! Issues the certificates of one hub and its agents, and makes a CA where the user gives none.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SignatureAlgorithm,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::certificate::Certificate;
use crate::api::Reason;
use crate::kube::conditions::Cause;

/// The clock of a remote cluster may be behind by this much.
const BACKDATING: Duration = Duration::from_secs(3600);

/// The lifetime of a self-signed CA. It keeps its key when it is renewed, so what it has signed
/// stays valid.
const CA_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Signer {
    issuer: Issuer<'static, CaKey>,
    ca: Certificate,
}

/// Whom a certificate is for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The hub, with its DNS names and addresses.
    Hub(&'a [String]),
    /// The agents of a RemoteCluster, with the UID that it had when they got their key.
    Cluster(&'a str),
}

impl Signer {
    /// Takes a CA in PEM. An intermediate will do: it becomes the trust anchor itself.
    pub(super) fn load(certificate: &str, key: &str, now: Timestamp) -> Result<Self, Cause> {
        let ca = Certificate::from_pem(certificate)
            .ok_or_else(|| invalid_ca("tls.crt holds no certificate"))?;
        if !ca.parsed().is_ca() {
            return Err(invalid_ca("tls.crt is not a CA: it lacks basicConstraints CA:TRUE"));
        }
        if ca.expires() <= now {
            return Err(invalid_ca(format!("it expired at {}", ca.expires())));
        }
        let issuer =
            Issuer::from_ca_cert_der(ca.der(), CaKey::load(key, &ca)?).map_err(invalid_ca)?;
        let signer = Self { issuer, ca };

        let sample = signer.issue(Subject::Cluster("sample"), &new_key()?, Duration::ZERO, now)?;
        if sample.parsed().issuer().as_raw() != signer.ca.parsed().subject().as_raw() {
            return Err(invalid_ca(
                "its subject repeats or combines attributes, which the signer can't copy",
            ));
        }
        if !signer.has_signed(&sample) {
            return Err(invalid_ca("tls.key is not the key of tls.crt"));
        }
        Ok(signer)
    }

    pub(super) fn ca(&self) -> &Certificate {
        &self.ca
    }

    pub(super) fn has_signed(&self, certificate: &Certificate) -> bool {
        let certificate = certificate.parsed();
        let ca = self.ca.parsed();
        certificate.issuer() == ca.subject()
            && certificate.verify_signature(Some(ca.public_key())).is_ok()
    }

    pub(super) fn issue(
        &self,
        subject: Subject,
        key: &KeyPair,
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<Certificate, Cause> {
        // With one purpose each, no agent can pose as the hub.
        let (name, names, purpose) = match subject {
            Subject::Hub(names) => ("seedgate hub", names, ExtendedKeyUsagePurpose::ServerAuth),
            Subject::Cluster(uid) => (uid, &[][..], ExtendedKeyUsagePurpose::ClientAuth),
        };
        let mut params = params(name, names, lifetime, now)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer).map_err(cannot_sign)?.into())
    }
}

/// A self-signed CA as certificate and key in PEM: the one given, until half of its life is over.
pub(super) fn self_signed(
    certificate: &str,
    key: &str,
    now: Timestamp,
) -> Result<(String, String), Cause> {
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

/// rcgen's default is P-384, with which a handshake or a pass takes several times as long.
pub(super) fn new_key() -> Result<KeyPair, Cause> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(cannot_sign)
}

fn params(
    name: &str,
    names: &[String],
    lifetime: Duration,
    now: Timestamp,
) -> Result<CertificateParams, Cause> {
    let mut params = CertificateParams::new(names).map_err(cannot_sign)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let now =
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_second().unsigned_abs());
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    // rcgen would derive the serial number from the key, which renewals keep.
    let mut serial = [0; 16];
    SystemRandom::new().fill(&mut serial).map_err(cannot_sign)?;
    params.serial_number = Some(serial.to_vec().into());
    Ok(params)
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
    fn load(text: &str, ca: &Certificate) -> Result<Self, Cause> {
        let unusable =
            || invalid_ca("tls.key holds no unencrypted RSA, P-256, P-384 or Ed25519 key");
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

fn invalid_ca(why: impl ToString) -> Cause {
    Cause::new(Reason::InvalidCA, format!("the CA is unusable: {}", why.to_string()))
}

fn cannot_sign(why: impl ToString) -> Cause {
    Cause::new(Reason::SigningFailed, format!("cannot make a certificate: {}", why.to_string()))
}

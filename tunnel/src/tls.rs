//! Mutual TLS 1.3. Sessions are never resumed, so each connection shows a valid certificate.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig, version};
use x509_parser::parse_x509_certificate;

use crate::files::{self, BadFile, CA, CERTIFICATE, Fault, Files, KEY};
use crate::protocol::ALPN;

/// The subject and public key of a certificate, which renewals keep.
///
/// With the key in it, whoever else can have the CA sign a certificate still can't be a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    subject: Vec<u8>,
    key: Vec<u8>,
}

/// One side's certificate and key, and whom it trusts.
pub(crate) struct Credentials {
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    pub(crate) identity: Identity,
    /// The certificate's first second, since the Unix epoch.
    pub(crate) issued: i64,
    /// The certificate's last second, since the Unix epoch.
    pub(crate) expires: i64,
}

impl Identity {
    pub(crate) fn of(certificate: &CertificateDer) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(certificate).ok()?;
        Some(Self {
            subject: parsed.subject().as_raw().into(),
            key: parsed.public_key().raw.into(),
        })
    }

    pub(crate) fn from_pem(text: &str) -> Option<Self> {
        let certificate = CertificateDer::from_pem_slice(text.as_bytes()).ok()?;
        Self::of(&certificate)
    }
}

impl Credentials {
    pub(crate) fn read(files: &Files) -> Result<Self, BadFile> {
        let mut roots = RootCertStore::empty();
        for ca in certificates(files, CA)? {
            roots.add(ca).map_err(|error| BadFile::other(CA, error))?;
        }
        let chain = certificates(files, CERTIFICATE)?;
        let key = PrivateKeyDer::from_pem_slice(files::text(files, KEY)?.as_bytes())
            .map_err(|_| BadFile::new(KEY, Fault::NoKey))?;

        let malformed = || BadFile::new(CERTIFICATE, Fault::MalformedCertificate);
        let identity = Identity::of(&chain[0]).ok_or_else(malformed)?;
        let (_, parsed) = parse_x509_certificate(&chain[0]).map_err(|_| malformed())?;
        let issued = parsed.validity().not_before.timestamp();
        let expires = parsed.validity().not_after.timestamp();
        Ok(Self { roots: Arc::new(roots), chain, key, identity, issued, expires })
    }

    pub(crate) fn for_hub(&self) -> Result<Arc<ServerConfig>, BadFile> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&version::TLS13])
            .expect("ring has TLS 1.3")
            .with_client_cert_verifier(self.agent_verifier()?)
            .with_single_cert(self.chain.clone(), self.key.clone_key())
            .map_err(bad_key)?;
        config.alpn_protocols = vec![ALPN.into()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    pub(crate) fn for_agent(&self) -> Result<Arc<ClientConfig>, BadFile> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&version::TLS13])
            .expect("ring has TLS 1.3")
            .with_root_certificates(Arc::clone(&self.roots))
            .with_client_auth_cert(self.chain.clone(), self.key.clone_key())
            .map_err(bad_key)?;
        config.alpn_protocols = vec![ALPN.into()];
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }

    /// Checks the certificate as a hub with the same CAs would.
    pub(crate) fn check_as_agent(&self) -> Result<(), BadFile> {
        let checked = self.agent_verifier()?.verify_client_cert(
            &self.chain[0],
            &self.chain[1..],
            UnixTime::now(),
        );
        checked.map(drop).map_err(|error| BadFile::other(CERTIFICATE, error))
    }

    fn agent_verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, BadFile> {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(Arc::clone(&self.roots), provider());
        // The hints would tell anyone who connects the names of the CAs.
        verifier.clear_root_hint_subjects().build().map_err(|error| BadFile::other(CA, error))
    }
}

/// A self-signed certificate with its key, which is also the only CA.
#[cfg(test)]
pub(crate) fn self_signed_files() -> Files {
    let issued = rcgen::generate_simple_self_signed(["hub.test".into()]).unwrap();
    Files::from([
        (CA.into(), issued.cert.pem()),
        (CERTIFICATE.into(), issued.cert.pem()),
        (KEY.into(), issued.signing_key.serialize_pem()),
    ])
}

/// The certificates in the file `name`, of which there must be at least one.
fn certificates(files: &Files, name: &str) -> Result<Vec<CertificateDer<'static>>, BadFile> {
    let pem = files::text(files, name)?.as_bytes();
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    match parsed {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(BadFile::new(name, Fault::NoCertificates)),
    }
}

fn bad_key(error: rustls::Error) -> BadFile {
    match error {
        rustls::Error::InconsistentKeys(_) => BadFile::new(KEY, Fault::WrongKey),
        rustls::Error::InvalidCertificate(error) => BadFile::other(CERTIFICATE, error),
        error => BadFile::other(KEY, error),
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; what is tunnelled has its own TLS"
)]
fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // AES-128 has fewer rounds than AES-256, and P-256 and X25519 are no stronger.
    let preferred = rustls::CipherSuite::TLS13_AES_128_GCM_SHA256;
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != preferred);
    Arc::new(provider)
}

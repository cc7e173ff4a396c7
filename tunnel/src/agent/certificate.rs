//! The agent's certificate and CAs, which both its files and a hub may replace.

use std::sync::Arc;

use rustls::ClientConfig;

use crate::files::{BadFile, CA, CERTIFICATE, Files};
use crate::protocol::Notice;
use crate::tls::Credentials;

/// The agent's files, with what was parsed from them.
pub(super) struct ClientTls {
    pub(super) files: Files,
    pub(super) credentials: Credentials,
    pub(super) config: Arc<ClientConfig>,
}

impl ClientTls {
    pub(super) fn read(files: Files) -> Result<Self, BadFile> {
        let credentials = Credentials::read(&files)?;
        let config = credentials.for_agent()?;
        Ok(Self { files, credentials, config })
    }

    /// The same key with the certificate and CAs of `notice`, unless they are the same or older.
    ///
    /// A certificate that no hub would accept is an error.
    pub(super) fn renewed(&self, notice: &Notice) -> Result<Option<Self>, BadFile> {
        let mut files = self.files.clone();
        files.insert(CERTIFICATE.into(), notice.certificate.clone());
        files.insert(CA.into(), notice.ca.clone());
        if files == self.files {
            return Ok(None);
        }
        let renewed = Self::read(files)?;
        if renewed.is_older_than(self) {
            return Ok(None);
        }
        renewed.credentials.check_as_agent()?;
        Ok(Some(renewed))
    }

    /// Whether `other` is a renewal of this certificate.
    ///
    /// An older one turns up when a hub lags behind another, or when someone applies the first
    /// manifests again.
    pub(super) fn is_older_than(&self, other: &Self) -> bool {
        self.credentials.identity == other.credentials.identity
            && self.credentials.issued < other.credentials.issued
    }
}

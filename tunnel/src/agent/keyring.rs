//! The agent's certificate, which both its files and the hub may replace.

use std::sync::Arc;

use rustls::ClientConfig;

use crate::files::{BadFile, CA, CERTIFICATE, Files};
use crate::protocol::Notice;
use crate::tls::Credentials;

pub(super) struct Keyring {
    pub(super) files: Files,
    pub(super) credentials: Credentials,
    pub(super) tls: Arc<ClientConfig>,
}

impl Keyring {
    pub(super) fn read(files: Files) -> Result<Self, BadFile> {
        let credentials = Credentials::read(&files)?;
        Ok(Self { tls: credentials.for_agent()?, credentials, files })
    }

    /// With what a hub has sent, if that is news. One that would not work is an error.
    pub(super) fn renewed(&self, notice: &Notice) -> Result<Option<Self>, BadFile> {
        let mut files = self.files.clone();
        files.insert(CERTIFICATE.into(), notice.certificate.clone());
        files.insert(CA.into(), notice.ca.clone());
        if files == self.files {
            return Ok(None);
        }
        let renewed = Self::read(files)?;
        if renewed.is_behind(self) {
            return Ok(None);
        }
        renewed.credentials.check_as_agent()?;
        Ok(Some(renewed))
    }

    /// A hub may lag behind another, and someone may apply the first manifests again.
    pub(super) fn is_behind(&self, other: &Self) -> bool {
        self.credentials.identity == other.credentials.identity
            && self.credentials.issued < other.credentials.issued
    }
}

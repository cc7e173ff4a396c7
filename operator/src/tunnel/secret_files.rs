//! Gives the hub and the agent their keys and certificates straight from a Secret.
//!
//! The Secret is watched rather than mounted, because the kubelet would take a minute to pass on a
//! revocation.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use seedgate_tunnel::files::Files;
use tokio::sync::Notify;

use crate::kube::apply::Writer;
use crate::kube::cache::Cache;
use crate::kube::conditions::Cause;
use crate::kube::secret::{self, set_text, text};

/// A Secret in the client's namespace, read as files.
pub struct SecretFiles {
    name: String,
    namespace: String,
    secrets: Cache<Secret>,
    changed: Arc<Notify>,
    /// What the last read returned, and so what a write may replace.
    last_read: Option<Arc<Secret>>,
}

/// A Secret could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct SecretError(Failure);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Read(Cause),
    #[error(transparent)]
    Write(Cause),
    #[error("the Secret {name} has not been read")]
    WriteBeforeRead { name: String },
}

impl SecretFiles {
    /// Starts to watch the Secret `name`.
    pub fn follow(client: &Client, name: &str) -> Self {
        let namespace = client.default_namespace().to_owned();
        let changed = Arc::new(Notify::new());
        let secrets = Cache::one(client, &namespace, name, &changed);
        Self { name: name.into(), namespace, secrets, changed, last_read: None }
    }

    /// Waits for the first look at the Secret, or for a change. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Files, SecretError> {
        self.changed.notified().await;
        let found = secret::find(&self.secrets, &self.namespace, &self.name)
            .map_err(|cause| SecretError(Failure::Read(cause)))?;
        let keys = found.data.iter().flat_map(|data| data.keys());
        let files = keys.map(|key| (key.clone(), text(&found, key).into())).collect();
        self.last_read = Some(found);
        Ok(files)
    }

    /// Stores `files`, unless the Secret has changed since it was last read.
    pub async fn write(&self, files: &Files) -> Result<(), SecretError> {
        let Some(last_read) = &self.last_read else {
            return Err(SecretError(Failure::WriteBeforeRead { name: self.name.clone() }));
        };
        let mut patch = Secret::default();
        patch.metadata.resource_version = last_read.metadata.resource_version.clone();
        for (key, text) in files {
            set_text(&mut patch, key, text.clone());
        }
        Writer::<Secret>::namespaced(self.secrets.client(), &self.namespace, &self.name)
            .patch(patch)
            .await
            .map_err(|error| SecretError(Failure::Write(error.into())))
    }
}

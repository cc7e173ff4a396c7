//! What the pods of the hub and the agent need of the cluster that they run in.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use seedgate_tunnel::Connected;
use seedgate_tunnel::files::Files;
use serde_json::json;
use tokio::sync::{Notify, watch};

use crate::kube::apply::call;
use crate::kube::cache::Cache;
use crate::kube::secret::{self, set_text, text};

/// A report is repeated, because the operator removes one from a pod it doesn't know yet.
const REPEAT: Duration = Duration::from_secs(5);
/// The least time between two reports, so that a storm of agents makes few writes.
const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(1);

/// A Secret in the client's namespace, read as files.
///
/// It is watched rather than mounted: kubelet would take a minute to pass on a revocation.
pub struct SecretFiles {
    name: String,
    namespace: String,
    secrets: Cache<Secret>,
    changed: Arc<Notify>,
    /// What the last read returned, and so what a write may replace.
    read: Option<Arc<Secret>>,
}

/// A Secret could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SecretError(String);

impl SecretFiles {
    /// Starts to follow the Secret `name`.
    pub fn follow(client: &Client, name: &str) -> Self {
        let (namespace, changed) = (client.default_namespace().to_owned(), Arc::new(Notify::new()));
        let secrets = Cache::one(client, &namespace, name, &changed);
        Self { name: name.into(), namespace, secrets, changed, read: None }
    }

    /// Waits for the first look at the Secret, or for a change. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Files, SecretError> {
        self.changed.notified().await;
        let found = secret::find(&self.secrets, &self.namespace, &self.name);
        let found = self.read.insert(found.map_err(|fault| SecretError(fault.message))?);
        let keys = found.data.iter().flat_map(|data| data.keys());
        Ok(keys.map(|key| (key.clone(), text(found, key).into())).collect())
    }

    /// Stores `files`, unless the Secret has changed since it was last read.
    pub async fn write(&self, files: &Files) -> Result<(), SecretError> {
        let Some(read) = &self.read else {
            return Err(SecretError(format!("the Secret {} has not been read", self.name)));
        };
        let mut patch = Secret::default();
        patch.metadata.resource_version = read.metadata.resource_version.clone();
        files.iter().for_each(|(key, text)| set_text(&mut patch, key, text.clone()));
        let (api, options, patch) =
            (self.secrets.api(&self.namespace), PatchParams::default(), Patch::Merge(patch));
        let written =
            call::<Secret, _>("patch", &self.name, api.patch(&self.name, &options, &patch)).await;
        written.map(drop).map_err(|fault| SecretError(fault.message))
    }
}

/// Keeps the key `pod` of the ConfigMap `name` up to date with a hub's connected clusters.
pub async fn report(
    client: Client,
    name: String,
    pod: String,
    mut connected: watch::Receiver<Connected>,
) {
    let (api, options) = (Api::<ConfigMap>::default_namespaced(client), PatchParams::default());
    let mut complaint = None;
    loop {
        let clusters = connected.borrow_and_update().clone();
        let report = (!clusters.is_empty()).then(|| json!(clusters).to_string());
        let rest = if report.is_some() { REPEAT } else { Duration::MAX };
        let patch = Patch::Merge(json!({ "data": { &pod: report } }));
        let fault =
            call::<ConfigMap, _>("patch", &name, api.patch_metadata(&name, &options, &patch))
                .await
                .err();
        if let Some(fault) = fault.as_ref().filter(|_| fault != complaint) {
            tracing::warn!("cannot report the connected clusters: {fault}");
        }
        let rest = if fault.is_some() { RETRY } else { rest };
        complaint = fault;
        tokio::time::sleep(PACE).await;
        if let Ok(Err(_)) = tokio::time::timeout(rest, connected.changed()).await {
            return;
        }
    }
}

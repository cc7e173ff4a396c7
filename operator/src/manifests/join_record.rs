//! What the operator notes beside the agents' key, so that it is in every backup of their Secret.

use k8s_openapi::api::core::v1::Secret;
use seedgate_tunnel::files::CERTIFICATE;
use serde::{Deserialize, Serialize};

use super::agent::RELEASED_NAME;
use crate::api::proxy::Name;
use crate::kube::secret::{set_text, text};

/// The Secret's key for the record.
const KEY: &str = "join.json";

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JoinRecord {
    version: u32,
    /// The name of the agents' objects in the remote cluster.
    pub(crate) agent_name: String,
    /// The Proxy whose hub the agents trust, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proxy: Option<String>,
    /// The UID of the Secret that it was written to. One that has another UID has been restored.
    #[serde(rename = "secretUID", skip_serializing_if = "Option::is_none")]
    pub(crate) secret_uid: Option<String>,
}

impl JoinRecord {
    pub(crate) fn new(agent_name: String) -> Self {
        Self { version: VERSION, agent_name, proxy: None, secret_uid: None }
    }

    /// A Secret gets its record with its first certificate. One with a certificate alone is from
    /// the first release.
    pub(crate) fn read(secret: &Secret) -> Option<Self> {
        let stored = text(secret, KEY);
        if stored.is_empty() && !text(secret, CERTIFICATE).is_empty() {
            return Some(Self::new(RELEASED_NAME.into()));
        }
        let record: Self = serde_json::from_str(&stored).ok()?;
        Name::is_valid(&record.agent_name).then_some(record)
    }

    pub(crate) fn write(&self, secret: &mut Secret) {
        set_text(secret, KEY, serde_json::to_string(self).expect("it has only text and a number"));
    }
}

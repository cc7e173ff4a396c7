//! Writes the Secret for a cluster's agents, which is in the cluster's namespace.
//!
//! Tenants may be able to write it, so the key is all that the operator ever reads from it.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use rcgen::KeyPair;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY};

use super::signer::new_key;
use crate::api::{Reason, RemoteCluster};
use crate::controllers::context::Context;
use crate::kube::conditions::Cause;
use crate::kube::secret::{set_text, text};
use crate::manifests::hub::agent_secret_name;

/// The agents' key. A new one is stored before it is certified, so none is ever lost.
pub(super) async fn ensure_key(
    context: &Context,
    cluster: &RemoteCluster,
) -> Result<KeyPair, Cause> {
    let add_missing_key = |secret: &mut Secret| {
        if KeyPair::from_pem(&text(secret, KEY)).is_ok() {
            return;
        }
        if let Ok(key) = new_key() {
            secret.data = None;
            set_text(secret, KEY, key.serialize_pem());
        }
    };
    let name = agent_secret_name(&cluster.name_any());
    let stored = context.secrets.apply(cluster, &name, add_missing_key).await?;
    KeyPair::from_pem(&text(&stored, KEY))
        .map_err(|_| Cause::new(Reason::SigningFailed, "cannot make a key"))
}

/// Stores the certificate and the CAs beside the key, for `seedgate join`.
pub(super) async fn store_certificate(
    context: &Context,
    cluster: &RemoteCluster,
    certificate: &str,
    trusted_cas: &str,
) -> Result<(), Cause> {
    let edit = |secret: &mut Secret| {
        set_text(secret, CERTIFICATE, certificate.into());
        set_text(secret, CA, trusted_cas.into());
    };
    context.secrets.apply(cluster, &agent_secret_name(&cluster.name_any()), edit).await?;
    Ok(())
}

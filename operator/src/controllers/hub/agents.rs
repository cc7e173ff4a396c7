//! The Secret of a cluster's agents, in the cluster's namespace.
//!
//! Tenants may be able to write it, so the key is all that is ever read from it.

use kube::ResourceExt;
use rcgen::KeyPair;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY};

use super::signer::new_key;
use crate::api::RemoteCluster;
use crate::controllers::world::World;
use crate::kube::conditions::Fault;
use crate::kube::secret::{set_text, text};

pub(crate) fn agent_secret(cluster: &str) -> String {
    format!("{cluster}-agent")
}

/// The agents' key. A new one is stored before it is certified, so none is ever lost.
pub(super) async fn key(world: &World, cluster: &RemoteCluster) -> Result<KeyPair, Fault> {
    let name = agent_secret(&cluster.name_any());
    let stored = world.secrets.put(cluster, &name, |secret| {
        if KeyPair::from_pem(&text(secret, KEY)).is_err()
            && let Ok(key) = new_key()
        {
            secret.data = None;
            set_text(secret, KEY, key.serialize_pem());
        }
    });
    let key = KeyPair::from_pem(&text(&*stored.await?, KEY));
    key.map_err(|_| Fault::new("SigningFailed", "cannot make a key"))
}

/// Stores the certificate and the CAs beside the key, for `seedgate join`.
pub(super) async fn hand_out(
    world: &World,
    cluster: &RemoteCluster,
    certificate: &str,
    trust: &str,
) -> Result<(), Fault> {
    let name = agent_secret(&cluster.name_any());
    let stored = world.secrets.put(cluster, &name, |secret| {
        set_text(secret, CERTIFICATE, certificate.into());
        set_text(secret, CA, trust.into());
    });
    stored.await.map(drop)
}

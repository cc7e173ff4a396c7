//! Finds a hub's CA, either in the user's Secret or in one that the operator makes.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use seedgate_tunnel::files::{CERTIFICATE, KEY};
use tokio::sync::Notify;

use super::kept_secret;
use super::signer::{Signer, self_signed};
use crate::api::proxy::Proxy;
use crate::api::{HubSpec, Reason};
use crate::controllers::context::Context;
use crate::controllers::monitor::{Monitors, Sender};
use crate::kube::cache::Cache;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::secret::{self, set_text, text};
use crate::manifests::hub::ca_secret_key;

/// The watches on the Secrets in which users give their own CAs.
pub(crate) type CaSecrets = Monitors<Key, Result<Arc<Secret>, Cause>>;

/// Returns `None` until the watch on a user's Secret has had its first answer.
pub(super) async fn signer(
    context: &Context,
    ca_secrets: &CaSecrets,
    proxy: &Proxy,
    spec: &HubSpec,
) -> Option<Result<Signer, Cause>> {
    let now = Timestamp::now();
    let owner = Key::of(proxy);
    let secret = match &spec.certificates.ca_secret_ref {
        Some(given) => {
            let key = Key::new(proxy.namespace_or_default(), &given.name);
            ca_secrets
                .latest(&owner, key.clone(), |sender| watch(context.client.clone(), key, sender))?
        }
        None => apply_self_signed(context, &owner, now).await,
    };
    Some(secret.and_then(|ca| Signer::load(&text(&ca, CERTIFICATE), &text(&ca, KEY), now)))
}

/// Fails if the operator's CA could not be stored. A watch shows when another fault has gone.
pub(super) fn retry_if_unwritten(signer: Result<Signer, Cause>) -> Result<(), Cause> {
    match signer {
        Err(cause) if matches!(cause.reason, Reason::WriteFailed | Reason::NameTaken) => Err(cause),
        _ => Ok(()),
    }
}

async fn watch(client: Client, key: Key, sender: Sender<Result<Arc<Secret>, Cause>>) {
    let (namespace, name) = key.parts();
    let changed = Arc::new(Notify::new());
    let secrets = Cache::<Secret>::one(&client, namespace, name, &changed);
    loop {
        changed.notified().await;
        sender.send(secret::find(&secrets, namespace, name));
    }
}

/// Makes or renews the operator's CA. It has a Secret of its own, which the hub may not read.
async fn apply_self_signed(
    context: &Context,
    proxy: &Key,
    now: Timestamp,
) -> Result<Arc<Secret>, Cause> {
    let mut renewed = Ok(());
    let renew = |ca: &mut Secret| match self_signed(&text(ca, CERTIFICATE), &text(ca, KEY), now) {
        Ok((certificate, key)) => {
            set_text(ca, CERTIFICATE, certificate);
            set_text(ca, KEY, key);
        }
        Err(cause) => renewed = Err(cause),
    };
    let stored = kept_secret::apply(context, proxy, &ca_secret_key(proxy), renew).await;
    renewed.and(stored)
}

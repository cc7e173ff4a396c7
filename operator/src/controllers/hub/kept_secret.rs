//! Writes the two Secrets of a hub, which outlive its Proxy.
//!
//! Agents trust the CA in them, and a cluster behind NAT can't be reached to be told of another.
//! So these Secrets have no owner, and nothing but a person deletes them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use crate::api::proxy::Proxy;
use crate::controllers::context::Context;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::owned::{controller_key, is_orphan, name_taken, remove_controller};
use crate::manifests::hub::{ca_secret_key, secret_key};

/// Creates or updates the Secret `key` of `proxy`, as `edit` leaves it.
pub(super) async fn apply(
    context: &Context,
    proxy: &Key,
    key: &Key,
    edit: impl FnOnce(&mut Secret),
) -> Result<Arc<Secret>, Cause> {
    let next = |stored: Option<&Secret>| {
        let mut secret = match stored {
            None => Secret::default(),
            Some(stored) if is_orphan(stored) || is_owned_by(stored, proxy) => stored.clone(),
            Some(_) => return Err(name_taken("Secret", key.parts().1)),
        };
        remove_controller(&mut secret);
        edit(&mut secret);
        Ok(secret)
    };
    context.secrets.write(key, next).await
}

/// Takes the owner off the Secrets of `proxy`. The first release has given them one.
pub(super) async fn release_all(context: &Context, proxy: &Key) -> Result<(), Cause> {
    for key in [ca_secret_key(proxy), secret_key(proxy)] {
        if context.secrets.at(&key).is_some_and(|secret| is_owned_by(&secret, proxy)) {
            apply(context, proxy, &key, |_| ()).await?;
        }
    }
    Ok(())
}

fn is_owned_by(secret: &Secret, proxy: &Key) -> bool {
    controller_key::<Proxy>(secret).as_ref() == Some(proxy)
}

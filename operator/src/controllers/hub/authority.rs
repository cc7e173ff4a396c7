//! Finds a hub's CA: in the user's Secret, or in one that the operator makes.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use seedgate_tunnel::files::{CERTIFICATE, KEY};
use tokio::sync::Notify;

use super::signer::{Signer, self_signed};
use crate::api::HubSpec;
use crate::api::proxy::Proxy;
use crate::controllers::observer::Reporter;
use crate::controllers::world::World;
use crate::kube::cache::Cache;
use crate::kube::conditions::Fault;
use crate::kube::secret::{self, set_text, text};
use crate::manifests;

pub(in crate::controllers) type Found = Result<Arc<Secret>, Fault>;

/// `None` until the user's Secret has been looked for.
pub(super) async fn signer(
    world: &World,
    proxy: &Proxy,
    spec: &HubSpec,
    now: Timestamp,
) -> Option<Result<Signer, Fault>> {
    let found = match &spec.certificates.ca_secret_ref {
        Some(given) => {
            let place = (proxy.home().to_owned(), given.name.clone());
            world
                .authorities
                .ask(place.clone(), |reporter| follow(world.client.clone(), place, reporter))?
        }
        None => own(world, proxy, now).await,
    };
    Some(found.and_then(|ca| Signer::load(&text(&ca, CERTIFICATE), &text(&ca, KEY), now)))
}

async fn follow(client: Client, (namespace, name): (String, String), reporter: Reporter<Found>) {
    let changed = Arc::new(Notify::new());
    let secrets = Cache::<Secret>::one(&client, &namespace, &name, &changed);
    loop {
        changed.notified().await;
        reporter.tell(secret::find(&secrets, &namespace, &name));
    }
}

/// It has a Secret of its own, which the hub may not read.
async fn own(world: &World, proxy: &Proxy, now: Timestamp) -> Found {
    let (name, mut made) = (format!("{}-ca", manifests::hub::name(proxy)), Ok(()));
    let renew = |ca: &mut Secret| match self_signed(&text(ca, CERTIFICATE), &text(ca, KEY), now) {
        Ok((certificate, key)) => {
            set_text(ca, CERTIFICATE, certificate);
            set_text(ca, KEY, key);
        }
        Err(fault) => made = Err(fault),
    };
    let stored = world.secrets.put(proxy, &name, renew).await;
    made.and(stored)
}

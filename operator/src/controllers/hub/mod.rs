//! The operator's side of the reverse tunnel.
//!
//! For each Proxy with a hub, it issues the certificates, gives each cluster a port, and finds out
//! which of the hub's pods hold whose tunnel.

mod agents;
mod ca;
mod certificate;
mod pass;
mod pods;
mod renewal;
mod secret;
mod signer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use crate::api::proxy::Proxy;
use crate::api::{ConditionType, Reason, RemoteCluster};
use crate::kube::conditions::{self, Cause};
use crate::kube::object::Key;
use crate::kube::owned::uid;
pub(super) use ca::CaSecrets;
use pass::Pass;
pub(super) use pass::{Tunnel, Tunnels};

/// Takes `proxies` and `clusters` oldest first. Also returns the outcome for each of `proxies`.
pub(super) async fn reconcile(
    context: &Context,
    ca_secrets: &CaSecrets,
    proxies: &[Arc<Proxy>],
    clusters: &[Arc<RemoteCluster>],
) -> (Tunnels, Vec<Result<(), Cause>>) {
    let mut tunnels = Tunnels::new();
    let mut clusters_by_proxy: HashMap<&str, Vec<&RemoteCluster>> = HashMap::new();
    for cluster in clusters {
        if cluster.spec.tunnel.is_none() {
            continue;
        }
        match choose_proxy(cluster, proxies) {
            Ok(proxy) => clusters_by_proxy.entry(uid(proxy)).or_default().push(cluster),
            Err(cause) => {
                tunnels.insert(uid(&**cluster).into(), Err(cause));
            }
        }
    }

    let mut outcomes = Vec::new();
    for proxy in proxies {
        let outcome = match &proxy.spec.hub {
            Some(spec) => {
                let clusters = clusters_by_proxy.remove(uid(&**proxy)).unwrap_or_default();
                Pass::new(context, proxy, spec, clusters).run(ca_secrets, &mut tunnels).await
            }
            None => context.proxies.update_status(proxy, remove_conditions).await.map(drop),
        };
        outcomes.push(outcome);
    }
    (tunnels, outcomes)
}

/// How long the Proxy's hub, if it has one, can go without a pass and still renew in good time.
pub(super) fn renewal_interval(proxy: &Proxy) -> Option<Duration> {
    Some(proxy.spec.hub.as_ref()?.certificates.lifetime() / 16)
}

/// The Proxy whose hub serves `cluster`.
fn choose_proxy<'a>(
    cluster: &RemoteCluster,
    proxies: &'a [Arc<Proxy>],
) -> Result<&'a Proxy, Cause> {
    let with_hub = || proxies.iter().map(Arc::as_ref).filter(|proxy| proxy.spec.hub.is_some());
    let find = |key: &str| with_hub().find(|&proxy| Key::of(proxy).to_string() == key);
    let no_hub = |message: &str| Cause::new(Reason::NoHub, message);

    if let Some(named) = cluster.spec.tunnel.as_ref().and_then(|tunnel| tunnel.proxy_ref.as_ref()) {
        let key = format!("{}/{}", named.namespace, named.name);
        return find(&key).ok_or_else(|| no_hub(&format!("there is no Proxy {key} with spec.hub")));
    }
    // The agents trust one hub, so a cluster stays with it when an older Proxy gets one too.
    if let Some(current) = cluster.tunnel_status().and_then(|last| find(&last.proxy)) {
        return Ok(current);
    }
    with_hub().next().ok_or_else(|| no_hub("no Proxy has spec.hub"))
}

fn remove_conditions(proxy: &mut Proxy) {
    if let Some(status) = &mut proxy.status {
        conditions::remove(&mut status.conditions, ConditionType::HubReady);
        conditions::remove(&mut status.conditions, ConditionType::CertificatesReady);
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::{Value, json};

    use super::*;

    /// The choice among `plain`, which has no hub, and `old` and `new`, which have one.
    fn choice(tunnel: Value, last_proxy: &str) -> Result<String, Reason> {
        let hub = json!({ "hostname": "hub.test" });
        let proxies = [("plain", &Value::Null), ("old", &hub), ("new", &hub)].map(|(name, hub)| {
            let metadata = json!({ "namespace": "seed", "name": name });
            let proxy = json!({ "metadata": metadata, "spec": { "hub": hub } });
            Arc::new(serde_json::from_value(proxy).unwrap())
        });
        let last = json!({
            "proxy": last_proxy, "hub": "", "serverName": "", "image": "", "port": 1, "agents": 0,
        });
        let cluster =
            json!({ "metadata": {}, "spec": { "tunnel": tunnel }, "status": { "tunnel": last } });
        let chosen = choose_proxy(&serde_json::from_value(cluster).unwrap(), &proxies);
        chosen.map(Proxy::name_any).map_err(|cause| cause.reason)
    }

    #[test]
    fn a_cluster_gets_the_hub_that_it_names_or_else_its_last_or_else_the_oldest() {
        let naming = |name| json!({ "proxyRef": { "namespace": "seed", "name": name } });
        assert_eq!(choice(naming("new"), "seed/old").unwrap(), "new");
        assert_eq!(choice(naming("plain"), "seed/old"), Err(Reason::NoHub));
        assert_eq!(choice(json!({}), "seed/new").unwrap(), "new");
        assert_eq!(choice(json!({}), "seed/deleted").unwrap(), "old");
    }
}

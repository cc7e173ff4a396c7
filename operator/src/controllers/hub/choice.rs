//! Decides which Proxy's hub serves a cluster.

use std::sync::Arc;

use super::agent_secret;
use crate::api::proxy::Proxy;
use crate::api::{Reason, RemoteCluster};
use crate::controllers::context::{Context, live_oldest_first};
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::manifests::hub::{ca_secret_key, secret_key};
use crate::manifests::join_record::JoinRecord;

/// The Proxies that run a hub, oldest first. A template runs none.
pub(crate) fn proxies_with_hub(context: &Context) -> Vec<Arc<Proxy>> {
    let mut proxies = context.proxies.list();
    proxies.retain(|proxy| proxy.spec.hub.is_some() && !proxy.spec.template);
    live_oldest_first(proxies)
}

/// The one of `proxies` whose hub serves `cluster`.
pub(super) fn of<'a>(
    context: &Context,
    cluster: &RemoteCluster,
    proxies: &'a [Arc<Proxy>],
) -> Result<&'a Arc<Proxy>, Cause> {
    // A backup may leave out the status, and a new key comes with a new Secret.
    let secret = context.secrets.at(&agent_secret::key_of(cluster));
    let recorded = secret.as_deref().and_then(JoinRecord::read).and_then(|record| record.proxy);
    let last = recorded.or_else(|| Some(cluster.tunnel_status()?.proxy.clone()));
    let last = last.as_deref().and_then(|last| last.split_once('/'));
    let last = last.map(|(namespace, name)| Key::new(namespace, name));
    let has_left_a_secret = |proxy: &Key| {
        [secret_key(proxy), ca_secret_key(proxy)]
            .iter()
            .any(|key| context.secrets.at(key).is_some())
    };
    choose(cluster, last, proxies, has_left_a_secret)
}

fn choose<'a>(
    cluster: &RemoteCluster,
    last: Option<Key>,
    proxies: &'a [Arc<Proxy>],
    has_left_a_secret: impl Fn(&Key) -> bool,
) -> Result<&'a Arc<Proxy>, Cause> {
    let find = |key: &Key| proxies.iter().find(|proxy| Key::of(&***proxy) == *key);
    let no_hub = |message: &str| Cause::new(Reason::NoHub, message);

    if let Some(named) = cluster.spec.tunnel.as_ref().and_then(|tunnel| tunnel.proxy_ref.as_ref()) {
        let key = Key::new(&named.namespace, &named.name);
        return find(&key).ok_or_else(|| no_hub(&format!("there is no Proxy {key} with spec.hub")));
    }
    // The agents trust one hub, so a cluster stays with it, and waits for it if it may come back.
    if let Some(last) = last {
        if let Some(current) = find(&last) {
            return Ok(current);
        }
        if has_left_a_secret(&last) {
            return Err(no_hub(&format!(
                "there is no Proxy {last} with spec.hub, which the agents trust: apply it again, \
                 or name another in spec.tunnel.proxyRef and join again"
            )));
        }
    }
    proxies.first().ok_or_else(|| no_hub("no Proxy has spec.hub"))
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::{Value, json};

    use super::*;

    /// The choice between `old` and `new`. The deleted Proxy `pruned` has left its Secret.
    fn choice(tunnel: Value, last: &str) -> Result<String, Reason> {
        let proxies = ["old", "new"].map(|name| {
            let metadata = json!({ "namespace": "seed", "name": name });
            Arc::new(serde_json::from_value(json!({ "metadata": metadata, "spec": {} })).unwrap())
        });
        let cluster = json!({ "metadata": {}, "spec": { "tunnel": tunnel } });
        let cluster = serde_json::from_value(cluster).unwrap();
        let last = Some(Key::new("seed", last));
        let chosen = choose(&cluster, last, &proxies, |proxy| proxy.as_str() == "seed/pruned");
        chosen.map(|proxy| proxy.name_any()).map_err(|cause| cause.reason)
    }

    #[test]
    fn a_cluster_gets_the_hub_that_it_names_or_else_its_last_or_else_the_oldest() {
        let naming = |name| json!({ "proxyRef": { "namespace": "seed", "name": name } });
        assert_eq!(choice(naming("new"), "old").unwrap(), "new");
        assert_eq!(choice(naming("new"), "pruned").unwrap(), "new");
        assert_eq!(choice(naming("other"), "old"), Err(Reason::NoHub));
        assert_eq!(choice(json!({}), "new").unwrap(), "new");
        assert_eq!(choice(json!({}), "gone-for-good").unwrap(), "old");
    }

    #[test]
    fn a_cluster_waits_for_a_proxy_that_has_left_its_secret() {
        assert_eq!(choice(json!({}), "pruned"), Err(Reason::NoHub));
    }
}

//! The Secret for a cluster's agents, which is in the cluster's namespace.
//!
//! The key and the certificate's subject in it are who the agents are. So a RemoteCluster with a
//! new UID lets the same agents in, if it is given a copy of that Secret. The Secret itself serves
//! no second RemoteCluster, or deleting one would not end its access.
//!
//! Tenants may be able to write the Secret, so all that is read from it is checked.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use rcgen::KeyPair;
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY};

use super::certificate::Certificate;
use super::signer::new_key;
use super::tunnel::Tunnel;
use crate::api::RemoteCluster;
use crate::controllers::context::Context;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;
use crate::kube::owned::{
    controller_key, has_controller, is_controlled_by, is_orphan, name_taken, set_controller, uid,
};
use crate::kube::secret::{set_text, text};
use crate::manifests::agent;
use crate::manifests::hub::agent_secret_name;
use crate::manifests::join_record::JoinRecord;

/// Gives the agents a key, and stores the certificate from `tunnel` beside it for `seedgate join`.
///
/// A new key is stored before it is certified, so none is ever lost.
pub(crate) async fn apply(
    context: &Context,
    cluster: &RemoteCluster,
    tunnel: Option<&Tunnel>,
) -> Result<Arc<Secret>, Cause> {
    context.secrets.write(&key_of(cluster), |stored| next(stored, cluster, tunnel)).await
}

/// Deletes the Secret of a RemoteCluster `key` that is gone, or has no tunnel any more.
pub(crate) async fn prune(
    context: &Context,
    key: &Key,
    cluster: Option<&RemoteCluster>,
) -> Result<(), Cause> {
    let keep = |secret: &Secret| match cluster {
        Some(cluster) if is_controlled_by(secret, cluster) => cluster.spec.tunnel.is_some(),
        // In a restore, it may come before its RemoteCluster.
        _ => is_restored(secret, key),
    };
    context.secrets.prune::<RemoteCluster>(key, keep).await
}

/// The agents' key, and the subject of their certificate if they have one.
pub(crate) fn identity(
    context: &Context,
    cluster: &RemoteCluster,
) -> Option<(KeyPair, Option<String>)> {
    let secret =
        context.secrets.at(&key_of(cluster)).filter(|it| is_controlled_by(&**it, cluster))?;
    let key = KeyPair::from_pem(&text(&secret, KEY)).ok()?;
    let subject = subject(&secret, &key);
    Some((key, subject))
}

pub(super) fn key_of(cluster: &RemoteCluster) -> Key {
    Key::new(&cluster.namespace().unwrap_or_default(), &agent_secret_name(&cluster.name_any()))
}

fn next(
    stored: Option<&Secret>,
    cluster: &RemoteCluster,
    tunnel: Option<&Tunnel>,
) -> Result<Secret, Cause> {
    let mut secret = match stored {
        None => Secret::default(),
        Some(stored) if is_controlled_by(stored, cluster) => stored.clone(),
        Some(stored) if is_restored(stored, &Key::of(cluster)) => stored.clone(),
        Some(stored) => return Err(name_taken("Secret", &stored.name_any())),
    };
    set_controller(&mut secret, cluster);
    let Ok(key) = KeyPair::from_pem(&text(&secret, KEY)) else {
        secret.data = None;
        set_text(&mut secret, KEY, new_key()?.serialize_pem());
        return Ok(secret);
    };

    let mut record = JoinRecord::read(&secret);
    if let Some(tunnel) = tunnel.filter(|tunnel| certifies(tunnel, &secret, &key)) {
        set_text(&mut secret, CERTIFICATE, tunnel.entry.certificate.clone());
        set_text(&mut secret, CA, tunnel.entry.trusted_cas.to_string());
        let record = record.get_or_insert_with(|| JoinRecord::new(agent_name(cluster, tunnel)));
        record.proxy = Some(Key::of(&*tunnel.proxy).to_string());
    }
    if let Some(mut record) = record {
        record.secret_uid = Some(uid(&secret).into());
        record.write(&mut secret);
    }
    Ok(secret)
}

/// Whether the hub's certificate is for these agents. It is not while the hub has yet to see a
/// Secret that has just been replaced.
fn certifies(tunnel: &Tunnel, secret: &Secret, key: &KeyPair) -> bool {
    let Some(issued) = Certificate::from_pem(&tunnel.entry.certificate) else { return false };
    let subject = subject(secret, key);
    issued.is_for(key) && (subject.is_none() || subject == issued.cluster_subject())
}

/// The subject of the certificate in `secret`, if that is for `key`.
fn subject(secret: &Secret, key: &KeyPair) -> Option<String> {
    Certificate::from_pem(&text(secret, CERTIFICATE)).filter(|it| it.is_for(key))?.cluster_subject()
}

/// Whether `secret` is a copy of one that the operator has made, and is free for `cluster`.
fn is_restored(secret: &Secret, cluster: &Key) -> bool {
    let Some(original) = JoinRecord::read(secret).and_then(|record| record.secret_uid) else {
        // In the first release's Secrets, only the loss of the owner shows a restore.
        return is_orphan(secret);
    };
    let is_free = !has_controller(secret)
        || controller_key::<RemoteCluster>(secret).as_ref() == Some(cluster);
    is_free && original != uid(secret)
}

/// The name for agents whose Secret is new. Those that get a new key keep theirs.
fn agent_name(cluster: &RemoteCluster, tunnel: &Tunnel) -> String {
    if let Some(last) = cluster.tunnel_status() {
        return last.agent_name.as_deref().unwrap_or(agent::RELEASED_NAME).into();
    }
    let (address, server_name) = tunnel.address_and_name();
    agent::unique_name(&Key::of(cluster), &[&address, &server_name, &tunnel.entry.trusted_cas])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Reason;
    use crate::kube::owned::remove_controller;

    fn cluster(uid: &str) -> RemoteCluster {
        let metadata = json!({ "namespace": "ns", "name": "edge", "uid": uid });
        serde_json::from_value(json!({ "metadata": metadata, "spec": { "tunnel": {} } })).unwrap()
    }

    /// As the first release has written it, for the cluster with the UID 1.
    fn released() -> Secret {
        let mut secret = next(None, &cluster("1"), None).unwrap();
        let metadata = json!({
            "namespace": "ns",
            "uid": "original",
            "labels": { "seedgate.io/remote": "true" },
            "ownerReferences": secret.metadata.owner_references,
        });
        secret.metadata = serde_json::from_value(metadata).unwrap();
        set_text(&mut secret, CERTIFICATE, "a certificate".into());
        secret
    }

    fn current() -> Secret {
        next(Some(&released()), &cluster("1"), None).unwrap()
    }

    fn copy(mut secret: Secret) -> Secret {
        secret.metadata.uid = Some("copy".into());
        secret
    }

    fn without_owner(mut secret: Secret) -> Secret {
        remove_controller(&mut secret);
        secret
    }

    #[test]
    fn a_released_secret_keeps_its_content_and_the_agents_name() {
        let released = released();
        let migrated = next(Some(&released), &cluster("1"), None).unwrap();
        for name in [KEY, CERTIFICATE] {
            assert_eq!(text(&migrated, name), text(&released, name));
        }
        let record = r#"{"version":1,"agentName":"seedgate-agent","secretUID":"original"}"#;
        assert_eq!(text(&migrated, "join.json"), record);
    }

    #[test]
    fn a_copy_serves_one_new_cluster() {
        for restored in
            [copy(current()), without_owner(copy(current())), without_owner(copy(released()))]
        {
            let adopted = next(Some(&restored), &cluster("2"), None).unwrap();
            assert!(is_controlled_by(&adopted, &cluster("2")));
            assert_eq!(text(&adopted, KEY), text(&restored, KEY));
            assert!(next(Some(&adopted), &cluster("3"), None).is_err());
        }
    }

    #[test]
    fn what_a_deleted_cluster_has_left_serves_no_new_one() {
        for left in [released(), current(), without_owner(current()), Secret::default()] {
            let refusal = next(Some(&left), &cluster("2"), None).unwrap_err();
            assert_eq!(refusal.reason, Reason::NameTaken);
        }
    }
}

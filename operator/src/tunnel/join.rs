//! Gathers what the agents of a `RemoteCluster` need.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use kube::{Api, Client};
use seedgate_core::spec::Target;
use seedgate_tunnel::files::{CA, CERTIFICATE, Files, KEY};
use tokio::time::Instant;

use crate::api::proxy::Name;
use crate::api::{RemoteCluster, TunnelStatus};
use crate::controllers::hub::agent_secret;
use crate::kube::apply::{controller, uid};
use crate::kube::client::{REQUEST_DEADLINE, RequestError, within};
use crate::kube::secret::text;
use crate::manifests::agent;

const POLL: Duration = Duration::from_millis(250);

/// How the agents are to run in the remote cluster.
#[derive(Clone, Debug)]
pub struct Join {
    /// Their namespace.
    pub namespace: String,
    /// Their number.
    pub replicas: u8,
    /// Their image, if not the hub's.
    pub image: Option<String>,
    /// The address to dial, if not the one that the Proxy gives.
    pub hub: Option<Target>,
    /// What the tunnel leads to, if not the cluster's apiserver.
    pub targets: Vec<Target>,
    /// The URL of an HTTP proxy to go out through.
    pub http_proxy: Option<String>,
}

/// A cluster can't join.
#[derive(Debug, thiserror::Error)]
#[error("cannot join {cluster}: {cause}")]
pub struct JoinError {
    cluster: String,
    cause: String,
}

enum Obstacle {
    /// The operator may yet remove it.
    Pending(String),
    Final(String),
}

impl Join {
    /// The agents' default namespace.
    pub const NAMESPACE: &str = "seedgate-agent";

    /// The objects to apply for the RemoteCluster `name`. One of them holds the agents' key.
    pub async fn objects(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        patience: Duration,
    ) -> Result<Vec<DynamicObject>, JoinError> {
        let failure = |cause| JoinError { cluster: format!("{namespace}/{name}"), cause };
        if let Some(bad) =
            [&self.namespace, namespace, name].into_iter().find(|name| !Name::is_valid(name))
        {
            return Err(failure(format!("{bad:?} {}", Name::RULE)));
        }
        let started = Instant::now();
        loop {
            match credentials(client, namespace, name).await {
                Ok((tunnel, files)) => {
                    let hub = self.hub.as_ref().map_or(&*tunnel.hub, Target::as_str);
                    let image = self.image.as_ref().unwrap_or(&tunnel.image);
                    return Ok(agent::objects(self, hub, &tunnel.server_name, image, files));
                }
                Err(Obstacle::Pending(_)) if started.elapsed() < patience => {
                    tokio::time::sleep(POLL).await
                }
                Err(Obstacle::Pending(cause) | Obstacle::Final(cause)) => {
                    return Err(failure(cause));
                }
            }
        }
    }
}

async fn credentials(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<(TunnelStatus, Files), Obstacle> {
    let clusters = Api::<RemoteCluster>::namespaced(client.clone(), namespace);
    let cluster = within(REQUEST_DEADLINE, clusters.get_opt(name)).await?;
    let cluster =
        cluster.ok_or_else(|| Obstacle::Final("there is no such RemoteCluster".into()))?;
    if cluster.spec.tunnel.is_none() {
        return Err(Obstacle::Final("it has a kubeconfig, and needs no agent".into()));
    }
    let status = cluster
        .status
        .clone()
        .filter(|status| status.observed_generation == cluster.metadata.generation);
    let status = status.ok_or_else(|| {
        Obstacle::Pending("it has no status yet: is the operator running?".into())
    })?;
    let waiting =
        status.conditions.iter().find(|ready| ready.status != "True" && ready.reason != "NoAgent");
    if let Some(ready) = waiting {
        return Err(Obstacle::Pending(format!("{}: {}", ready.reason, ready.message)));
    }

    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let secret = within(REQUEST_DEADLINE, secrets.get_opt(&agent_secret(name))).await?;
    // One of a deleted namesake may still be there.
    let secret =
        secret.filter(|secret| controller(secret) == Some(uid(&cluster))).unwrap_or_default();
    let files: Files =
        [CA, CERTIFICATE, KEY].map(|key| (key.into(), text(&secret, key).into())).into();
    let tunnel = status.tunnel.filter(|_| !files.values().any(String::is_empty));
    Ok((
        tunnel.ok_or_else(|| {
            Obstacle::Pending("the operator has issued no certificate yet".into())
        })?,
        files,
    ))
}

impl From<RequestError> for Obstacle {
    fn from(error: RequestError) -> Self {
        Self::Final(error.to_string())
    }
}

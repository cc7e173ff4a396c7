//! Gathers what the agents of a `RemoteCluster` need, for `seedgate join` to print.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use kube::{Api, Client};
use seedgate_core::config::Target;
use seedgate_tunnel::files::{CA, CERTIFICATE, Files, KEY};
use seedgate_tunnel::services::ServiceTarget;
use tokio::time::{Instant, sleep};

use crate::api::proxy::Name;
use crate::api::{Reason, RemoteCluster, RemoteClusterStatus, TunnelStatus};
use crate::kube::client::{RequestError, send};
use crate::kube::conditions;
use crate::kube::object::Key;
use crate::kube::owned::is_controlled_by;
use crate::kube::secret::text;
use crate::manifests::agent::{self, Agents};
use crate::manifests::hub::agent_secret_name;
use crate::manifests::join_record::JoinRecord;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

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

/// What a [`Join`] may have besides.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JoinExtras {
    /// The name of the agents' objects, if not the one that the operator has chosen.
    pub name: Option<String>,
    /// The named services that the agents lead to.
    pub services: Vec<ServiceTarget>,
}

/// A cluster can't join.
#[derive(Debug, thiserror::Error)]
#[error("cannot join {cluster}: {failure}")]
pub struct JoinError {
    cluster: Key,
    failure: Failure,
}

/// What the seed has for a cluster's agents.
struct Issued {
    tunnel: TunnelStatus,
    files: Files,
    agent_name: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0:?} {rule}", rule = Name::RULE)]
    InvalidName(String),
    /// It holds only the error's text, because kube's errors would cost [`JoinError`] its
    /// `UnwindSafe`.
    #[error("{0}")]
    Request(String),
    #[error("there is no such RemoteCluster")]
    NotFound,
    #[error("it has a kubeconfig, and needs no agent")]
    NoTunnel,
    #[error("it has no status yet: is the operator running?")]
    NoStatus,
    #[error("{reason}: {message}")]
    NotReady { reason: String, message: String },
    #[error("the operator has issued no certificate yet")]
    NoCertificate,
}

impl Join {
    /// The agents' default namespace.
    pub const NAMESPACE: &str = agent::DEFAULT_NAMESPACE;

    /// The objects to apply for the RemoteCluster `name`. One of them holds the agents' key.
    ///
    /// It waits for up to `max_wait` for the operator to issue the agents' certificate.
    pub async fn objects(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        max_wait: Duration,
    ) -> Result<Vec<DynamicObject>, JoinError> {
        self.objects_with(&JoinExtras::default(), client, namespace, name, max_wait).await
    }

    /// Like [`Self::objects`], with `extras`.
    pub async fn objects_with(
        &self,
        extras: &JoinExtras,
        client: &Client,
        namespace: &str,
        name: &str,
        max_wait: Duration,
    ) -> Result<Vec<DynamicObject>, JoinError> {
        let error = |failure| JoinError { cluster: Key::new(namespace, name), failure };
        for name in [&self.namespace, namespace, name].into_iter().chain(extras.name.as_deref()) {
            if !Name::is_valid(name) {
                return Err(error(Failure::InvalidName(name.into())));
            }
        }
        let started = Instant::now();
        loop {
            match read_credentials(client, namespace, name).await {
                Ok(issued) => {
                    return Ok(self.agents(extras, &issued).objects(issued.files.clone()));
                }
                Err(failure) if failure.is_temporary() && started.elapsed() < max_wait => {
                    sleep(POLL_INTERVAL).await;
                }
                Err(failure) => return Err(error(failure)),
            }
        }
    }

    fn agents<'a>(&'a self, extras: &'a JoinExtras, issued: &'a Issued) -> Agents<'a> {
        let tunnel = &issued.tunnel;
        Agents {
            name: extras.name.as_ref().unwrap_or(&issued.agent_name),
            namespace: &self.namespace,
            replicas: self.replicas,
            image: self.image.as_ref().unwrap_or(&tunnel.image),
            hub: self.hub.as_ref().map_or(&tunnel.hub, Target::as_str),
            server_name: &tunnel.server_name,
            targets: &self.targets,
            services: &extras.services,
            http_proxy: self.http_proxy.as_deref(),
        }
    }
}

impl Failure {
    /// Whether the operator may yet make it go away.
    fn is_temporary(&self) -> bool {
        matches!(self, Self::NoStatus | Self::NotReady { .. } | Self::NoCertificate)
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        Self::Request(error.to_string())
    }
}

async fn read_credentials(client: &Client, namespace: &str, name: &str) -> Result<Issued, Failure> {
    let clusters = Api::<RemoteCluster>::namespaced(client.clone(), namespace);
    let cluster = send(clusters.get_opt(name)).await?.ok_or(Failure::NotFound)?;
    let status = status_that_awaits_agents(&cluster)?;

    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let secret = send(secrets.get_opt(&agent_secret_name(name))).await?;
    // The Secret of a deleted cluster of the same name may still be there.
    let secret = secret.filter(|secret| is_controlled_by(secret, &cluster)).unwrap_or_default();
    let files: Files =
        [CA, CERTIFICATE, KEY].map(|key| (key.into(), text(&secret, key).into())).into();
    if files.values().any(String::is_empty) {
        return Err(Failure::NoCertificate);
    }
    let tunnel = status.tunnel.clone().ok_or(Failure::NoCertificate)?;
    let record = JoinRecord::read(&secret).ok_or(Failure::NoCertificate)?;
    Ok(Issued { tunnel, files, agent_name: record.agent_name })
}

/// The cluster's status, if it is up to date and nothing but the agents is missing.
fn status_that_awaits_agents(cluster: &RemoteCluster) -> Result<&RemoteClusterStatus, Failure> {
    if cluster.spec.tunnel.is_none() {
        return Err(Failure::NoTunnel);
    }
    let status = cluster.status.as_ref().ok_or(Failure::NoStatus)?;
    if status.observed_generation != cluster.metadata.generation {
        return Err(Failure::NoStatus);
    }
    for condition in &status.conditions {
        if !conditions::is_true(condition) && !conditions::has_reason(condition, Reason::NoAgent) {
            let reason = condition.reason.clone();
            return Err(Failure::NotReady { reason, message: condition.message.clone() });
        }
    }
    Ok(status)
}

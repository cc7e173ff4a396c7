//! Follows a cluster that has a kubeconfig: its Secret, its addresses and its health.

use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::sync::Notify;

use super::guard::{DENIED, Guard};
use super::kubeconfig::Credentials;
use super::observer::Reporter;
use crate::api::KubeconfigRef;
use crate::kube::cache::Cache;
use crate::kube::client::root_cause;
use crate::kube::conditions::Fault;
use crate::kube::secret;

pub(super) const UNAUTHORIZED: &str = "Unauthorized";

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What one round of probes found.
#[derive(Clone, PartialEq)]
pub(super) struct Sighting {
    /// The addresses to publish. `None` keeps the last ones: a bad minute of the operator's, or a
    /// slip in the Secret, must not take the cluster from its users.
    pub(super) addresses: Option<Vec<SocketAddr>>,
    pub(super) version: Option<String>,
    pub(super) access: Result<Access, Fault>,
}

/// A way into a cluster that has just worked.
#[derive(Clone)]
pub(super) struct Access {
    credentials: Arc<Credentials>,
    address: SocketAddr,
}

pub(super) struct Prober {
    pub(super) client: Client,
    pub(super) guard: Guard,
    pub(super) interval: Duration,
    pub(super) namespace: String,
    pub(super) secret: KubeconfigRef,
}

impl Prober {
    pub(super) async fn run(self, reporter: Reporter<Sighting>) {
        let changed = Arc::new(Notify::new());
        let secrets =
            Cache::<Secret>::one(&self.client, &self.namespace, &self.secret.name, &changed);
        changed.notified().await;
        let mut text = self.kubeconfig(&secrets);
        let mut credentials = parse(&text);
        loop {
            reporter.tell(match &credentials {
                Ok(credentials) => self.look(credentials).await,
                Err(fault) => Sighting::failed(fault.clone()),
            });
            let pause = self.interval.mul_f64(0.9 + fastrand::f64() / 5.0);
            _ = tokio::time::timeout(pause, changed.notified()).await;
            let present = self.kubeconfig(&secrets);
            if present != text {
                (credentials, text) = (parse(&present), present);
            }
        }
    }

    fn kubeconfig(&self, secrets: &Cache<Secret>) -> Result<Vec<u8>, Fault> {
        let KubeconfigRef { name, key } = &self.secret;
        let found = secret::find(secrets, &self.namespace, name)?;
        let no_key =
            || Fault::new("InvalidKubeconfig", format!("the Secret {name} has no key {key:?}"));
        secret::bytes(&found, key).map(Vec::from).ok_or_else(no_key)
    }

    async fn look(&self, credentials: &Arc<Credentials>) -> Sighting {
        let resolved = match self.guard.resolve(&[credentials.host()]).await {
            Ok(resolved) => resolved,
            Err(fault) => return Sighting::failed(fault),
        };
        if let Err(fault) = self.guard.refuse_loop(&resolved, credentials.port()).await {
            return Sighting::failed(fault);
        }
        let ways = resolved.into_iter().map(|ip| Access {
            credentials: Arc::clone(credentials),
            address: SocketAddr::new(ip, credentials.port()),
        });
        let results = join_all(ways.map(async |access| (access.probe().await, access))).await;

        // A server that turns the operator away is still there for its other users.
        let answered = |result: &Result<String, Fault>| {
            !result.as_ref().is_err_and(|fault| fault.reason != UNAUTHORIZED)
        };
        let addresses: Vec<_> = results
            .iter()
            .filter(|(result, _)| answered(result))
            .map(|(_, way)| way.address)
            .collect();
        let addresses = Some(addresses).filter(|addresses| !addresses.is_empty());
        match results.into_iter().min_by_key(|(result, _)| (result.is_err(), !answered(result))) {
            Some((Ok(version), access)) => {
                Sighting { addresses, version: Some(version), access: Ok(access) }
            }
            Some((Err(fault), _)) => Sighting { addresses, version: None, access: Err(fault) },
            None => Sighting::failed(Fault::new("Unreachable", "the server's name has no address")),
        }
    }
}

fn parse(text: &Result<Vec<u8>, Fault>) -> Result<Arc<Credentials>, Fault> {
    Credentials::parse(text.as_ref().map_err(Fault::clone)?).map(Arc::new)
}

impl Sighting {
    fn failed(fault: Fault) -> Self {
        let addresses = (fault.reason == DENIED).then(Vec::new);
        Self { addresses, version: None, access: Err(fault) }
    }
}

impl Access {
    pub(super) fn client(&self) -> Result<Client, Fault> {
        self.credentials.client(self.address)
    }

    /// The cluster's version. No fault quotes the reply, which may be any server's.
    async fn probe(&self) -> Result<String, Fault> {
        let (client, address) = (self.client()?, self.address);
        let unreachable = |cause: &str| Fault::new("Unreachable", format!("{address}: {cause}"));
        let get = async |path| {
            let request =
                http::Request::get(path).body(Vec::new()).expect("the path is a constant");
            client.request_text(request).await.map_err(|error| match error {
                kube::Error::Api(status) if matches!(status.code, 401 | 403) => Fault::new(
                    UNAUTHORIZED,
                    format!("{address} refuses the kubeconfig's user with HTTP {}", status.code),
                ),
                kube::Error::Api(status) => {
                    unreachable(&format!("HTTP {} for {path}", status.code))
                }
                error => unreachable(&root_cause(&error)),
            })
        };
        let asking = async {
            // Anyone may read /version, but only a known user /api.
            get("/api").await?;
            get("/version").await
        };
        let reply = tokio::time::timeout(PROBE_TIMEOUT, asking).await;
        let reply = reply.map_err(|_| unreachable("no answer in time"))??;
        let reply: serde_json::Value = serde_json::from_str(&reply).unwrap_or_default();
        let version =
            reply["gitVersion"].as_str().ok_or_else(|| unreachable("it is no Kubernetes API"))?;
        Ok(version.chars().filter(char::is_ascii_graphic).take(64).collect())
    }
}

/// Credentials are parsed anew only when their text changes, so their identity stands for it.
impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.credentials, &other.credentials) && self.address == other.address
    }
}

impl Eq for Access {}

impl Hash for Access {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.credentials), self.address).hash(state);
    }
}

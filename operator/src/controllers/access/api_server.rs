//! One address of a remote cluster's API server, and the check that it answers.

use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::time::timeout;

use super::kubeconfig::Credentials;
use crate::api::Reason;
use crate::kube::client::root_cause;
use crate::kube::conditions::Cause;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most characters of a version that go into a status.
const MAX_VERSION: usize = 64;

/// An address that has passed the filter, with the credentials for it.
#[derive(Clone)]
pub(crate) struct ApiServer {
    pub(super) credentials: Arc<Credentials>,
    pub(super) address: SocketAddr,
}

impl ApiServer {
    pub(crate) fn client(&self) -> Result<Client, Cause> {
        self.credentials.client(self.address)
    }

    /// Returns the cluster's version. No failure quotes the reply, which may be any server's.
    pub(super) async fn probe(&self) -> Result<String, Cause> {
        let client = self.client()?;
        let requests = async {
            // Anyone may read /version, but only a known user may read /api.
            self.get(&client, "/api").await?;
            self.get(&client, "/version").await
        };
        let Ok(reply) = timeout(PROBE_TIMEOUT, requests).await else {
            return Err(self.unreachable("no answer in time"));
        };
        let reply: serde_json::Value = serde_json::from_str(&reply?).unwrap_or_default();
        let Some(version) = reply["gitVersion"].as_str() else {
            return Err(self.unreachable("it is no Kubernetes API"));
        };
        Ok(version.chars().filter(char::is_ascii_graphic).take(MAX_VERSION).collect())
    }

    async fn get(&self, client: &Client, path: &'static str) -> Result<String, Cause> {
        let request = http::Request::get(path).body(Vec::new()).expect("the path is a constant");
        let code = match client.request_text(request).await {
            Ok(text) => return Ok(text),
            Err(kube::Error::Api(status)) => status.code,
            Err(error) => return Err(self.unreachable(&root_cause(&error))),
        };
        if matches!(code, 401 | 403) {
            let address = self.address;
            let message = format!("{address} refuses the kubeconfig's user with HTTP {code}");
            return Err(Cause::new(Reason::Unauthorized, message));
        }
        Err(self.unreachable(&format!("HTTP {code} for {path}")))
    }

    fn unreachable(&self, why: &str) -> Cause {
        Cause::new(Reason::Unreachable, format!("{}: {why}", self.address))
    }
}

/// Credentials are parsed again only when their text changes, so their pointer stands for the text.
impl PartialEq for ApiServer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.credentials, &other.credentials) && self.address == other.address
    }
}

impl Eq for ApiServer {}

impl Hash for ApiServer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.credentials).hash(state);
        self.address.hash(state);
    }
}

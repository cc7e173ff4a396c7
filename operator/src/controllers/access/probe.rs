//! Probes a cluster that has a kubeconfig, and follows changes to its Secret and its addresses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::address_filter::AddressFilter;
use super::api_server::ApiServer;
use super::kubeconfig::Credentials;
use crate::api::{KubeconfigRef, Reason};
use crate::controllers::monitor::Sender;
use crate::kube::cache::Cache;
use crate::kube::conditions::Cause;
use crate::kube::secret;

/// What one round of probes has found.
#[derive(Clone, PartialEq)]
pub(crate) struct ProbeResult {
    /// The addresses to publish. `None` keeps the last ones, because neither a network problem of
    /// the operator's nor a mistake in the Secret may take the cluster from its users.
    pub(crate) addresses: Option<Vec<SocketAddr>>,
    pub(crate) version: Option<String>,
    /// A server that has just accepted the kubeconfig's user.
    pub(crate) server: Result<ApiServer, Cause>,
}

pub(crate) struct Prober {
    /// The client for the local cluster, which holds the Secret.
    pub(crate) client: Client,
    pub(crate) address_filter: AddressFilter,
    pub(crate) interval: Duration,
    pub(crate) namespace: String,
    pub(crate) kubeconfig: KubeconfigRef,
}

impl Prober {
    /// Probes once in each interval, and at once when the Secret changes.
    pub(crate) async fn run(self, results: Sender<ProbeResult>) {
        let changed = Arc::new(Notify::new());
        let secrets = Cache::one(&self.client, &self.namespace, &self.kubeconfig.name, &changed);
        changed.notified().await;
        let mut kubeconfig = self.read_kubeconfig(&secrets);
        let mut credentials = parse(&kubeconfig);
        loop {
            let result = match &credentials {
                Ok(credentials) => self.probe(credentials).await,
                Err(cause) => Err(cause.clone()),
            };
            results.send(result.unwrap_or_else(ProbeResult::failed));

            // The jitter keeps the probes of many clusters from falling into step.
            let pause = self.interval.mul_f64(0.9 + fastrand::f64() / 5.0);
            _ = timeout(pause, changed.notified()).await;
            let latest = self.read_kubeconfig(&secrets);
            if latest != kubeconfig {
                credentials = parse(&latest);
                kubeconfig = latest;
            }
        }
    }

    fn read_kubeconfig(&self, secrets: &Cache<Secret>) -> Result<Vec<u8>, Cause> {
        let found = secret::find(secrets, &self.namespace, &self.kubeconfig.name)?;
        Ok(super::kubeconfig::in_secret(&found, &self.kubeconfig)?.into())
    }

    /// Probes every address of the server. It fails if it may not or cannot dial any.
    async fn probe(&self, credentials: &Arc<Credentials>) -> Result<ProbeResult, Cause> {
        let ips = self.address_filter.resolve(&[credentials.host()]).await?;
        self.address_filter.refuse_loop(&ips, credentials.port()).await?;
        let probes = ips.into_iter().map(async |ip| {
            let address = SocketAddr::new(ip, credentials.port());
            let server = ApiServer { credentials: Arc::clone(credentials), address };
            let version = server.probe().await;
            (server, version)
        });
        Ok(ProbeResult::from_answers(join_all(probes).await))
    }
}

impl ProbeResult {
    /// No server was dialled. Only a denied address withdraws what is published.
    pub(crate) fn failed(cause: Cause) -> Self {
        let addresses = if cause.reason == Reason::AddressDenied { Some(Vec::new()) } else { None };
        Self { addresses, version: None, server: Err(cause) }
    }

    /// Sums up what each server has answered when it was asked for its version.
    fn from_answers(answers: Vec<(ApiServer, Result<String, Cause>)>) -> Self {
        // A server that turns the operator away is still there for its other users.
        let is_up = |answer: &Result<String, Cause>| match answer {
            Ok(_) => true,
            Err(cause) => cause.reason == Reason::Unauthorized,
        };
        let up = answers.iter().filter(|(_, answer)| is_up(answer));
        let addresses: Vec<_> = up.map(|(server, _)| server.address).collect();
        let addresses = if addresses.is_empty() { None } else { Some(addresses) };

        // A success says the most, and a refusal says more than silence.
        let best = answers.into_iter().min_by_key(|(_, answer)| (answer.is_err(), !is_up(answer)));
        match best {
            Some((server, Ok(version))) => {
                Self { addresses, version: Some(version), server: Ok(server) }
            }
            Some((_, Err(cause))) => Self { addresses, version: None, server: Err(cause) },
            None => {
                Self::failed(Cause::new(Reason::Unreachable, "the server's name has no address"))
            }
        }
    }
}

fn parse(kubeconfig: &Result<Vec<u8>, Cause>) -> Result<Arc<Credentials>, Cause> {
    let bytes = kubeconfig.as_ref().map_err(Cause::clone)?;
    Ok(Arc::new(Credentials::parse(bytes)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result for servers on the ports 1, 2 and so on, which have failed for these reasons.
    fn result_of(failures: &[Option<Reason>]) -> ProbeResult {
        let kubeconfig = "
clusters: [{name: c, cluster: {server: 'https://a.test', insecure-skip-tls-verify: true}}]
contexts: [{name: x, context: {cluster: c}}]";
        let credentials = Arc::new(Credentials::parse(kubeconfig.as_bytes()).unwrap());
        let answers = failures.iter().zip(1..).map(|(failure, port)| {
            let address = SocketAddr::from(([192, 0, 2, 1], port));
            let answer = failure.map_or(Ok("v1".into()), |reason| Err(Cause::new(reason, "")));
            (ApiServer { credentials: Arc::clone(&credentials), address }, answer)
        });
        ProbeResult::from_answers(answers.collect())
    }

    fn ports(result: &ProbeResult) -> Option<Vec<u16>> {
        Some(result.addresses.as_ref()?.iter().map(SocketAddr::port).collect())
    }

    #[tokio::test]
    async fn every_server_that_answers_is_published_and_the_best_answer_is_reported() {
        let silent = Some(Reason::Unreachable);
        let refusing = Some(Reason::Unauthorized);

        let result = result_of(&[silent, refusing, None]);
        assert_eq!(ports(&result), Some(vec![2, 3]));
        assert_eq!(result.server.unwrap().address.port(), 3);

        let result = result_of(&[silent, refusing]);
        assert_eq!(ports(&result), Some(vec![2]));
        assert_eq!(result.server.err().unwrap().reason, Reason::Unauthorized);

        assert_eq!(ports(&result_of(&[silent])), None);
    }
}

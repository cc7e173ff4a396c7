//! The connection to the API server, and the deadline, the back-off and the error of a request.

use std::error::Error;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use kube::config::KubeconfigError;
use kube::{Client, Config};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use seedgate_core::backoff::Backoff;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use super::kubeconfig::{self, LoadError};
use super::socks;

/// Longer than any healthy answer, and far shorter than TCP takes to give up on a dead peer.
pub(crate) const REQUEST_DEADLINE: Duration = Duration::from_secs(20);

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// A server's `Retry-After` is obeyed up to this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// It does not quote the URL, which may hold a password.
const UNKNOWN_PROXY_SCHEME: &str =
    "HTTPS_PROXY or the kubeconfig's proxy-url must start with http://, https:// or socks5://";

/// The most characters that [`abridge`] keeps.
const MAX_MESSAGE: usize = 512;

/// No client could be set up. Trying again would not help.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The kubeconfig that was asked for is missing or broken.
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    /// Nothing names a cluster.
    #[error("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod ({0})")]
    NoCluster(String),
    /// The cluster's address or credentials are unusable.
    #[error("cannot set up the Kubernetes client: {0}")]
    Client(String),
}

/// Why one request failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("{}", describe(.0))]
    Failed(#[source] Box<kube::Error>),
    #[error("the API server did not answer in time")]
    Late,
    #[error("the server sends objects that were not asked for")]
    UnrequestedObjects,
}

/// Makes a client from `kubeconfig`, else `KUBECONFIG`, the pod's account, or `~/.kube/config`.
///
/// The first of these that is present decides: a broken one never falls through to another cluster.
/// Nothing is sent yet. Call it within a tokio runtime.
pub fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    connect_to(kubeconfig, None)
}

/// Like [`connect`], with another `context` than the kubeconfig's current one.
pub(crate) fn connect_to(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Client, ConnectError> {
    let mut config = kubeconfig::load(kubeconfig, context).map_err(|error| match error {
        LoadError::NoDefault(_) | LoadError::InCluster(_) => {
            ConnectError::NoCluster(error.to_string())
        }
        _ => ConnectError::Kubeconfig(error.to_string()),
    })?;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    // kube's own retries wait for minutes and log nothing. Callers retry, and report each failure.
    config.default_retry = false;
    add_default_roots(&mut config);
    let proxy = config.proxy_url.as_ref();
    let client = match proxy.map(|url| (url.scheme_str(), url)) {
        None | Some((Some("http" | "https"), _)) => Client::try_from(config),
        Some((Some("socks5" | "socks5h"), url)) => socks::client(&config, url),
        Some(_) => return Err(ConnectError::Client(UNKNOWN_PROXY_SCHEME.into())),
    };
    client.map_err(|error| {
        ConnectError::Client(old_certificate(&error).map_or_else(|| describe(&error), Into::into))
    })
}

/// Gives root certificates to a `config` that names no CA.
///
/// kube would ask the system's store, even if it is to verify nothing, and fail where there is none.
pub(crate) fn add_default_roots(config: &mut Config) {
    // The operator makes a client for each probe, which must not cost a read of the whole store.
    static ROOTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(load_roots);

    if config.root_cert.is_some() {
        return;
    }
    config.root_cert = Some(if config.accept_invalid_certs { Vec::new() } else { ROOTS.clone() });
}

/// The cause, if `error` is about an X.509 v1 client certificate. kube blames the key for that.
pub(crate) fn old_certificate(error: &kube::Error) -> Option<&'static str> {
    // The error's type is not exported, so only its text can tell.
    root_cause(error).contains("UnsupportedCertVersion").then_some(
        "the client certificate is X.509 version 1: issue it again as version 3, with an extension \
         such as extendedKeyUsage=clientAuth",
    )
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(LoadError::from(error).to_string())
    }
}

/// Awaits `request` for at most `deadline`, because kube sets no deadline on an answer.
pub(crate) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(RequestError::Late),
    }
}

/// Awaits `request` for at most [`REQUEST_DEADLINE`].
pub(crate) async fn send<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    within(REQUEST_DEADLINE, request).await
}

/// The delays between requests that keep failing. They stay short, because routes go stale while
/// the proxy waits.
pub(crate) fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(100), Duration::from_secs(5))
}

/// The text of the innermost error, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut root = error;
    while let Some(source) = root.source() {
        root = source;
    }
    match root.downcast_ref::<Box<kube::core::Status>>() {
        Some(status) => status.message.clone(),
        None => root.to_string(),
    }
}

/// One short line of `message`. A message may quote a remote cluster, which can send any text.
pub(crate) fn abridge(message: &str) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    message.chars().map(printable).take(MAX_MESSAGE).collect()
}

impl RequestError {
    /// The HTTP status, if the API server answered.
    pub(crate) fn code(&self) -> Option<u16> {
        let Self::Failed(error) = self else { return None };
        let kube::Error::Api(status) = &**error else { return None };
        Some(status.code)
    }

    /// How long the server asks to be left alone, if it has refused because of its load.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let Self::Failed(error) = self else { return None };
        let kube::Error::Api(status) = &**error else { return None };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        (status.code == 429).then(|| LONGEST_RETRY_AFTER.min(Duration::from_secs(seconds.into())))
    }

    /// Whether another writer has changed or created the object since it was read.
    pub(crate) fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// The API server's own words, or else kube's message with the root cause, which it may leave out.
fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let message = error.to_string();
    let cause = root_cause(error);
    if message.contains(&cause) { message } else { format!("{message}: {cause}") }
}

/// Reads `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set, and otherwise the system's store.
fn load_roots() -> Vec<Vec<u8>> {
    let loaded = rustls_native_certs::load_native_certs();
    for error in &loaded.errors {
        tracing::warn!("cannot read root certificates: {error}");
    }
    let host_has_store = openssl_probe::candidate_cert_dirs().next().is_some();
    choose_roots(loaded.certs, host_has_store)
}

/// Mozilla's roots stand in for a missing store. They are not added to one that exists, because
/// its administrator may have removed some on purpose.
fn choose_roots(mut roots: Vec<CertificateDer<'static>>, host_has_store: bool) -> Vec<Vec<u8>> {
    // kube refuses the whole list for one certificate that it can't parse.
    roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    if roots.is_empty() || !host_has_store {
        roots.extend_from_slice(TLS_SERVER_ROOT_CERTS);
    }
    roots.iter().map(|root| root.to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_roots_are_trusted_only_where_the_host_has_none() {
        let private = rcgen::generate_simple_self_signed([]).unwrap().cert.der().clone();
        let loaded = vec![private.clone(), b"no certificate".to_vec().into()];
        let built_in: Vec<_> = TLS_SERVER_ROOT_CERTS.iter().map(|root| root.to_vec()).collect();

        assert_eq!(choose_roots(loaded.clone(), true), [private.to_vec()]);
        assert!(choose_roots(loaded, false) == [vec![private.to_vec()], built_in.clone()].concat());
        assert!(choose_roots(Vec::new(), true) == built_in);
    }
}

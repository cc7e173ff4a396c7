//! The connection to the API server, and what all callers need when it fails.

use std::error::Error as _;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use seedgate_core::backoff::Backoff;
use seedgate_core::file;

/// Longer than any healthy answer, and far shorter than TCP takes to give up on a dead peer.
pub(crate) const REQUEST_DEADLINE: Duration = Duration::from_secs(20);

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// Room for the certificates of some thousands of clusters.
const MAX_KUBECONFIG_SIZE: usize = 32 << 20;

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

/// Makes a client from `kubeconfig`, else `KUBECONFIG`, the pod's account, or `~/.kube/config`.
///
/// The first of these that is present decides: a broken one never falls through to another cluster.
/// Nothing is sent yet. Call it within a tokio runtime.
pub fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    let named = match kubeconfig.filter(|path| !path.as_os_str().is_empty()) {
        Some(path) if is_stream(path) => Some(Kubeconfig::from_yaml(&read_text(path)?)?),
        Some(path) => {
            check_encoding(path)?;
            Some(Kubeconfig::read_from(path)?)
        }
        None => {
            let paths = env::var_os("KUBECONFIG").unwrap_or_default();
            env::split_paths(&paths).try_for_each(|path| check_encoding(&path))?;
            Kubeconfig::from_env()?
        }
    };
    let mut config = match named {
        Some(kubeconfig) => Config::try_from(kubeconfig)?,
        None => ambient()?,
    };
    config.connect_timeout = Some(CONNECT_DEADLINE);
    // kube's own retries back off for minutes, out of sight. Callers have theirs, and report.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| ConnectError::Client(describe(&error)))
}

fn ambient() -> Result<Config, ConnectError> {
    if env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return Config::incluster().map_err(|error| ConnectError::NoCluster(error.to_string()));
    }
    check_encoding(&env::home_dir().unwrap_or_default().join(".kube/config"))?;
    match Kubeconfig::read() {
        Err(error @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) => {
            Err(ConnectError::NoCluster(error.to_string()))
        }
        found => Ok(Config::try_from(found?)?),
    }
}

/// kube panics on UTF-16 that was cut short, and reads a file of any size. A pipe can be read only
/// once, so it goes unchecked.
fn check_encoding(path: &Path) -> Result<(), ConnectError> {
    if path.is_file() {
        read_text(path)?;
    }
    Ok(())
}

/// Whether `path` is a pipe or a device.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn read_text(path: &Path) -> Result<String, ConnectError> {
    let broken = |cause: String| ConnectError::Kubeconfig(format!("{}: {cause}", path.display()));
    let bytes = fs::File::open(path).and_then(|opened| file::read(opened, MAX_KUBECONFIG_SIZE));
    let bytes = bytes.map_err(|error| broken(error.to_string()))?;
    file::decode(&bytes).map(String::from).map_err(|error| broken(error.to_string()))
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            // The parser would quote the lines around the fault, and these may hold a token.
            KubeconfigError::Parse(error) => {
                format!("it is malformed: {}", error.without_snippet())
            }
            error => error.to_string(),
        })
    }
}

/// Why one request failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("{}", describe(.0))]
    Failed(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    Late,
}

impl RequestError {
    /// The HTTP status, if the API server answered.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Failed(error) => match &**error {
                kube::Error::Api(status) => Some(status.code),
                _ => None,
            },
            Self::Late => None,
        }
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// The delays between requests that keep failing. They stay short, because routes go stale while
/// the proxy waits.
pub(crate) fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(100), Duration::from_secs(5))
}

/// Awaits `request` for at most `deadline`. kube sets none on answers.
pub(crate) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    Ok(tokio::time::timeout(deadline, request).await.map_err(|_| RequestError::Late)??)
}

/// The API server's own words, or the innermost cause, which kube's message leaves out.
pub(crate) fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let outer = error.to_string();
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match innermost.map(ToString::to_string) {
        Some(cause) if !outer.contains(&cause) => format!("{outer}: {cause}"),
        _ => outer,
    }
}

//! Learns the version of the cluster that an agent runs in.

use std::time::Duration;

use kube::Client;
use seedgate_core::backoff::Backoff;
use tokio::time::sleep;

use crate::kube::client::{abridge, send};

/// How often a known version is read again, to see an upgrade.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);

/// The delays between requests that fail.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Reads the cluster's `/version` for as long as it is polled, and gives each answer to `on_version`.
#[doc(hidden)]
pub async fn follow_version(client: Client, on_version: impl Fn(&str)) {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    let mut is_failing = false;
    loop {
        let delay = match send(client.apiserver_version()).await {
            Ok(version) => {
                on_version(&version.git_version);
                backoff.reset();
                is_failing = false;
                REFRESH_INTERVAL
            }
            Err(error) => {
                if !is_failing {
                    let cause = abridge(&error.to_string());
                    tracing::warn!("cannot read the version of Kubernetes: {cause}");
                }
                is_failing = true;
                backoff.next_delay()
            }
        };
        sleep(delay).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use serde_json::json;
    use tokio::time::timeout;

    use super::*;
    use crate::kube::fake_api::{FakeApi, Reply, secs};

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_retried_within_a_second_and_a_version_is_read_every_five_minutes() {
        let version = |text: &str| Reply::ok(json!({ "gitVersion": text }));
        let api = FakeApi::scripted([Reply::error(500), version("v1.34.0"), version("v1.35.1")]);
        let learnt = Mutex::new(Vec::new());
        let on_version = |version: &str| learnt.lock().unwrap().push(version.to_owned());
        _ = timeout(secs(400), follow_version(api.client.clone(), on_version)).await;

        assert_eq!(*learnt.lock().unwrap(), ["v1.34.0", "v1.35.1"]);
        let requests = api.requests();
        assert!(requests.iter().all(|request| request.uri == "/version"));
        assert!(requests[1].at.as_millis() <= 1001);
        assert_eq!((requests[2].at - requests[1].at).as_secs(), 300);
    }
}

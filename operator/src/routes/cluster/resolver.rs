//! Resolves the LoadBalancer's host names, so that a backend at their addresses counts as a loop.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::timeout;

/// The first table waits for the answer, so a resolver that is down must not take long.
const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Resolver {
    known: HashMap<String, Vec<IpAddr>>,
}

impl Resolver {
    /// Looks up each of `names`. One that fails keeps its last addresses.
    pub(super) async fn resolve(&mut self, names: &[String]) {
        self.known.retain(|name, _| names.contains(name));
        for name in names {
            match timeout(DEADLINE, lookup_host((name.as_str(), 0))).await {
                Ok(Ok(found)) => {
                    self.known.insert(name.clone(), found.map(|socket| socket.ip()).collect());
                }
                Ok(Err(error)) => tracing::debug!(name, "cannot resolve the LoadBalancer: {error}"),
                Err(_) => tracing::debug!(name, "cannot resolve the LoadBalancer in time"),
            }
        }
    }

    pub(super) fn addresses(&self) -> Vec<IpAddr> {
        self.known.values().flatten().copied().collect()
    }
}

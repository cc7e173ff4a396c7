//! A named service of a cluster. Its clients share the cluster's tunnels, slots and memory.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::outcomes::ClientOutcome;
use super::port::Port;
use super::{Shared, listener};
use crate::counters::Outcomes;
use crate::services::NamedService;

pub(super) struct Service {
    pub(super) name: String,
    pub(super) number: u16,
    pub(super) clients: Outcomes<ClientOutcome>,
    /// Cancelled when the service or its cluster is removed.
    pub(super) removed: CancellationToken,
}

impl Service {
    /// Starts the task that listens whenever the cluster of `port` has an agent.
    pub(super) fn open(entry: &NamedService, port: &Arc<Port>, shared: &Arc<Shared>) -> Arc<Self> {
        let service = Arc::new(Self {
            name: entry.name.clone(),
            number: entry.port,
            clients: Outcomes::default(),
            removed: port.revoked.child_token(),
        });
        let serving =
            listener::serve(Arc::clone(port), Some(Arc::clone(&service)), Arc::clone(shared));
        tokio::spawn(service.removed.clone().run_until_cancelled_owned(serving));
        service
    }

    pub(super) fn is_for(&self, entry: &NamedService) -> bool {
        self.name == entry.name && self.number == entry.port
    }
}

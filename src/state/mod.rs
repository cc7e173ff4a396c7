//! The state of a running proxy, which `serve` writes and the HTTP ports read.

pub(crate) mod routing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use seedgate_core::Proxy;
use tokio_util::sync::CancellationToken;

use crate::logging::access_log::AccessLog;
use routing::Routing;

pub(crate) struct ProxyState {
    pub(crate) proxy: Proxy,
    pub(crate) routing: Routing,
    pub(crate) access_log: Arc<AccessLog>,
    pub(crate) started: SystemTime,
    /// Cancelled when the shutdown begins.
    pub(crate) stopping: CancellationToken,
    /// Set and cleared through the admin port.
    pub(crate) failed_by_admin: AtomicBool,
}

/// Why load balancers should send nothing here. The health port is public, so no tenant is named.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotReady {
    #[error("draining")]
    Draining,
    #[error("failed through the admin port: POST /healthcheck/ok to undo")]
    FailedByAdmin,
    #[error("waiting for the first full sync of the routes")]
    NotSynced,
    #[error("waiting for the first full sync of the routes: {cause}")]
    CannotSync { cause: String },
}

impl ProxyState {
    pub(crate) fn readiness(&self) -> Result<(), NotReady> {
        if self.stopping.is_cancelled() {
            return Err(NotReady::Draining);
        }
        self.readiness_apart_from_shutdown()
    }

    pub(crate) fn readiness_apart_from_shutdown(&self) -> Result<(), NotReady> {
        if self.failed_by_admin.load(Relaxed) {
            return Err(NotReady::FailedByAdmin);
        }
        if self.routing.is_synced() || self.routing.is_restored() {
            return Ok(());
        }
        match self.routing.outage() {
            Some(outage) => Err(NotReady::CannotSync { cause: outage.reason }),
            None => Err(NotReady::NotSynced),
        }
    }
}

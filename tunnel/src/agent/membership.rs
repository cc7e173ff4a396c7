//! A tunnel's entry among the agent's hubs, which it has from its first notice on.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};

use http::StatusCode;
use tokio::sync::oneshot;

use super::{MAX_HUBS, Shared};
use crate::protocol::Notice;

/// How a dial ended.
pub(super) enum Greeting {
    New,
    /// There is a tunnel to that hub already.
    Duplicate,
    Failed(String),
}

pub(super) struct Membership<'a> {
    shared: &'a Shared,
    hub: OnceLock<u64>,
    greeted: Mutex<Option<oneshot::Sender<Greeting>>>,
}

impl<'a> Membership<'a> {
    pub(super) fn new(shared: &'a Shared, greeted: oneshot::Sender<Greeting>) -> Self {
        Self { shared, hub: OnceLock::new(), greeted: Mutex::new(Some(greeted)) }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.hub.get().is_some()
    }

    /// Acts on a notice, and returns the answer to it.
    pub(super) fn take(&self, notice: &Notice) -> StatusCode {
        let shared = self.shared;
        if !self.has_begun() {
            if shared.hubs.borrow().contains_key(&notice.hub) {
                self.greet(Greeting::Duplicate);
                return StatusCode::CONFLICT;
            }
            tracing::info!(hub = %shared.settings.hub, "a tunnel is open");
        }
        shared.keyring.send_if_modified(|keyring| match keyring.renewed(notice) {
            Ok(Some(renewed)) => {
                tracing::info!("the hub has sent a new certificate or CA");
                *keyring = renewed;
                true
            }
            Ok(None) => false,
            Err(error) => {
                tracing::warn!(%error, "the hub has sent a certificate that is of no use");
                false
            }
        });
        let hub = *self.hub.get_or_init(|| notice.hub);
        shared.wanted.store(notice.hubs.clamp(1, MAX_HUBS), Ordering::Relaxed);
        shared.hubs.send_modify(|hubs| _ = hubs.insert(hub, notice.leaving));
        self.greet(Greeting::New);
        StatusCode::OK
    }

    /// Only the first call counts.
    pub(super) fn greet(&self, greeting: Greeting) {
        if let Some(greeted) = self.greeted.lock().unwrap().take() {
            _ = greeted.send(greeting);
        }
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        if let Some(hub) = self.hub.get() {
            self.shared.hubs.send_modify(|hubs| _ = hubs.remove(hub));
        }
    }
}

impl Greeting {
    pub(super) fn outcome(&self) -> &'static str {
        match self {
            Self::New => "connected",
            Self::Duplicate => "duplicate",
            Self::Failed(_) => "failed",
        }
    }
}

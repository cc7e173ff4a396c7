//! A tunnel's entry among the agent's hubs, which it has from its first notice on.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{MAX_HUBS, Shared};
use crate::heartbeat::Pulse;
use crate::protocol::Notice;

/// After this silence a second tunnel to the same hub is sought. What has died may be something
/// between the two, and a stream waits for ten seconds.
const REPLACE_AFTER: Duration = Duration::from_secs(4);
const PULSE_POLL: Duration = Duration::from_millis(500);

/// What the agent knows of its tunnel to one hub.
pub(super) struct Presence {
    leaving: bool,
    silent: bool,
    replaced: CancellationToken,
}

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
    /// Another tunnel has taken over the entry. This one should end with its last stream.
    pub(super) replaced: CancellationToken,
    greeted: Mutex<Option<oneshot::Sender<Greeting>>>,
}

impl<'a> Membership<'a> {
    pub(super) fn new(shared: &'a Shared, greeted: oneshot::Sender<Greeting>) -> Self {
        let greeted = Mutex::new(Some(greeted));
        Self { shared, hub: OnceLock::new(), replaced: CancellationToken::new(), greeted }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.hub.get().is_some()
    }

    /// Acts on a notice, and returns the answer to it.
    pub(super) fn take(&self, notice: &Notice) -> StatusCode {
        let shared = self.shared;
        if !self.has_begun() {
            if shared.hubs.borrow().get(&notice.hub).is_some_and(|other| !other.silent) {
                self.greet(Greeting::Duplicate);
                return StatusCode::CONFLICT;
            }
            self.begin(notice);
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
        shared.wanted.store(notice.hubs.clamp(1, MAX_HUBS), Ordering::Relaxed);
        self.update(|presence| {
            presence.leaving = notice.leaving;
            true
        });
        self.greet(Greeting::New);
        StatusCode::OK
    }

    /// Marks the entry while the hub is silent. It never returns.
    pub(super) async fn follow(&self, pulse: &Pulse) -> ! {
        loop {
            tokio::time::sleep(PULSE_POLL).await;
            let silent = pulse.silence() > REPLACE_AFTER;
            self.update(|presence| std::mem::replace(&mut presence.silent, silent) != silent);
        }
    }

    /// Only the first call counts.
    pub(super) fn greet(&self, greeting: Greeting) {
        if let Some(greeted) = self.greeted.lock().unwrap().take() {
            _ = greeted.send(greeting);
        }
    }

    fn begin(&self, notice: &Notice) {
        let presence =
            Presence { leaving: notice.leaving, silent: false, replaced: self.replaced.clone() };
        self.shared.hubs.send_modify(|hubs| {
            if let Some(former) = hubs.insert(*self.hub.get_or_init(|| notice.hub), presence) {
                former.replaced.cancel();
            }
        });
    }

    /// Changes the entry, if it is this tunnel's. `change` says whether that is news.
    fn update(&self, change: impl FnOnce(&mut Presence) -> bool) {
        self.shared.hubs.send_if_modified(|hubs| {
            self.own().and_then(|hub| hubs.get_mut(hub)).is_some_and(change)
        });
    }

    /// The key of the entry. Ask under the lock of the hubs, since a replacement takes that too.
    fn own(&self) -> Option<&u64> {
        self.hub.get().filter(|_| !self.replaced.is_cancelled())
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        self.shared
            .hubs
            .send_if_modified(|hubs| self.own().and_then(|hub| hubs.remove(hub)).is_some());
    }
}

impl Presence {
    /// Whether the tunnel counts among those that the agent should have.
    pub(super) fn is_sound(&self) -> bool {
        !self.leaving && !self.silent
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

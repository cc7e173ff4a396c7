//! The table of the hubs that the agent has a tunnel to, which tells it when to dial another.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::heartbeat::Activity;
use crate::protocol::Notice;

/// The most hubs that an agent connects to, whatever it is told.
const MAX_HUBS: u8 = 8;

/// After this silence the agent opens a second tunnel to the same hub. What has died may be
/// something between the two, and a client of the hub waits ten seconds for a stream.
const REPLACE_AFTER: Duration = Duration::from_secs(4);
const SILENCE_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Hubs {
    /// The key is the hub's id.
    entries: HashMap<u64, Entry>,
    /// The number of hubs that there are, according to the latest notice.
    wanted: u8,
}

/// One tunnel's hold on its entry in the table, from its first notice until it is dropped.
pub(super) struct Registration<'a> {
    hubs: &'a watch::Sender<Hubs>,
    hub: OnceLock<u64>,
    /// Cancelled when another tunnel takes over the entry. This one then ends with its last stream.
    pub(super) replaced: CancellationToken,
}

impl Hubs {
    pub(super) fn new() -> Self {
        Self { entries: HashMap::new(), wanted: 1 }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The number of hubs that are neither leaving nor silent.
    pub(super) fn usable(&self) -> usize {
        self.entries.values().filter(|entry| !entry.is_leaving && !entry.is_silent).count()
    }

    pub(super) fn wants_more(&self) -> bool {
        self.usable() < self.wanted.into()
    }
}

impl<'a> Registration<'a> {
    pub(super) fn new(hubs: &'a watch::Sender<Hubs>) -> Self {
        Self { hubs, hub: OnceLock::new(), replaced: CancellationToken::new() }
    }

    pub(super) fn is_registered(&self) -> bool {
        self.hub.get().is_some()
    }

    /// Takes the entry of the hub that sent `notice`. It returns false if a tunnel that is not
    /// silent has it.
    pub(super) fn register(&self, notice: &Notice) -> bool {
        self.hubs.send_if_modified(|hubs| {
            if let Some(other) = hubs.entries.get(&notice.hub) {
                if !other.is_silent {
                    return false;
                }
                other.replaced.cancel();
            }
            let replaced = self.replaced.clone();
            let entry = Entry { is_leaving: notice.leaving, is_silent: false, replaced };
            let hub = *self.hub.get_or_init(|| notice.hub);
            hubs.entries.insert(hub, entry);
            true
        })
    }

    pub(super) fn update(&self, notice: &Notice) {
        self.hubs.send_modify(|hubs| {
            hubs.wanted = notice.hubs.clamp(1, MAX_HUBS);
            if let Some(entry) = self.entry(hubs) {
                entry.is_leaving = notice.leaving;
            }
        });
    }

    /// Keeps the entry marked for as long as the hub is silent.
    pub(super) async fn track_silence(&self, activity: &Activity) -> ! {
        loop {
            tokio::time::sleep(SILENCE_POLL_INTERVAL).await;
            let is_silent = activity.silence() > REPLACE_AFTER;
            self.hubs.send_if_modified(|hubs| {
                let Some(entry) = self.entry(hubs) else { return false };
                let has_changed = entry.is_silent != is_silent;
                entry.is_silent = is_silent;
                has_changed
            });
        }
    }

    fn entry<'h>(&self, hubs: &'h mut Hubs) -> Option<&'h mut Entry> {
        hubs.entries.get_mut(self.key()?)
    }

    /// The key of the entry, while it is this tunnel's. Call it under the table's lock, which a
    /// replacement takes too.
    fn key(&self) -> Option<&u64> {
        if self.replaced.is_cancelled() {
            return None;
        }
        self.hub.get()
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.hubs.send_if_modified(|hubs| {
            let Some(hub) = self.key() else { return false };
            hubs.entries.remove(hub);
            true
        });
    }
}

struct Entry {
    is_leaving: bool,
    is_silent: bool,
    replaced: CancellationToken,
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_tunnel_can_be_replaced_only_after_four_seconds_of_silence() {
        let hubs = watch::Sender::new(Hubs::new());
        let notice = Notice::from_hub(7, 1);
        let activity = Activity::new();
        let first = Registration::new(&hubs);
        assert!(first.register(&notice));

        _ = timeout(Duration::from_millis(4100), first.track_silence(&activity)).await;
        assert!(!hubs.borrow().wants_more());
        assert!(!Registration::new(&hubs).register(&notice));

        _ = timeout(Duration::from_millis(600), first.track_silence(&activity)).await;
        assert!(hubs.borrow().wants_more());
        let second = Registration::new(&hubs);
        assert!(second.register(&notice));
        assert!(first.replaced.is_cancelled());

        drop(first);
        assert_eq!(hubs.borrow().usable(), 1);
        drop(second);
        assert_eq!(hubs.borrow().len(), 0);
    }
}

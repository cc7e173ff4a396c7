//! Routes from a file, followed as it changes.
//!
//! The path is polled, not watched: that works alike for a rename, an edit in place, a ConfigMap's
//! swap of symlinks and a network file system.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::{FuturesUnordered, StreamExt};
use seedgate_core::file::{self, Entry};
use seedgate_core::spec::{Problem, RouteSpec};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::feed::Feed;

/// A change counts when the file looks the same twice in a row, so a half-written one doesn't.
const POLL: Duration = Duration::from_millis(150);
/// Long enough that a renamed backend leaves no gap, and short enough to reload within a second.
const RESOLVE_PATIENCE: Duration = Duration::from_millis(400);
const RESOLVE_EVERY: Duration = Duration::from_secs(10);

/// What changes when a file does: device, inode, size and change time.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

type Lookup = (String, std::io::Result<Vec<SocketAddr>>);

/// The last good file, with its named backends as they were last resolved.
#[derive(Default)]
struct Routes {
    routes: Vec<(Arc<RouteSpec>, Vec<String>)>,
    names: BTreeMap<String, Resolution>,
}

#[derive(Default)]
struct Resolution {
    addresses: Vec<SocketAddr>,
    error: Option<String>,
}

/// Without a routes file this only keeps a SIGHUP from ending the process.
pub(super) fn catch_hangups() -> anyhow::Result<Signal> {
    signal(SignalKind::hangup()).context("cannot catch SIGHUP")
}

/// Feeds routes until it is dropped. Only a file that is bad at the start is an error.
pub(super) async fn follow(path: &Path, feed: &Feed, mut hangups: Signal) -> anyhow::Result<()> {
    let mut routes = Routes::default();
    let (mut seen, mut loaded) = (stamp(path), stamp(path));
    routes.replace(load(path)?, feed);
    // Readiness waits for the first answers. A reload waits for them only briefly.
    let mut lookups: FuturesUnordered<_> = routes.names.keys().cloned().map(resolve).collect();
    routes.note_all(&mut lookups).await;
    routes.publish(feed);

    let [mut poll, mut resolve_again] = [POLL, RESOLVE_EVERY].map(interval);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = hangups.recv() => {}
            _ = poll.tick() => {
                let before = std::mem::replace(&mut seen, stamp(path));
                if seen != before || seen == loaded {
                    continue;
                }
            }
            _ = resolve_again.tick(), if lookups.is_empty() => {
                lookups.extend(routes.names.keys().cloned().map(resolve));
                continue;
            }
            Some(lookup) = lookups.next() => {
                if routes.note(lookup) {
                    routes.publish(feed);
                }
                continue;
            }
        }

        loaded = stamp(path);
        let result = load(path);
        if loaded != stamp(path) {
            continue;
        }
        match result {
            Ok(entries) => {
                lookups.extend(routes.replace(entries, feed).into_iter().map(resolve));
                _ = timeout(RESOLVE_PATIENCE, routes.note_all(&mut lookups)).await;
                routes.publish(feed);
                tracing::info!(routes = routes.routes.len(), "serving the routes file anew");
            }
            Err(error) => {
                refuse(path, &error, feed);
                // A read may work next time, although the file stays the same.
                loaded = loaded.filter(|_| !error.is::<std::io::Error>());
            }
        }
    }
}

fn load(path: &Path) -> anyhow::Result<Vec<Entry>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    file::parse(&bytes).with_context(|| format!("{} is refused", path.display()))
}

fn refuse(path: &Path, error: &anyhow::Error, feed: &Feed) {
    let (subject, message) =
        (path.display().to_string(), format!("{error:#}. The last good routes stay"));
    feed.report("load", vec![Problem { subject, reason: "BadRoutesFile", message }]);
    feed.set_outage(Some("the routes file is refused".into()));
}

fn stamp(path: &Path) -> Stamp {
    let file = std::fs::metadata(path).ok()?;
    Some((file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

async fn resolve(name: String) -> Lookup {
    let found = tokio::net::lookup_host(name.as_str()).await;
    let found = found.map(|addresses| addresses.collect::<BTreeSet<_>>().into_iter().collect());
    (name, found)
}

impl Routes {
    /// Takes a new file, and returns the names that it brings.
    fn replace(&mut self, entries: Vec<Entry>, feed: &Feed) -> Vec<String> {
        feed.report("load", entries.iter().flat_map(Entry::problems).collect());
        feed.set_outage(None);

        let routes = entries.into_iter().map(|entry| (Arc::new(entry.spec), entry.named_backends));
        self.routes = routes.collect();
        let wanted: BTreeSet<_> = self.routes.iter().flat_map(|(_, names)| names).collect();
        self.names.retain(|name, _| wanted.contains(name));
        let new: Vec<_> =
            wanted.into_iter().filter(|name| !self.names.contains_key(*name)).cloned().collect();
        self.names.extend(new.iter().map(|name| (name.clone(), Resolution::default())));
        new
    }

    async fn note_all(&mut self, lookups: &mut FuturesUnordered<impl Future<Output = Lookup>>) {
        while let Some(lookup) = lookups.next().await {
            self.note(lookup);
        }
    }

    /// Whether the answer changes anything. A name that fails keeps its last addresses.
    fn note(&mut self, (name, found): Lookup) -> bool {
        let Some(known) = self.names.get_mut(&name) else { return false };
        let error = found.as_ref().err().map(ToString::to_string);
        let addresses = found.unwrap_or_else(|_| known.addresses.clone());
        let changed = known.addresses != addresses || known.error != error;
        *known = Resolution { addresses, error };
        changed
    }

    fn publish(&self, feed: &Feed) {
        let mut problems = Vec::new();
        let mut specs = Vec::with_capacity(self.routes.len());
        for (spec, names) in &self.routes {
            let mut spec = Arc::clone(spec);
            for name in names {
                let Resolution { addresses, error } = &self.names[name];
                let new: Vec<_> =
                    addresses.iter().filter(|new| !spec.backends.contains(new)).collect();
                Arc::make_mut(&mut spec).backends.extend(new);
                problems.extend(error.iter().map(|error| Problem {
                    subject: spec.name.clone(),
                    reason: "UnresolvedBackend",
                    message: format!("cannot resolve {name}: {error}"),
                }));
            }
            specs.push(spec);
        }
        feed.publish(specs);
        feed.report("names", problems);
    }
}

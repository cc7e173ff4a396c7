//! Routes from a file, followed as it changes.
//!
//! The path is polled, not watched: that works alike for a rename, an edit in place, a ConfigMap's
//! swap of symlinks and a network file system.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::{FuturesUnordered, StreamExt};
use seedgate_core::file::{self, Entry};
use seedgate_core::spec::{Problem, RouteSpec};
use seedgate_operator::routes::loops::{self, Host};
use seedgate_operator::routes::services::FixedPorts;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::args::Listeners;
use super::cluster::fixed_ports;
use crate::state::feed::Feed;

/// A change counts when the file looks the same twice in a row, so a half-written one doesn't.
const POLL: Duration = Duration::from_millis(150);
/// Long enough that a renamed backend leaves no gap, and short enough to reload within a second.
const RESOLVE_PATIENCE: Duration = Duration::from_millis(400);
const RESOLVE_EVERY: Duration = Duration::from_secs(10);

/// The most names that are resolved. Each costs a look-up every [`RESOLVE_EVERY`].
const MAX_NAMES: usize = 65_536;
/// The most names of one route that are reported as unresolved.
const MAX_UNRESOLVED: usize = 10;
/// The most problems of one kind that are reported. Each is a log line and a series in the metrics.
const MAX_PROBLEMS: usize = 10_000;

/// What changes when a file does: device, inode, size and change time.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

type Lookup = (String, io::Result<Vec<SocketAddr>>);

/// The last good file, with its named backends as they were last resolved.
#[derive(Default)]
struct Routes {
    routes: Vec<(Arc<RouteSpec>, Vec<String>)>,
    names: BTreeMap<String, Resolution>,
    ports: FixedPorts,
    host: Host,
    /// Whether an address has changed since the routes were published.
    stale: bool,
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
pub(super) async fn follow(
    path: &Path,
    listeners: &Listeners,
    bind: Option<IpAddr>,
    feed: &Feed,
    mut hangups: Signal,
) -> anyhow::Result<()> {
    let mut routes =
        Routes { ports: fixed_ports(listeners), host: Host::new(bind), ..Routes::default() };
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
                // A table for each answer would take time in the square of the names.
                if routes.stale {
                    routes.publish(feed);
                }
                let before = std::mem::replace(&mut seen, stamp(path));
                if seen != before || seen == loaded {
                    continue;
                }
            }
            _ = resolve_again.tick(), if lookups.is_empty() => {
                lookups.extend(routes.names.keys().cloned().map(resolve));
                routes.stale |= routes.host.read_interfaces();
                continue;
            }
            Some(lookup) = lookups.next() => {
                routes.stale |= routes.note(lookup);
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
                loaded = loaded.filter(|_| !is_passing(&error));
            }
        }
    }
}

fn load(path: &Path) -> anyhow::Result<Vec<Entry>> {
    let bytes = File::open(path).and_then(|opened| file::read(opened, file::MAX_SIZE));
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    file::parse(&bytes).with_context(|| format!("{} is refused", path.display()))
}

fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != ErrorKind::FileTooLarge)
}

/// Reports the first [`MAX_PROBLEMS`] problems, and counts the others.
fn report(feed: &Feed, reporter: &'static str, mut problems: impl Iterator<Item = Problem>) {
    let mut shown: Vec<Problem> = problems.by_ref().take(MAX_PROBLEMS).collect();
    if let Some(Problem { subject, .. }) = problems.next() {
        let message = format!("{} more, from this route on: fix the others", 1 + problems.count());
        shown.push(Problem { subject, reason: "MoreProblems", message });
    }
    feed.report(reporter, shown);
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
        report(feed, "load", entries.iter().flat_map(Entry::problems));
        feed.set_outage(None);

        let routes = entries.into_iter().map(|entry| (Arc::new(entry.spec), entry.named_backends));
        self.routes = routes.collect();
        let mut wanted = BTreeSet::new();
        for name in self.routes.iter().flat_map(|(_, names)| names) {
            if wanted.len() == MAX_NAMES {
                break;
            }
            wanted.insert(name);
        }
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

    fn publish(&mut self, feed: &Feed) {
        self.stale = false;
        self.host.read_interfaces();
        let mut specs: Vec<_> =
            self.routes.iter().map(|(spec, names)| self.resolved(spec, names)).collect();
        let loops = loops::drop_from(&mut specs, self.ports, &self.host);
        feed.publish(specs);
        report(feed, "loops", loops.into_iter());
        let unresolved = self.routes.iter().flat_map(|(spec, names)| {
            names.iter().filter_map(|name| self.unresolved(spec, name)).take(MAX_UNRESOLVED)
        });
        report(feed, "names", unresolved);
    }

    /// The route, with the addresses of `names` among its backends.
    fn resolved(&self, spec: &Arc<RouteSpec>, names: &[String]) -> Arc<RouteSpec> {
        let mut spec = Arc::clone(spec);
        if names.is_empty() {
            return spec;
        }
        let mut seen: HashSet<SocketAddr> = spec.backends.iter().copied().collect();
        let found = names.iter().filter_map(|name| self.names.get(name));
        for &address in found.flat_map(|resolution| &resolution.addresses) {
            if seen.insert(address) {
                Arc::make_mut(&mut spec).backends.push(address);
            }
        }
        spec
    }

    fn unresolved(&self, spec: &RouteSpec, name: &str) -> Option<Problem> {
        let cause = match self.names.get(name) {
            Some(resolution) => resolution.error.clone()?,
            None => format!("only the first {MAX_NAMES} names of a file are resolved"),
        };
        let message = format!("cannot resolve {name}: {cause}");
        Some(Problem { subject: spec.name.clone(), reason: "UnresolvedBackend", message })
    }
}

//! Routes from a file, followed as it changes and as the addresses of its named backends do.

mod dns;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use seedgate_core::config::{Problem, RouteSpec};
use seedgate_core::file::{self, Entry};
use seedgate_operator::routes::loops::{self, Host};
use seedgate_operator::routes::services::FixedPorts;
use tokio::signal::unix::Signal;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::cluster::fixed_ports;
use super::listeners::Listeners;
use crate::files::poll::Poller;
use crate::state::feed::Feed;
use dns::Resolver;

/// How long a reload waits for the addresses of new names. It is long enough that a renamed
/// backend leaves no gap, and short enough to reload within a second.
const RELOAD_DNS_TIMEOUT: Duration = Duration::from_millis(400);
const DNS_REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// Changed addresses are published together, at most this often. A table for each answer would
/// take time in the square of the number of names.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(150);

/// The most names of one route that are reported as unresolved.
const MAX_UNRESOLVED: usize = 10;
/// The most problems of one kind that are reported. Each is a log line and a series in the metrics.
const MAX_PROBLEMS: usize = 10_000;

/// Publishes the file's routes until it is dropped. Only a file that is bad at the start is an error.
pub(super) async fn follow(
    path: &Path,
    listeners: &Listeners,
    bind: Option<IpAddr>,
    feed: &Feed,
    mut hangups: Signal,
) -> anyhow::Result<()> {
    let mut source = FileSource {
        path,
        feed,
        poller: Poller::new(vec![path.into()]),
        routes: Vec::new(),
        resolver: Resolver::default(),
        ports: fixed_ports(listeners),
        host: Host::new(bind),
        is_stale: false,
    };
    source.replace(load(path)?);
    // Readiness waits for the first addresses, however long they take.
    source.resolver.all_answers().await;
    source.publish();

    let mut refresh = interval(DNS_REFRESH_INTERVAL);
    let mut publish = interval(PUBLISH_INTERVAL);
    publish.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_resolving = !source.resolver.is_idle();
        tokio::select! {
            _ = hangups.recv() => source.reload().await,
            () = source.poller.changed() => source.reload().await,
            _ = refresh.tick(), if !is_resolving => {
                source.resolver.refresh();
                source.is_stale |= source.host.read_interfaces();
            }
            has_changed = source.resolver.next_answer(), if is_resolving => {
                source.is_stale |= has_changed;
            }
            _ = publish.tick(), if source.is_stale => source.publish(),
        }
    }
}

struct FileSource<'a> {
    path: &'a Path,
    feed: &'a Feed,
    poller: Poller,
    /// The routes of the last good file.
    routes: Vec<FileRoute>,
    resolver: Resolver,
    ports: FixedPorts,
    host: Host,
    /// Whether an address has changed since the routes were published.
    is_stale: bool,
}

struct FileRoute {
    spec: Arc<RouteSpec>,
    named_backends: Vec<String>,
}

impl FileSource<'_> {
    async fn reload(&mut self) {
        let Some(loaded) = self.poller.read(|| load(self.path)) else { return };
        match loaded {
            Ok(entries) => {
                self.replace(entries);
                _ = timeout(RELOAD_DNS_TIMEOUT, self.resolver.all_answers()).await;
                self.publish();
                tracing::info!(routes = self.routes.len(), "serving the routes file anew");
            }
            Err(error) => self.refuse(&error),
        }
    }

    fn replace(&mut self, entries: Vec<Entry>) {
        report(self.feed, "load", entries.iter().flat_map(Entry::problems));
        self.feed.set_outage(None);
        self.routes = entries.into_iter().map(FileRoute::from).collect();
        self.resolver.set_names(self.routes.iter().flat_map(|route| &route.named_backends));
    }

    fn refuse(&mut self, error: &anyhow::Error) {
        let subject = self.path.display().to_string();
        let message = format!("{error:#}. The last good routes stay");
        self.feed.report("load", vec![Problem { subject, reason: "BadRoutesFile", message }]);
        self.feed.set_outage(Some("the routes file is refused".into()));
        if is_transient(error) {
            self.poller.retry();
        }
    }

    fn publish(&mut self) {
        self.is_stale = false;
        self.host.read_interfaces();
        let mut specs: Vec<_> =
            self.routes.iter().map(|route| route.resolved(&self.resolver)).collect();
        let loops = loops::drop_from(&mut specs, self.ports, &self.host);
        self.feed.publish(specs);
        report(self.feed, "loops", loops.into_iter());
        let unresolved = self.routes.iter().flat_map(|route| route.unresolved(&self.resolver));
        report(self.feed, "names", unresolved);
    }
}

impl FileRoute {
    /// The route, with the addresses of its named backends among the others.
    fn resolved(&self, resolver: &Resolver) -> Arc<RouteSpec> {
        let mut spec = Arc::clone(&self.spec);
        if self.named_backends.is_empty() {
            return spec;
        }
        let mut seen: HashSet<SocketAddr> = spec.backends.iter().copied().collect();
        for &address in self.named_backends.iter().flat_map(|name| resolver.addresses(name)) {
            let is_new = seen.insert(address);
            if is_new {
                Arc::make_mut(&mut spec).backends.push(address);
            }
        }
        spec
    }

    fn unresolved(&self, resolver: &Resolver) -> impl Iterator<Item = Problem> {
        let problems = self.named_backends.iter().filter_map(|name| {
            let cause = resolver.failure(name)?;
            let message = format!("cannot resolve {name}: {cause}");
            Some(Problem { subject: self.spec.name.clone(), reason: "UnresolvedBackend", message })
        });
        problems.take(MAX_UNRESOLVED)
    }
}

impl From<Entry> for FileRoute {
    fn from(entry: Entry) -> Self {
        Self { spec: Arc::new(entry.spec), named_backends: entry.named_backends }
    }
}

fn load(path: &Path) -> anyhow::Result<Vec<Entry>> {
    let bytes = File::open(path).and_then(|opened| file::read(opened, file::MAX_SIZE));
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    file::parse(&bytes).with_context(|| format!("{} is refused", path.display()))
}

/// Whether reading the same file again may work.
fn is_transient(error: &anyhow::Error) -> bool {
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

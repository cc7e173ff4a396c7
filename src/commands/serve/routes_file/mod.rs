//! Routes from a file, followed as it changes and as the addresses of its named backends do.

mod problems;
mod route;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use seedgate_core::config::file::{self, FileRoute};
use seedgate_core::config::{Reason, Warning};
use seedgate_operator::routes::merge::{Environment, merge};
use tokio::signal::unix::Signal;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::commands::data_plane::dns::Resolver;
use crate::files::poll::Poller;
use crate::state::routing::{Reporter, Routing};
use problems::Problems;
use route::LoadedRoute;

/// How long a reload waits for the addresses of new names. It is long enough that a renamed
/// backend leaves no gap, and short enough to reload within a second.
const RELOAD_DNS_TIMEOUT: Duration = Duration::from_millis(400);
const DNS_REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// Changed addresses are published together, at most this often. A table for each answer would
/// take time in the square of the number of names.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(150);

/// Publishes the file's routes until it is dropped.
///
/// A file that is bad at the start is an error, unless a saved table stands in for it.
pub(super) async fn follow(
    path: &Path,
    environment: Environment,
    routing: &Routing,
    mut hangups: Signal,
) -> anyhow::Result<()> {
    let mut source = FileSource {
        path,
        routing,
        poller: Poller::new(vec![path.into()]),
        routes: Vec::new(),
        resolver: Resolver::default(),
        environment,
        is_stale: false,
    };
    match load(path) {
        Ok(routes) => source.replace(routes),
        Err(error) if routing.is_restored() => source.await_good_file(error).await,
        Err(error) => return Err(error),
    }
    source.presume_saved_addresses();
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
                source.is_stale |= source.environment.host.read_interfaces();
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
    routing: &'a Routing,
    poller: Poller,
    /// The routes of the last good file.
    routes: Vec<LoadedRoute>,
    resolver: Resolver,
    environment: Environment,
    /// Whether an address has changed since the routes were published.
    is_stale: bool,
}

impl FileSource<'_> {
    async fn await_good_file(&mut self, mut error: anyhow::Error) {
        loop {
            self.refuse(&error);
            self.poller.changed().await;
            match self.poller.read(|| load(self.path)) {
                Some(Ok(routes)) => return self.replace(routes),
                Some(Err(latest)) => error = latest,
                None => {}
            }
        }
    }

    /// Keeps a resolver that is down at the start from emptying the saved routes.
    fn presume_saved_addresses(&mut self) {
        let saved = self.routing.restored_routes();
        let saved: HashMap<_, _> = saved.iter().map(|route| (&*route.origin, route)).collect();
        for route in &self.routes {
            if let Some(saved) = saved.get(route.origin()) {
                route.presume_addresses(saved, &mut self.resolver);
            }
        }
    }

    async fn reload(&mut self) {
        let Some(loaded) = self.poller.read(|| load(self.path)) else { return };
        match loaded {
            Ok(routes) => {
                self.replace(routes);
                _ = timeout(RELOAD_DNS_TIMEOUT, self.resolver.all_answers()).await;
                self.publish();
                tracing::info!(routes = self.routes.len(), "serving the routes file anew");
            }
            Err(error) => self.refuse(&error),
        }
    }

    fn replace(&mut self, routes: Vec<FileRoute>) {
        self.routing.set_problems(Reporter::RefusedFile, Vec::new());
        self.routing.set_outage(None);
        self.routes = routes.into_iter().map(LoadedRoute::from).collect();
        self.resolver.set_names(self.routes.iter().flat_map(|route| &route.named_backends));
    }

    fn refuse(&mut self, error: &anyhow::Error) {
        let message = format!("{error:#}. The last good routes stay");
        let problem = Warning::new(Reason::BadRoutesFile, message).to_problem(self.path.display());
        self.routing.set_problems(Reporter::RefusedFile, vec![problem]);
        self.routing.set_outage(Some("the routes file is refused".into()));
        if is_transient(error) {
            self.poller.retry();
        }
    }

    fn publish(&mut self) {
        self.is_stale = false;
        self.environment.host.read_interfaces();
        let claims = self.routes.iter().map(|route| route.claim(&self.resolver, &self.environment));
        let plan = merge(claims, &self.environment);
        let outcomes = self.routes.iter().filter_map(|route| plan.outcome(route.origin()));
        let problems = Problems::of(outcomes);

        self.routing.set_problems(Reporter::File, problems.text.finish());
        self.routing.apply(plan.config);
        self.routing.set_problems(Reporter::BackendLoops, problems.loops.finish());
        self.routing.set_problems(Reporter::BackendNames, problems.names.finish());
    }
}

fn load(path: &Path) -> anyhow::Result<Vec<FileRoute>> {
    let bytes = File::open(path).and_then(|opened| file::read(opened, file::MAX_SIZE));
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    file::parse(&bytes).with_context(|| format!("{} is refused", path.display()))
}

/// Whether reading the same file again may work.
fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != ErrorKind::FileTooLarge)
}

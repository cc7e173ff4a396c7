//! `seedgate serve`: wires a source of routes, the data plane and the web ports together.
//!
//! The source runs on the main thread, the web ports on another and traffic on the workers, so
//! that none of them can make the others wait.

pub(crate) mod args;
pub(crate) mod cluster;
mod ports;
pub(crate) mod routes_file;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use seedgate_core::{End, Proxy, Record, Settings};
use tokio_util::sync::CancellationToken;

use crate::logging::access_log::{self, AccessLog};
use crate::process::descriptors::Descriptors;
use crate::process::signals::{Stop, Stops};
use crate::state::feed::Feed;
pub(crate) use args::Args;
use args::Listeners;

/// Time for the source to hand its Lease on, where the drain leaves none.
const HANDOVER: Duration = Duration::from_millis(250);

/// A running proxy, as the web ports see it.
pub(crate) struct Server {
    pub(crate) proxy: Proxy,
    pub(crate) feed: Arc<Feed>,
    pub(crate) access_log: Arc<AccessLog>,
    pub(crate) started: SystemTime,
    /// Cancelled when the shutdown begins.
    pub(crate) stopping: CancellationToken,
    /// Set and cleared through the admin port.
    pub(crate) failed_by_admin: AtomicBool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(args));
    // A name that is being resolved must not hold up the exit.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

pub(crate) async fn serve(args: Args) -> anyhow::Result<()> {
    args.log.start();
    let stops = Stops::catch()?;
    let hangups = routes_file::catch_hangups()?;
    let listeners = args.listeners.resolve(args.cluster.namespaced);
    listeners.check()?;
    let descriptors = Descriptors::claim()?;
    let server = Server::start(args.settings(&listeners, &descriptors), args.access_log)?;
    ports::start(&server, args.bind, &listeners, &descriptors)?;
    announce(&server, &listeners);

    let feed = Arc::clone(&server.feed);
    let source = async {
        match &args.routes {
            Some(path) => routes_file::follow(path, &listeners, args.bind, &feed, hangups).await,
            None => {
                cluster::run(args.cluster, listeners, args.bind, feed, server.stopping.clone())
                    .await
            }
        }
    };
    let result = tokio::select! {
        result = source => result,
        () = server.feed.report_bind_failures() => Ok(()),
        () = server.access_log.keep_summing_up() => Ok(()),
        () = server.shut_down(stops, args.timers.term_delay, args.timers.drain_timeout) => Ok(()),
    };
    server.proxy.stop();
    server.access_log.write_summaries();
    result
}

fn announce(server: &Server, listeners: &Listeners) {
    let Listeners { sni, tunneling, health, metrics, admin, .. } = *listeners;
    let (version, max_connections) =
        (env!("CARGO_PKG_VERSION"), server.proxy.usage().max_connections);
    let max_buffer_memory = server.proxy.usage().max_buffer_memory;
    tracing::info!(
        version,
        sni,
        tunneling,
        health,
        metrics,
        admin,
        max_connections,
        max_buffer_memory,
        "listening"
    );
}

impl Server {
    fn start(settings: Settings, format: access_log::Format) -> anyhow::Result<Arc<Self>> {
        if let Some(asked) = settings.max_connections.filter(|&cap| cap > settings.descriptors / 2)
        {
            tracing::warn!(asked, "the descriptor limit does not allow --max-connections");
        }
        let access_log = Arc::new(AccessLog::new(format));
        let log = Arc::clone(&access_log);
        let observer = move |record: &Record<'_>, end: End| log.write(record, end);
        let (proxy, publisher) = Proxy::start(settings, observer)?;
        crate::process::memory::watch_cgroup(proxy.limits())?;
        Ok(Arc::new(Self {
            proxy,
            feed: Arc::new(Feed::new(publisher)),
            access_log,
            started: SystemTime::now(),
            stopping: CancellationToken::new(),
            failed_by_admin: AtomicBool::new(false),
        }))
    }

    /// Why balancers should send nothing here, in words that name no tenant.
    pub(crate) fn unready(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("draining".into());
        }
        if self.failed_by_admin.load(Relaxed) {
            return Some("failed through the admin port: POST /healthcheck/ok to undo".into());
        }
        let waiting = "waiting for the first full sync of the routes";
        match self.feed.sync() {
            (true, _) => None,
            (false, None) => Some(waiting.into()),
            (false, Some((_, reason))) => Some(format!("{waiting}: {reason}")),
        }
    }

    /// Waits for a signal, and returns when the process may exit.
    async fn shut_down(&self, mut stops: Stops, term_delay: Duration, drain_timeout: Duration) {
        // Balancers need the delay to notice; a person at a terminal has none.
        let delay = if stops.next().await == Stop::Terminate { term_delay } else { Duration::ZERO };
        self.stopping.cancel();
        tracing::info!(?delay, ?drain_timeout, "shutting down; another signal ends it at once");
        let gently = async {
            let handover = tokio::time::sleep(HANDOVER);
            tokio::time::sleep(delay).await;
            self.proxy.drain(drain_timeout).await;
            handover.await;
        };
        tokio::select! {
            () = gently => {}
            _ = stops.next() => {}
        }
        tracing::info!(cut = self.proxy.usage().connections, "stopped");
    }
}

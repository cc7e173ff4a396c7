//! The running data plane: its threads, and the handles through which a program uses it.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{oneshot, watch};

use crate::config::{Config, Problem, Settings};
use crate::connection::{self, Connection, ConnectionContext, Record, Revoker};
use crate::end::End;
use crate::limits::Limits;
use crate::listener::{Acceptor, BindError, Listeners};
use crate::stats::{ProxyStats, Usage};
use crate::table::{CurrentTable, Table};
use crate::upstream::Checker;

/// How often failed binds are retried, idle pipes closed, revocations checked and checks started.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(250);

/// The data plane, on threads of its own.
pub struct Proxy {
    context: Arc<ConnectionContext>,
    listeners: Arc<Mutex<Listeners>>,
    runtime: Handle,
    threads: Mutex<Option<Threads>>,
}

/// The one way to change a [`Proxy`]'s listeners and routes.
pub struct Publisher {
    table: CurrentTable,
    listeners: Arc<Mutex<Listeners>>,
}

/// The data plane could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The SNI port or the tunneling port can't be listened on.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// The system has no threads or descriptors for it.
    #[error("cannot start the data plane's threads")]
    Threads(#[from] io::Error),
}

/// Each thread stops when its sender is dropped.
struct Threads {
    stop_runtime: oneshot::Sender<()>,
    stop_housekeeping: mpsc::Sender<()>,
    handles: [JoinHandle<()>; 2],
}

impl Proxy {
    /// Opens the listeners of `settings`, with no routes yet.
    ///
    /// `observer` is told of each connection when it has ended. It must not block.
    pub fn start(
        settings: Settings,
        observer: impl Fn(&Record<'_>, End) + Send + Sync + 'static,
    ) -> Result<(Self, Publisher), StartError> {
        let (runtime, runtime_thread, stop_runtime) = start_runtime(settings.workers.get())?;
        let context = Arc::new(ConnectionContext::new(settings, Box::new(observer)));
        let initial = context.settings.listeners();
        let listeners = Listeners::open(acceptor(&context, &runtime), &initial)?;
        let listeners = Arc::new(Mutex::new(listeners));

        let mut publisher =
            Publisher { table: Arc::clone(&context.table), listeners: Arc::clone(&listeners) };
        publisher.apply(Config { is_provisional: true, ..Config::new(initial, Vec::new()) });

        let (housekeeping_thread, stop_housekeeping) =
            start_housekeeping(&context, &listeners, &runtime)?;
        let handles = [runtime_thread, housekeeping_thread];
        let threads = Mutex::new(Some(Threads { stop_runtime, stop_housekeeping, handles }));
        Ok((Self { context, listeners, runtime, threads }, publisher))
    }

    /// The routes in force.
    pub fn table(&self) -> Arc<Table> {
        self.context.table.load_full()
    }

    /// The connections and tunnels that have a route.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.context.registry.all()
    }

    /// The process's counters.
    pub fn stats(&self) -> &ProxyStats {
        &self.context.reporter.stats
    }

    #[doc(hidden)]
    pub fn limits(&self) -> &Arc<Limits> {
        &self.context.limits
    }

    #[doc(hidden)]
    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    /// What is in use now.
    pub fn usage(&self) -> Usage {
        let limits = &self.context.limits;
        let pipes = self.context.pipes.usage();
        let memory = limits.memory();
        Usage {
            connections: limits.slots(),
            max_connections: limits.max_slots(),
            pending: limits.pending().count(),
            pipes_busy: pipes.busy,
            pipes_idle: pipes.idle,
            pipe_fallbacks: pipes.fallbacks,
            http2_paced: limits.turns(),
            buffer_memory: memory.used,
            max_buffer_memory: memory.limit,
            memory_slowdowns: memory.slowdowns,
            memory_resets: memory.resets,
        }
    }

    /// Returns when a worker has run a task: true, unless the proxy has stopped.
    pub async fn responds(&self) -> bool {
        self.runtime.spawn(async {}).await.is_ok()
    }

    /// Returns when a connection has tried every address of a route that has a
    /// [`connect_target`](crate::config::RouteConfig::connect_target), and none has accepted so far.
    pub async fn out_of_addresses(&self) {
        self.context.dialer.out_of_addresses.notified().await;
    }

    /// Stops accepting, sends GOAWAY, waits for [`Settings::drain_grace`], and ends the connections
    /// evenly over `timeout`.
    ///
    /// Returns as soon as none is left.
    pub async fn drain(&self, timeout: Duration) {
        self.listeners.lock().unwrap().close();
        self.context.drain(timeout).await;
    }

    /// Resets whatever is still open, and waits for the threads. Dropping the proxy does the same.
    pub fn stop(&self) {
        self.listeners.lock().unwrap().close();
        let mut threads = self.threads.lock().unwrap();
        if let Some(threads) = threads.take() {
            threads.stop();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Publisher {
    /// Serves exactly `config` from now on. Its ports listen by the time that this returns.
    pub fn apply(&mut self, config: Config) {
        let Some(table) = self.table().next(config) else { return };
        tracing::debug!(routes = table.routes().len(), "new table");
        let table = Arc::new(table);
        self.table.store(Arc::clone(&table));
        self.listeners.lock().unwrap().reconcile(&table);
    }

    /// The ports that can't be listened on. Each is retried until it can.
    ///
    /// The subject of a route's own port is the route's name.
    pub fn bind_failures(&self) -> watch::Receiver<Vec<Problem>> {
        self.listeners.lock().unwrap().failures()
    }

    pub(crate) fn table(&self) -> Arc<Table> {
        self.table.load_full()
    }
}

impl Threads {
    fn stop(self) {
        drop(self.stop_runtime);
        drop(self.stop_housekeeping);
        for handle in self.handles {
            // A thread that has panicked has said so already.
            _ = handle.join();
        }
    }
}

/// Starts the workers. They stop when the returned sender is dropped.
fn start_runtime(workers: usize) -> io::Result<(Handle, JoinHandle<()>, oneshot::Sender<()>)> {
    let runtime = build_runtime(workers)?;
    let handle = runtime.handle().clone();
    let (stop, stopped) = oneshot::channel();
    // With several workers this thread only waits. With one, it is that worker.
    let name = if workers == 1 { "worker" } else { "data-plane" };
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        _ = runtime.block_on(stopped);
    })?;
    Ok((handle, thread, stop))
}

fn build_runtime(workers: usize) -> io::Result<Runtime> {
    // One worker has no other to steal tasks from, and is cheaper without the means to.
    let mut builder = match workers {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(workers).thread_name("worker").enable_all().build()
}

fn acceptor(context: &Arc<ConnectionContext>, runtime: &Handle) -> Acceptor {
    let context = Arc::clone(context);
    Acceptor {
        address: context.settings.bind,
        keepalive: context.settings.client_keepalive,
        runtime: runtime.clone(),
        limits: Arc::clone(&context.limits),
        stats: Arc::clone(&context.reporter.stats),
        handler: Box::new(move |stream, peer, listener| {
            connection::spawn(&context, stream, peer, listener);
        }),
    }
}

/// Starts the thread for the work that walks all connections or all ports, which would hold up a
/// worker. It stops when the returned sender is dropped.
fn start_housekeeping(
    context: &Arc<ConnectionContext>,
    listeners: &Arc<Mutex<Listeners>>,
    runtime: &Handle,
) -> io::Result<(JoinHandle<()>, mpsc::Sender<()>)> {
    let context = Arc::clone(context);
    let listeners = Arc::clone(listeners);
    let mut revoker = Revoker::new(&context.settings);
    let stats = Arc::clone(&context.reporter.stats);
    let mut checker = Checker::new(runtime.clone(), Arc::clone(&context.limits), stats);
    let (stop, stopped) = mpsc::channel();
    let thread = thread::Builder::new().name("housekeeping".into()).spawn(move || {
        while stopped.recv_timeout(HOUSEKEEPING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            retry_failed_binds(&mut listeners.lock().unwrap(), &context.table);
            context.pipes.close_unused();
            let table = context.table.load_full();
            revoker.check(&table, &context.registry);
            // A drain waits for all pending connections, and a running check is one.
            if !context.is_draining() {
                checker.tick(&table);
            }
        }
    })?;
    Ok((thread, stop))
}

/// The table is loaded under the listeners' lock, so that an old one can't undo a publisher's work.
fn retry_failed_binds(listeners: &mut Listeners, table: &CurrentTable) {
    if listeners.has_failures() {
        listeners.reconcile(&table.load());
    }
}

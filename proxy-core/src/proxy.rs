//! The running data plane: its threads, and the state that they share.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use arc_swap::ArcSwap;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};

use crate::accept::{BindError, Ports};
use crate::limits::Limits;
use crate::live::{self, Connection, Observer, Record, Registry, Revoker};
use crate::relay::{Pipes, Timeouts};
use crate::spec::{Problem, RouteSpec};
use crate::stats::{ProxyStats, Usage};
use crate::{End, Settings, Table, Way};

/// How often failed binds are retried, idle pipes closed and revocations checked.
const CHORES_EVERY: Duration = Duration::from_millis(250);

/// The data plane, on threads of its own.
pub struct Proxy {
    shared: Arc<Shared>,
    threads: Mutex<Option<Threads>>,
}

/// The one way to change a [`Proxy`]'s routes.
pub struct Publisher(Arc<Shared>);

/// The data plane could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The SNI port or the tunneling port is not to be had.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// The system has no threads or descriptors for it.
    #[error("cannot start the data plane's threads")]
    Threads(#[from] io::Error),
}

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// By way in.
    pub(crate) timeouts: [Timeouts; Way::ALL.len()],
    pub(crate) runtime: Handle,
    pub(crate) table: ArcSwap<Table>,
    pub(crate) ports: Mutex<Ports>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) registry: Registry,
    pub(crate) pipes: Pipes,
    pub(crate) stats: ProxyStats,
    pub(crate) observer: Observer,
    /// Each HTTP/2 connection holds a receiver.
    pub(crate) draining: watch::Sender<bool>,
}

/// Each thread stops when its sender is dropped.
struct Threads {
    stops: (oneshot::Sender<()>, mpsc::Sender<()>),
    handles: [JoinHandle<()>; 2],
}

impl Proxy {
    /// Opens the fixed listeners, with no routes yet.
    ///
    /// `observer` is told of each connection when it has ended. It must not block.
    pub fn start(
        settings: Settings,
        observer: impl Fn(&Record<'_>, End) + Send + Sync + 'static,
    ) -> Result<(Self, Publisher), StartError> {
        // One worker has nobody to steal from, and is cheaper without the means to.
        let mut builder = match settings.workers.get() {
            1 => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        let runtime = builder
            .worker_threads(settings.workers.get())
            .thread_name("worker")
            .enable_all()
            .build()?;
        let shared = Arc::new(Shared {
            timeouts: Way::ALL.map(|way| Timeouts::new(&settings, way)),
            runtime: runtime.handle().clone(),
            table: ArcSwap::default(),
            ports: Mutex::default(),
            limits: Limits::new(&settings.capacity()),
            registry: Registry::default(),
            pipes: Pipes::new(settings.max_pipes),
            stats: ProxyStats::default(),
            observer: Box::new(observer),
            draining: watch::Sender::new(false),
            settings,
        });

        let (stop_runtime, runtime_stopped) = oneshot::channel();
        let (stop_chores, chores_stopped) = mpsc::channel();
        let name = if shared.settings.workers.get() == 1 { "worker" } else { "data-plane" };
        let for_chores = Arc::clone(&shared);
        let handles = [
            spawn(name, move || _ = runtime.block_on(runtime_stopped))?,
            spawn("chores", move || do_chores(&for_chores, &chores_stopped))?,
        ];
        let threads = Mutex::new(Some(Threads { stops: (stop_runtime, stop_chores), handles }));
        let proxy = Self { shared: Arc::clone(&shared), threads };
        let opened = shared.ports.lock().unwrap().open_fixed(&shared);
        opened?;
        Ok((proxy, Publisher(shared)))
    }

    /// The routes in force.
    pub fn table(&self) -> Arc<Table> {
        self.shared.table.load_full()
    }

    /// The connections and tunnels that have a route.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.shared.registry.all()
    }

    /// The process's counters.
    pub fn stats(&self) -> &ProxyStats {
        &self.shared.stats
    }

    #[doc(hidden)]
    pub fn limits(&self) -> &Arc<Limits> {
        &self.shared.limits
    }

    /// What is in use now.
    pub fn usage(&self) -> Usage {
        let limits = &self.shared.limits;
        let (pipes_busy, pipes_idle) = self.shared.pipes.census();
        let memory = limits.memory();
        Usage {
            connections: limits.slots(),
            max_connections: limits.max_slots(),
            pending: limits.pending().count(),
            pipes_busy,
            pipes_idle,
            pipe_fallbacks: self.shared.pipes.fallbacks.get(),
            http2_paced: limits.turns(),
            buffer_memory: memory.used,
            max_buffer_memory: memory.limit,
            memory_slowdowns: memory.slowdowns,
            memory_resets: memory.resets,
        }
    }

    /// Returns when a worker has run a task: true, unless the proxy has stopped.
    pub async fn responds(&self) -> bool {
        self.shared.runtime.spawn(async {}).await.is_ok()
    }

    /// Stops accepting, sends GOAWAY, and ends the connections evenly over `timeout`.
    ///
    /// Returns as soon as none is left.
    pub async fn drain(&self, timeout: Duration) {
        live::drain(&self.shared, timeout).await;
    }

    /// Resets whatever is still open, and waits for the threads. Dropping the proxy does the same.
    pub fn stop(&self) {
        self.shared.ports.lock().unwrap().close();
        if let Some(Threads { stops, handles }) = mem::take(&mut *self.threads.lock().unwrap()) {
            drop(stops);
            handles.into_iter().for_each(|thread| _ = thread.join());
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Publisher {
    /// Serves exactly these routes from now on. Their ports listen by the time that it returns.
    pub fn publish(&mut self, routes: Vec<Arc<RouteSpec>>) {
        let shared = &self.0;
        if let Some(table) = shared.table.load_full().followed_by(routes) {
            tracing::debug!(routes = table.routes().len(), "new table");
            shared.table.store(Arc::new(table));
            shared.ports.lock().unwrap().reconcile(shared);
        }
    }

    /// The routes whose own port can't be bound. Each is retried until it can.
    pub fn bind_failures(&self) -> watch::Receiver<Vec<Problem>> {
        self.0.ports.lock().unwrap().failures.subscribe()
    }
}

impl Shared {
    /// Whether no client is connected.
    pub(crate) fn is_empty(&self) -> bool {
        self.limits.slots() + self.limits.pending().count() + self.draining.receiver_count() == 0
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work)
}

/// These walk all connections or all ports, so they stay off the workers.
fn do_chores(shared: &Arc<Shared>, stopped: &mpsc::Receiver<()>) {
    let mut revoker = Revoker::default();
    while stopped.recv_timeout(CHORES_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
        shared.ports.lock().unwrap().retry(shared);
        shared.pipes.tidy();
        revoker.sweep(shared);
    }
}

//! Keeps the proxy's listeners in step with its table.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::sync::Arc;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::accept::accept;
use super::bind::{BindError, bind};
use crate::config::{Keepalive, ListenerConfig, Problem};
use crate::limits::Limits;
use crate::socket;
use crate::stats::ProxyStats;
use crate::table::Table;

/// All of the proxy's listeners.
pub(crate) struct Listeners {
    acceptor: Arc<Acceptor>,
    open: HashMap<ListenerConfig, Listener>,
    /// How many the proxy started with. Their descriptors are not taken from the connections'.
    initial: usize,
    is_closed: bool,
    failures: watch::Sender<Vec<Problem>>,
}

/// How listeners are opened, and what becomes of their connections.
pub(crate) struct Acceptor {
    /// `None` is every address of both families.
    pub(crate) address: Option<IpAddr>,
    pub(crate) keepalive: Keepalive,
    pub(crate) runtime: Handle,
    pub(crate) limits: Arc<Limits>,
    pub(crate) stats: Arc<ProxyStats>,
    /// Takes over a connection, given its peer and its listener. It must not block.
    pub(crate) handler: Box<dyn Fn(TcpStream, SocketAddr, ListenerConfig) + Send + Sync>,
}

/// Accepts until it is dropped. Its connections live on.
struct Listener {
    socket: Arc<TcpListener>,
    task: AbortHandle,
}

#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error("{0}. Free the port, or give the route another")]
    Bind(#[from] BindError),
    #[error(
        "cannot listen on port {port}: listeners hold half of all descriptors. \
         Raise the descriptor limit"
    )]
    NoDescriptor { port: u16 },
}

impl Listeners {
    /// Opens the `initial` listeners. Unlike later ones, all of them have to open.
    pub(crate) fn open(acceptor: Acceptor, initial: &[ListenerConfig]) -> Result<Self, BindError> {
        let acceptor = Arc::new(acceptor);
        let mut open = HashMap::new();
        for &config in initial {
            open.insert(config, Listener::open(&acceptor, config)?);
        }
        let failures = watch::Sender::default();
        Ok(Self { acceptor, initial: open.len(), open, is_closed: false, failures })
    }

    /// Opens and closes listeners to match `table`. One that fails to open affects no other.
    pub(crate) fn reconcile(&mut self, table: &Table) {
        if self.is_closed {
            return;
        }
        self.open.retain(|config, _| table.has_listener(config));

        let mut failures = Vec::new();
        for config in table.listeners() {
            if let Err(error) = self.ensure_open(config) {
                failures.push(problem(table, &config, &error));
            }
        }
        self.acceptor.limits.set_listeners(self.added());

        failures.sort();
        failures.dedup();
        if *self.failures.borrow() != failures {
            self.failures.send_replace(failures);
        }
    }

    /// The listeners that could not be opened by the last [`Self::reconcile`].
    pub(crate) fn failures(&self) -> watch::Receiver<Vec<Problem>> {
        self.failures.subscribe()
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.borrow().is_empty()
    }

    /// Stops accepting, for good.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        self.open.clear();
    }

    fn ensure_open(&mut self, config: ListenerConfig) -> Result<(), OpenError> {
        if self.open.contains_key(&config) {
            return Ok(());
        }
        if !self.acceptor.limits.has_room_for_listener(self.added()) {
            return Err(OpenError::NoDescriptor { port: config.port });
        }
        self.open.insert(config, Listener::open(&self.acceptor, config)?);
        Ok(())
    }

    /// How many more are open than at the start.
    fn added(&self) -> usize {
        self.open.len().saturating_sub(self.initial)
    }
}

impl Acceptor {
    async fn run(self: Arc<Self>, socket: Arc<TcpListener>, config: ListenerConfig) {
        let on_failure = |error: &io::Error| {
            tracing::debug!(%error, port = config.port, "cannot accept");
            self.stats.accept_failures.add(1);
        };
        while let Some((stream, peer)) = accept(&socket, on_failure).await {
            (self.handler)(stream, peer, config);
            self.limits.pending().let_evicted_close().await;
        }
    }
}

impl Listener {
    fn open(acceptor: &Arc<Acceptor>, config: ListenerConfig) -> Result<Self, BindError> {
        let failed = |cause: io::Error| BindError { port: config.port, cause };
        let socket = bind(acceptor.address, config.port)?;
        socket::tune(SockRef::from(&socket), &acceptor.keepalive).map_err(failed)?;

        let _entered = acceptor.runtime.enter();
        let socket = Arc::new(TcpListener::from_std(socket).map_err(failed)?);
        let task = tokio::spawn(Arc::clone(acceptor).run(Arc::clone(&socket), config));
        Ok(Self { socket, task: task.abort_handle() })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
        // The task closes the socket some time later. This frees the port now, for the next table.
        _ = SockRef::from(&*self.socket).shutdown(Shutdown::Read);
    }
}

fn problem(table: &Table, listener: &ListenerConfig, error: &OpenError) -> Problem {
    let subject = match table.route_of(listener) {
        Some(route) => route.name().to_owned(),
        None => format!("port {}", listener.port),
    };
    Problem { subject, reason: "PortUnavailable", message: error.to_string() }
}

//! The connections that are open: who they are, and how the proxy ends them from outside.

mod drain;
mod revoke;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use slab::Slab;

pub(crate) use drain::drain;
pub(crate) use revoke::Revoker;

use crate::cancellation::Cancellation;
use crate::stats::Count;
use crate::table::Route;
use crate::{End, Way};

/// A connection or tunnel that has a route.
#[derive(Debug)]
pub struct Connection {
    pub(crate) visit: Visit,
    pub(crate) route: Arc<Route>,
    pub(crate) backend: OnceLock<SocketAddr>,
    pub(crate) bytes: [Count; 2],
    pub(crate) cut: Cancellation,
}

/// What is known of a client before it has a route.
#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) source: SocketAddr,
    pub(crate) way: Way,
    pub(crate) asked: Option<Box<str>>,
    pub(crate) started: Instant,
}

/// The facts of one connection, open or ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The client, as a trusted PROXY header named it or else as it connected.
    pub source: SocketAddr,
    /// How it came in.
    pub way: Way,
    /// The server name or CONNECT target. A client's own text: escape it before showing it.
    pub asked: Option<&'a str>,
    /// The route's name.
    pub route: Option<&'a str>,
    /// The backend that accepted it.
    pub backend: Option<SocketAddr>,
    /// Bytes passed on from the client to the backend.
    pub bytes_up: u64,
    /// Bytes passed on from the backend to the client.
    pub bytes_down: u64,
    /// The time since it came in.
    pub duration: Duration,
}

/// Is told of each connection when it has ended. It runs on a worker, so it must not block.
pub(crate) type Observer = Box<dyn Fn(&Record<'_>, End) + Send + Sync>;

/// All connections that have a route.
#[derive(Default)]
pub(crate) struct Registry(Mutex<Slab<Arc<Connection>>>);

impl Connection {
    /// Its facts as of now.
    pub fn record(&self) -> Record<'_> {
        Record {
            route: Some(self.route.name()),
            backend: self.backend.get().copied(),
            bytes_up: self.bytes[0].get(),
            bytes_down: self.bytes[1].get(),
            ..self.visit.record()
        }
    }
}

impl Visit {
    pub(crate) fn record(&self) -> Record<'_> {
        Record {
            source: self.source,
            way: self.way,
            asked: self.asked.as_deref(),
            route: None,
            backend: None,
            bytes_up: 0,
            bytes_down: 0,
            duration: self.started.elapsed(),
        }
    }
}

impl Registry {
    pub(crate) fn add(&self, connection: Arc<Connection>) -> usize {
        self.0.lock().unwrap().insert(connection)
    }

    pub(crate) fn remove(&self, key: usize) {
        self.0.lock().unwrap().remove(key);
    }

    pub(crate) fn all(&self) -> Vec<Arc<Connection>> {
        self.0.lock().unwrap().iter().map(|(_, connection)| Arc::clone(connection)).collect()
    }
}

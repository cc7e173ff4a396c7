//! The addresses that the agent's streams lead to.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seedgate_core::config::Target;
use tokio::net::TcpStream;

use crate::socket;

/// Addresses of one service.
pub(super) struct Targets {
    entries: Vec<Entry>,
    /// The index of the one that accepted last, which is dialled first.
    preferred: AtomicUsize,
}

impl Targets {
    pub(super) fn new(targets: &[Target]) -> Self {
        let entry = |target: &Target| Entry { target: target.clone(), is_down: false.into() };
        Self { entries: targets.iter().map(entry).collect(), preferred: AtomicUsize::new(0) }
    }

    /// Dials one address after another, until one accepts.
    pub(super) async fn connect(&self) -> Option<TcpStream> {
        let first = self.preferred.load(Relaxed);
        for index in (first..self.entries.len()).chain(0..first) {
            let Entry { target, is_down } = &self.entries[index];
            let dialled = socket::connect(target.as_str()).await;
            let was_down = is_down.swap(dialled.is_err(), Relaxed);
            match dialled {
                Ok(socket) => {
                    self.preferred.store(index, Relaxed);
                    return Some(socket);
                }
                Err(error) if !was_down => tracing::warn!(%target, %error, "cannot reach a target"),
                Err(_) => {}
            }
        }
        None
    }
}

struct Entry {
    target: Target,
    /// Whether the last dial failed, so that each outage is logged once.
    is_down: AtomicBool,
}

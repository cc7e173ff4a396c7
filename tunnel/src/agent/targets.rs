//! The addresses that the agent's streams lead to.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seedgate_core::config::Target;
use tokio::net::TcpStream;

use super::dialer::{Dialer, race};

/// Addresses of one service.
pub(super) struct Targets {
    entries: Vec<Entry>,
    /// The index of the one that is dialled first: the last to accept, unless it was slow since.
    preferred: AtomicUsize,
}

impl Targets {
    pub(super) fn new<'a>(targets: impl IntoIterator<Item = &'a Target>) -> Self {
        let entry =
            |target: &Target| Entry { dialer: Dialer::new(target.as_str()), is_down: false.into() };
        Self { entries: targets.into_iter().map(entry).collect(), preferred: AtomicUsize::new(0) }
    }

    /// Dials one address after another, until one accepts.
    pub(super) async fn connect(&self) -> Option<TcpStream> {
        let first = self.preferred.load(Relaxed);
        let order: Vec<usize> = (first..self.entries.len()).chain(0..first).collect();
        // The preference moves on at once, so that a dial which is cancelled still helps the next.
        let on_slow = |index: usize| {
            let next = (index + 1) % self.entries.len();
            _ = self.preferred.compare_exchange(index, next, Relaxed, Relaxed);
        };
        let attempt = |index: usize| self.entries[index].connect();
        let (winner, socket) = race(order.clone(), attempt, on_slow).await.ok()?;
        self.preferred.store(winner, Relaxed);
        for &overtaken in order.iter().take_while(|&&index| index != winner) {
            self.entries[overtaken].failed(&io::ErrorKind::TimedOut.into());
        }
        Some(socket)
    }
}

struct Entry {
    dialer: Dialer,
    /// Whether the last dial failed, so that each outage is logged once.
    is_down: AtomicBool,
}

impl Entry {
    async fn connect(&self) -> io::Result<TcpStream> {
        let socket = self.dialer.connect().await.inspect_err(|error| self.failed(error))?;
        self.is_down.store(false, Relaxed);
        Ok(socket)
    }

    fn failed(&self, error: &io::Error) {
        let was_down = self.is_down.swap(true, Relaxed);
        if !was_down {
            tracing::warn!(target = %self.dialer.target(), %error, "cannot reach a target");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;
    use crate::agent::dialer::tests::{accepting, silent};

    #[tokio::test]
    async fn a_dial_that_the_hub_cancels_still_moves_on_from_a_silent_target() {
        let (first, (listener, _queued)) = silent().await;
        let (second, _silent) = silent().await;
        let (third, _listener) = accepting().await;
        let addresses = [first, second, third].map(|it| it.to_string().parse().unwrap());
        let targets = Targets::new(&addresses);
        tokio::time::pause();
        assert!(timeout(Duration::from_millis(300), targets.connect()).await.is_err());
        tokio::time::resume();

        // The first would accept now, if it were dialled.
        listener.accept().await.unwrap();
        assert_eq!(targets.connect().await.unwrap().peer_addr().unwrap(), third);
        assert_eq!(targets.preferred.load(Relaxed), 2);
    }
}

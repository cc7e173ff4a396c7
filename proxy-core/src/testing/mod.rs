//! What the unit tests of several modules need.

pub(crate) mod tls;

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::yield_now;

use crate::config::{BackendGroup, Config, Origin, RouteConfig};
use crate::table::Table;

/// After this much real time, a test that still waits for a socket fails.
const TEST_TIMEOUT: Duration = Duration::from_secs(30);

/// More than the hops from task to task that any event in these tests takes.
const SETTLE_ROUNDS: usize = 50;

/// Keeps tokio's paused clock still, except when the test advances it.
///
/// Left to itself, a paused clock jumps to the next timer whenever all tasks wait, even if they
/// wait for a socket that is about to be ready. It does not while a blocking task runs.
pub(crate) struct ManualClock {
    _stop: mpsc::Sender<()>,
}

pub(crate) fn route(name: &str, addresses: &[SocketAddr]) -> RouteConfig {
    let mut route = RouteConfig::new(name.into(), Arc::new(Origin::of_static_route(name)));
    route.backends.push(BackendGroup::new(addresses.to_vec()));
    route
}

pub(crate) fn config(routes: impl IntoIterator<Item = RouteConfig>) -> Config {
    Config::new(Vec::new(), routes.into_iter().map(Arc::new).collect())
}

pub(crate) fn table(routes: impl IntoIterator<Item = RouteConfig>) -> Table {
    Table::default().next(config(routes)).unwrap_or_default()
}

pub(crate) async fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// The two ends of one connection on loopback.
pub(crate) async fn socket_pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listener().await;
    let connected = TcpStream::connect(address).await.unwrap();
    let (accepted, _) = listener.accept().await.unwrap();
    (connected, accepted)
}

impl ManualClock {
    pub(crate) fn start() -> Self {
        let (stop, stopped) = mpsc::channel();
        tokio::task::spawn_blocking(move || stopped.recv_timeout(TEST_TIMEOUT));
        Self { _stop: stop }
    }

    /// Moves the clock on, and lets all tasks do what is due before and after that.
    pub(crate) async fn advance(&self, time: Duration) {
        self.settle().await;
        tokio::time::advance(time).await;
        self.settle().await;
    }

    /// Awaits `future`, which must not need the clock to move.
    pub(crate) async fn expect<T>(&self, future: impl Future<Output = T>) -> T {
        let outcome = tokio::time::timeout(Duration::from_millis(1), future).await;
        outcome.expect("it did not happen at this time")
    }

    /// Whether `future` is still pending when all tasks have done what they can at this time.
    pub(crate) async fn is_pending(&self, future: impl Future) -> bool {
        let mut future = pin!(future);
        for _ in 0..SETTLE_ROUNDS {
            if poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await.is_ready() {
                return false;
            }
            yield_now().await;
        }
        true
    }

    async fn settle(&self) {
        for _ in 0..SETTLE_ROUNDS {
            yield_now().await;
        }
    }
}

//! A well-behaved tenant and the kubelet, on a thread that the flood's own work doesn't hold up.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use seedgate_harness::proxy::get;
use seedgate_harness::traffic::{Echo, Peer};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep, timeout};

const NAME: &str = "neighbour";
/// A connection that makes no progress for this long counts as lost.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The kubelet's default.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub(crate) struct Neighbour {
    pub(crate) address: SocketAddr,
    pub(crate) hello: Vec<u8>,
    /// The ports that answer `/livez`.
    pub(crate) probed: Vec<u16>,
}

#[derive(Default)]
pub(crate) struct Measurements {
    /// The round trips on a connection that was open before the flood, in milliseconds.
    pub(crate) echoes: Vec<f64>,
    pub(crate) connections: usize,
    pub(crate) lost: usize,
    pub(crate) failed_probes: usize,
}

pub(crate) fn backend() -> Echo {
    let _entered = RUNTIME.enter();
    Echo::start(NAME)
}

impl Neighbour {
    /// Opens its first connection. The result is ready after `length`.
    pub(crate) async fn start(self, length: Duration) -> impl Future<Output = Measurements> {
        let opened = RUNTIME.spawn(async move { (self.connect().await.unwrap(), self) });
        let (open, neighbour) = opened.await.unwrap();
        let running = RUNTIME.spawn(neighbour.run(open, Instant::now() + length));
        async { running.await.unwrap() }
    }

    async fn run(self, open: Peer, until: Instant) -> Measurements {
        let ((echoes, survived), (connections, lost), failed_probes) =
            tokio::join!(echo(open, until), self.reconnect(until), self.probe(until));
        let lost = lost + usize::from(!survived);
        Measurements { echoes, connections: connections + 1, lost, failed_probes }
    }

    async fn connect(&self) -> io::Result<Peer> {
        let mut peer = Peer::tcp(TcpStream::connect(self.address).await?);
        peer.tx.send(&self.hello).await?;
        let expected = [NAME.as_bytes(), b"\n", &self.hello].concat();
        assert_eq!(peer.rx.exact(expected.len()).await?, expected);
        Ok(peer)
    }

    /// How many connections it has made, and how many of them failed.
    async fn reconnect(&self, until: Instant) -> (usize, usize) {
        let mut made = 0;
        let mut lost = 0;
        while Instant::now() < until {
            made += 1;
            lost += usize::from(!matches!(timeout(TIMEOUT, self.connect()).await, Ok(Ok(_))));
            sleep(Duration::from_millis(30)).await;
        }
        (made, lost)
    }

    async fn probe(&self, until: Instant) -> usize {
        let mut failed = 0;
        while Instant::now() < until {
            for &port in &self.probed {
                let reply = timeout(PROBE_TIMEOUT, get(port, "/livez")).await;
                failed += usize::from(!matches!(reply, Ok(Some((200, _)))));
            }
            sleep(Duration::from_millis(50)).await;
        }
        failed
    }
}

/// Each round trip's time, and whether the connection has survived.
async fn echo(mut open: Peer, until: Instant) -> (Vec<f64>, bool) {
    let mut times = Vec::new();
    while Instant::now() < until {
        let sent = Instant::now();
        let echoed = timeout(TIMEOUT, open.echoes(512)).await;
        times.push(sent.elapsed().as_secs_f64() * 1e3);
        if !matches!(echoed, Ok(Ok(()))) {
            return (times, false);
        }
        sleep(Duration::from_millis(10)).await;
    }
    (times, true)
}

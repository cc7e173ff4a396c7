//! What clients get in the two seconds after one backend of three has broken.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use seedgate_harness::ports;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const CLIENTS: u32 = 1000;
const BETWEEN_CLIENTS: Duration = Duration::from_millis(2);
/// A client without an answer by then has failed.
const PATIENCE: Duration = Duration::from_secs(3);
const SLOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// It accepts, reads the ClientHello and resets.
    Resets,
    /// Only its kernel accepts, as after SIGSTOP.
    Frozen,
}

/// Two backends that answer, and a broken one. They stop when this is dropped.
pub(crate) struct Backends {
    pub(crate) addresses: Vec<SocketAddr>,
    _tasks: JoinSet<()>,
}

impl Backends {
    pub(crate) fn start(fault: Fault) -> Self {
        let mut addresses = Vec::new();
        let mut tasks = JoinSet::new();
        for fault in [None, None, Some(fault)] {
            let address = ports::free_address();
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(address).unwrap();
            tasks.spawn(serve(socket.listen(4096).unwrap(), fault));
            addresses.push(address);
        }
        Self { addresses, _tasks: tasks }
    }
}

/// The percentage of clients that fail, and of those that succeed but wait for over a second.
pub(crate) async fn shares(frontend: SocketAddr, hello: &[u8]) -> [f64; 2] {
    let client = async |number: u32| {
        sleep(BETWEEN_CLIENTS * number).await;
        let started = Instant::now();
        let answered = timeout(PATIENCE, handshake(frontend, hello)).await;
        matches!(answered, Ok(Ok(_))).then(|| started.elapsed())
    };
    let waits = join_all((0..CLIENTS).map(client)).await;
    let failed = waits.iter().filter(|wait| wait.is_none()).count();
    let slow = waits.iter().flatten().filter(|&&wait| wait > SLOW).count();
    [failed, slow].map(|count| 100.0 * count as f64 / f64::from(CLIENTS))
}

async fn handshake(frontend: SocketAddr, hello: &[u8]) -> std::io::Result<u8> {
    let mut stream = TcpStream::connect(frontend).await?;
    stream.write_all(hello).await?;
    stream.read_u8().await
}

async fn serve(listener: TcpListener, fault: Option<Fault>) {
    if fault == Some(Fault::Frozen) {
        return std::future::pending().await;
    }
    loop {
        let (mut stream, _) = listener.accept().await.unwrap();
        tokio::spawn(async move {
            stream.read_u8().await?;
            if fault == Some(Fault::Resets) {
                return stream.set_zero_linger();
            }
            stream.write_u8(22).await?;
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        });
    }
}

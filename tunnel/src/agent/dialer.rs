//! Connects to whichever address of a name accepts, and remembers those that kept it waiting.
//!
//! The race in `seedgate-core` does the same for a route's backends, and needs a route table.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::net::TcpStream;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{Instant, timeout};

/// The time that a dial has for each address. It allows for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long an attempt has before the next one starts beside it, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

/// How long a slow address is dialled last. It then gets its place back, because each address of
/// the hubs' name may lead to another hub, and the agent must reach them all.
const DEMOTION: Duration = Duration::from_secs(30);

/// Dials one `host:port`. The name is looked up for each connection.
pub(super) struct Dialer {
    target: String,
    resolve: fn(&str) -> io::Result<Vec<SocketAddr>>,
    lookup: Mutex<Option<Lookup>>,
    /// When each of these addresses last used up its head start.
    slow: Mutex<HashMap<SocketAddr, Instant>>,
}

impl Dialer {
    pub(super) fn new(target: &str) -> Self {
        Self {
            target: target.into(),
            resolve: |target| Ok(target.to_socket_addrs()?.collect()),
            lookup: Mutex::default(),
            slow: Mutex::default(),
        }
    }

    pub(super) fn target(&self) -> &str {
        &self.target
    }

    pub(super) async fn connect(&self) -> io::Result<TcpStream> {
        if let Ok(address) = self.target.parse() {
            return connect(address).await;
        }
        let addresses = self.slow_ones_last(self.look_up().await?);
        // An address is marked at once, so that a dial which is cancelled still helps the next.
        let on_slow = |address| _ = self.slow.lock().unwrap().insert(address, Instant::now());
        let (address, socket) = race(addresses, connect, on_slow).await?;
        self.slow.lock().unwrap().remove(&address);
        Ok(socket)
    }

    fn slow_ones_last(&self, mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        let mut slow = self.slow.lock().unwrap();
        slow.retain(|_, since| since.elapsed() < DEMOTION);
        addresses.sort_by_key(|address| slow.get(address).copied());
        addresses
    }

    /// Joins the lookup that is under way, or starts one.
    ///
    /// A lookup takes a thread and can't be cancelled. With one for each connection, a name whose
    /// server is silent would take all of the threads that other names need.
    async fn look_up(&self) -> io::Result<Vec<SocketAddr>> {
        let answer = {
            let mut lookup = self.lookup.lock().unwrap();
            lookup.take_if(|lookup| lookup.task.is_finished());
            lookup.get_or_insert_with(|| self.start_lookup()).answer.clone()
        };
        answer.await.map_err(|error| io::Error::new(error.kind(), error))
    }

    fn start_lookup(&self) -> Lookup {
        let resolve = self.resolve;
        let target = self.target.clone();
        let task = spawn_blocking(move || resolve(&target));
        let handle = task.abort_handle();
        let answer = async { task.await.map_err(io::Error::other).flatten().map_err(Arc::new) };
        Lookup { task: handle, answer: answer.boxed().shared() }
    }
}

/// Starts an attempt for each candidate in turn, and returns the first to succeed, or the last error.
///
/// The next one starts when an attempt fails, or the latest has used up its head start. `on_slow`
/// is told of the latter.
pub(super) async fn race<Candidate: Copy, Attempt: Future<Output = io::Result<TcpStream>>>(
    candidates: Vec<Candidate>,
    attempt: impl Fn(Candidate) -> Attempt,
    mut on_slow: impl FnMut(Candidate),
) -> io::Result<(Candidate, TcpStream)> {
    let mut candidates = candidates.into_iter();
    let mut running = FuturesUnordered::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        let latest = candidates.next();
        if let Some(candidate) = latest {
            running.push(attempt(candidate).map(move |result| (candidate, result)));
        }
        let finished = match latest {
            Some(candidate) => match timeout(HEAD_START, running.next()).await {
                Ok(finished) => finished,
                Err(_) => {
                    on_slow(candidate);
                    continue;
                }
            },
            None => running.next().await,
        };
        match finished {
            Some((candidate, Ok(socket))) => return Ok((candidate, socket)),
            Some((_, Err(error))) => failure = error,
            None => return Err(failure),
        }
    }
}

struct Lookup {
    task: AbortHandle,
    answer: Shared<BoxFuture<'static, Result<Vec<SocketAddr>, Arc<io::Error>>>>,
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
    connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::future::join_all;
    use futures::poll;
    use tokio::net::{TcpListener, TcpSocket};
    use tokio::time::advance;

    use super::*;

    /// A port that answers no SYN, because its queue of connections is full.
    pub(in crate::agent) async fn silent() -> (SocketAddr, (TcpListener, TcpStream)) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = socket.listen(0).unwrap();
        let address = listener.local_addr().unwrap();
        (address, (listener, TcpStream::connect(address).await.unwrap()))
    }

    pub(in crate::agent) async fn accepting() -> (SocketAddr, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        (listener.local_addr().unwrap(), listener)
    }

    /// A dialer whose name is the list of its addresses.
    fn dialer(addresses: &[SocketAddr]) -> Dialer {
        let name: String = addresses.iter().map(|address| format!("{address} ")).collect();
        Dialer {
            resolve: |name| Ok(name.split_whitespace().map(|it| it.parse().unwrap()).collect()),
            ..Dialer::new(&name)
        }
    }

    async fn reached(dialer: &Dialer) -> SocketAddr {
        dialer.connect().await.unwrap().peer_addr().unwrap()
    }

    #[tokio::test]
    async fn a_silent_address_is_dialled_last_for_thirty_seconds() {
        let (first, (listener, _queued)) = silent().await;
        let (second, _listener) = accepting().await;
        let dialer = dialer(&[first, second]);
        assert_eq!(reached(&dialer).await, second);

        // The first would accept now, if it were dialled.
        listener.accept().await.unwrap();
        assert_eq!(reached(&dialer).await, second);

        tokio::time::pause();
        advance(DEMOTION).await;
        tokio::time::resume();
        assert_eq!(reached(&dialer).await, first);
    }

    #[tokio::test]
    async fn a_slow_address_is_still_used_when_the_others_are_gone() {
        let (first, (listener, _queued)) = silent().await;
        let (second, other) = accepting().await;
        let dialer = dialer(&[first, second]);
        assert_eq!(reached(&dialer).await, second);

        listener.accept().await.unwrap();
        drop(other);
        assert_eq!(reached(&dialer).await, first);
    }

    #[tokio::test]
    async fn a_name_is_followed_to_its_new_address() {
        static ADDRESSES: Mutex<Vec<SocketAddr>> = Mutex::new(Vec::new());
        let resolve = |_: &str| Ok(ADDRESSES.lock().unwrap().clone());
        let dialer = Dialer { resolve, ..Dialer::new("name:1") };
        let listeners = [accepting().await, accepting().await];
        for (address, _) in &listeners {
            *ADDRESSES.lock().unwrap() = vec![*address];
            assert_eq!(reached(&dialer).await, *address);
        }
    }

    #[tokio::test]
    async fn connections_share_the_lookup_that_is_under_way() {
        static LOOKUPS: AtomicUsize = AtomicUsize::new(0);
        static SERVER: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let resolve = |_: &str| {
            LOOKUPS.fetch_add(1, Relaxed);
            drop(SERVER.blocking_lock());
            Err(io::Error::other("no such name"))
        };
        let dialer = Dialer { resolve, ..Dialer::new("name:1") };
        let silence = SERVER.lock().await;
        assert!(poll!(dialer.connect().boxed()).is_pending());
        let mut dials = Vec::from_iter((0..100).map(|_| dialer.connect().boxed()));
        for dial in &mut dials {
            assert!(poll!(dial).is_pending());
        }
        drop(silence);
        for result in join_all(dials).await {
            assert_eq!(result.unwrap_err().to_string(), "no such name");
        }
        assert_eq!(LOOKUPS.load(Relaxed), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn each_attempt_has_a_head_start_of_250_ms_unless_it_fails_sooner() {
        let start = Instant::now();
        let started = Mutex::new(Vec::new());
        let attempt = async |fails_after: u64| {
            started.lock().unwrap().push(start.elapsed().as_millis());
            tokio::time::sleep(Duration::from_millis(fails_after)).await;
            Err(io::Error::other(fails_after.to_string()))
        };
        let mut slow = Vec::new();
        let raced = race(vec![2000, 10, 900], attempt, |it| slow.push(it)).await;
        assert_eq!(raced.unwrap_err().to_string(), "2000");
        assert_eq!(*started.lock().unwrap(), [0, 250, 260]);
        assert_eq!(slow, [2000, 900]);
    }
}

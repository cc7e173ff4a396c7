//! Stands between the proxy and a real apiserver, to stall chosen requests.
//!
//! `kubectl proxy` takes the TLS off, so that the API proxy can read each request's first line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use seedgate_harness::process::Process;
use seedgate_harness::{ports, wait};
use seedgate_kube_harness::cluster::Cluster;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Replica;

pub(crate) struct ApiProxy {
    /// Leads through the API proxy, as the user that it was started for.
    pub(crate) kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _kubectl: Process,
}

/// One request that came to the API proxy.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) line: String,
    pub(crate) arrived: Instant,
    is_answered: bool,
    /// Whether its reply says that the version to resume from has expired.
    pub(crate) has_expired: bool,
}

type Filter = Box<dyn Fn(&Request) -> bool + Send + Sync>;

struct Shared {
    stalled: watch::Sender<Filter>,
    requests: Mutex<Vec<Request>>,
    shortens_watches: AtomicBool,
}

impl ApiProxy {
    pub(crate) async fn start(cluster: &Cluster, user: &str) -> Self {
        let inner = ports::free_address();
        let mut command = cluster.kubectl_with(&super::login(cluster, user));
        let kubectl = Process::start(command.args(["proxy", "--port", &inner.port().to_string()]));
        kubectl.until_output("Starting to serve").await;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "clusters": [{ "name": "test", "cluster": { "server": server } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test" } }],
            "current-context": "test",
        });
        let kubeconfig = cluster.file(&format!("api-proxy-{}", inner.port()), &config.to_string());
        let stalled = watch::Sender::<Filter>::new(Box::new(|_| false));
        let shared =
            Arc::new(Shared { stalled, requests: <_>::default(), shortens_watches: false.into() });
        tokio::spawn(accept(listener, inner, Arc::clone(&shared)));
        Self { kubeconfig, shared, _kubectl: kubectl }
    }

    /// From now on no byte of these requests or their replies passes, and no connection closes.
    pub(crate) fn stall(&self, filter: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        _ = self.shared.stalled.send_replace(Box::new(filter));
    }

    /// Has the apiserver end each new watch after 2 s, in place of the 20 s that the proxy asks for.
    pub(crate) fn shorten_watches(&self) {
        self.shared.shortens_watches.store(true, Ordering::Relaxed);
    }

    /// Lets all pass again, with what was held back.
    pub(crate) fn open(&self) {
        self.stall(|_| false);
    }

    /// The requests since `start` whose line has all of `words`.
    pub(crate) fn requests(&self, start: Instant, words: &[&str]) -> Vec<Request> {
        let mut requests = self.shared.requests.lock().unwrap().clone();
        requests
            .retain(|it| it.arrived >= start && words.iter().all(|word| it.line.contains(word)));
        requests
    }

    /// Waits for such a request.
    pub(crate) async fn sees(&self, start: Instant, words: &[&str]) {
        let seen = async || !self.requests(start, words).is_empty();
        wait::until(&format!("a request with {words:?} comes"), seen).await;
    }

    /// Waits until `replica` has read the LoadBalancer and acted on it, and checks that it has not
    /// written.
    pub(crate) async fn sees_a_read_but_no_write(&self, start: Instant, replica: &Replica) {
        let is_answered = async || {
            let reads = self.requests(start, &["GET", "services/nodeport-proxy"]);
            reads.iter().any(|read| read.is_answered)
        };
        wait::until("the LoadBalancer is read", is_answered).await;
        replica.process.usage().until_idle().await;
        let writes = self.requests(start, &["PUT"]);
        assert!(writes.is_empty(), "{writes:?}");
    }
}

async fn accept(listener: TcpListener, inner: SocketAddr, shared: Arc<Shared>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let shared = Arc::clone(&shared);
        tokio::spawn(async move {
            let mut server = TcpStream::connect(inner).await.unwrap();
            let (from_client, to_client) = client.split();
            let (from_server, to_server) = server.split();
            let latest = Mutex::new(None);
            tokio::select! {
                _ = shared.pass(from_client, to_server, &latest) => {}
                _ = shared.pass(from_server, to_client, &latest) => {}
            }
        });
    }
}

impl Shared {
    /// Copies one direction. `latest` is the index of the connection's latest request.
    async fn pass(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        latest: &Mutex<Option<usize>>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let count = from.read(&mut buffer).await?;
            let text = String::from_utf8_lossy(&buffer[..count]);
            if let Some(line) = text.lines().next().filter(|line| line.ends_with(" HTTP/1.1")) {
                let mut requests = self.requests.lock().unwrap();
                *latest.lock().unwrap() = Some(requests.len());
                requests.push(Request {
                    line: line.into(),
                    arrived: Instant::now(),
                    is_answered: false,
                    has_expired: false,
                });
            }

            let index = *latest.lock().unwrap();
            if let Some(index) = index {
                let request = self.requests.lock().unwrap()[index].clone();
                _ = self.stalled.subscribe().wait_for(|is_stalled| !is_stalled(&request)).await;
                let request = &mut self.requests.lock().unwrap()[index];
                request.is_answered |= text.starts_with("HTTP/1.1 ");
                request.has_expired |= text.contains(r#""code":410"#);
            }
            if count == 0 {
                return Ok(());
            }
            if text.starts_with("GET ") && self.shortens_watches.load(Ordering::Relaxed) {
                to.write_all(text.replace("timeoutSeconds=20", "timeoutSeconds=2").as_bytes())
                    .await?;
            } else {
                to.write_all(&buffer[..count]).await?;
            }
        }
    }
}

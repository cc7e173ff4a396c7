//! A small HTTP server that no client can tie up, because the health port faces the internet.

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use seedgate_core::limits::{PendingPermit, PendingSet};
use seedgate_core::listener;
use seedgate_core::sniff::proxy_header;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::reply::Reply;

/// The time that a connection has for its one request and the reply.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(30);
/// The most bytes of a request's head.
const MAX_HEAD: usize = 32 << 10;
/// The most bytes that the kernel may queue of a reply that the client doesn't read.
const MAX_UNSENT: u32 = 128 << 10;

/// Binds a port, and serves it on the current runtime for as long as that lives.
///
/// Past `max_connections`, the source with the most connections loses its oldest. A connection
/// that has sent its request is evicted last.
pub(crate) fn spawn<F: Future<Output = Reply> + Send + 'static>(
    address: Option<IpAddr>,
    port: u16,
    max_connections: usize,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let listener = TcpListener::from_std(seedgate_core::bind(address, port)?)?;
    tokio::spawn(accept(listener, max_connections, answer));
    Ok(())
}

async fn accept<F: Future<Output = Reply> + Send + 'static>(
    listener: TcpListener,
    max_connections: usize,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) {
    // Accepted sockets inherit these. If they can't be set, the kernel's own limits still apply.
    let socket = SockRef::from(&listener);
    _ = socket.set_recv_buffer_size(MAX_HEAD / 2);
    _ = socket.set_tcp_notsent_lowat(MAX_UNSENT);

    let open = Arc::<PendingSet>::default();
    let on_failure = |error: &io::Error| tracing::debug!(%error, "cannot accept");
    while let Some((stream, peer)) = listener::accept(&listener, on_failure).await {
        let permit = open.enter(peer.ip().into(), max_connections);
        tokio::spawn(serve(stream, permit, answer.clone()));
        // A request that is there already is read before the next accept can evict it.
        tokio::task::yield_now().await;
    }
}

async fn serve<F: Future<Output = Reply>>(
    mut stream: TcpStream,
    mut permit: PendingPermit,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let requested = Notify::new();
    let service = service_fn(|request| {
        requested.notify_one();
        let reply = answer(request);
        async { Ok::<_, Infallible>(reply.await.map(Full::new)) }
    });
    let eviction = async {
        tokio::select! {
            () = requested.notified() => permit.prioritize(),
            _ = permit.evicted() => {}
        }
        permit.evicted().await
    };
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD);
    // Without vectored writes hyper copies the body, and the copy would escape `LargeBodies`.
    http.writev(true);
    let exchange = async {
        let (mut input, output) = stream.split();
        let Ok(start) = read_past_proxy_header(&mut input).await else { return };
        let rejoined = tokio::io::join(Cursor::new(start).chain(input), output);
        // An error needs no handling, since hyper itself answers a bad request.
        _ = http.serve_connection(TokioIo::new(rejoined), service).await;
    };
    let has_finished = tokio::select! {
        biased;
        outcome = tokio::time::timeout(EXCHANGE_TIMEOUT, exchange) => outcome.is_ok(),
        _ = eviction => false,
    };
    if !has_finished {
        // After a plain close, the kernel would keep what is left of the reply.
        _ = stream.set_zero_linger();
    }
}

/// Returns the first bytes of the request. Some balancers put a PROXY header before their checks.
///
/// The header is dropped unread, so it can come from anyone.
async fn read_past_proxy_header(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        match proxy_header::sniff(&bytes) {
            Ok(Some(header)) => return Ok(bytes.split_off(header.length)),
            Ok(None) if input.read_buf(&mut bytes).await? > 0 => {}
            Ok(None) | Err(_) => return Ok(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use tokio::io::AsyncWriteExt;
    use tokio::time::{Instant, timeout};

    use super::*;
    use crate::http::reply::{self, LargeBodies};

    /// A client that has sent `request`, and the server's end of its connection.
    async fn connect(request: &str) -> (TcpStream, TcpStream, PendingPermit) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        let (stream, peer) = listener.accept().await.unwrap();
        // A paused clock jumps ahead without waiting for a socket's first event.
        stream.readable().await.unwrap();
        let permit = Arc::<PendingSet>::default().enter(peer.ip().into(), 1);
        (client, stream, permit)
    }

    async fn assert_is_reset(mut client: TcpStream) {
        let end = client.read_to_end(&mut Vec::new()).await;
        assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unfinished_request_is_reset_after_thirty_seconds() {
        let (client, stream, permit) = connect("GET /livez HT").await;
        let start = Instant::now();
        serve(stream, permit, |_| async { reply::ok() }).await;
        assert_eq!(start.elapsed(), Duration::from_secs(30));
        assert_is_reset(client).await;
    }

    #[tokio::test(start_paused = true)]
    async fn an_unread_large_reply_holds_its_permit_until_it_is_reset_after_thirty_seconds() {
        static BODIES: LargeBodies = LargeBodies::new(1);
        let large = || BODIES.render("text/plain", || vec![0; 64 << 20]);
        let (client, stream, permit) = connect("GET / HTTP/1.1\r\n\r\n").await;
        let start = Instant::now();
        let mut serving = Box::pin(serve(stream, permit, |_| large()));

        assert!(timeout(Duration::from_secs(29), &mut serving).await.is_err());
        let mut next = Box::pin(large());
        assert!(timeout(Duration::from_millis(500), &mut next).await.is_err());

        serving.await;
        assert_eq!(start.elapsed(), Duration::from_secs(30));
        assert_is_reset(client).await;
        assert!(next.await.status().is_success());
    }
}

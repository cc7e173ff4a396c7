//! A small HTTP server that no client can tie up: the health port faces the internet.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use seedgate_core::limits::{PendingPermit, PendingSet};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::pieces;
use super::reply::Reply;

/// For a connection's one request and its reply.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 32 << 10;
/// What the kernel may queue of a reply that the client doesn't read.
const MAX_UNSENT: u32 = 128 << 10;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Past `max_connections`, the source with the most connections loses its oldest. One that has
/// sent its request goes last.
pub(crate) async fn accept<F: Future<Output = Reply> + Send + 'static>(
    listener: TcpListener,
    max_connections: usize,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) {
    // Accepted sockets inherit these. Without them only the kernel's own limits apply.
    let socket = SockRef::from(&listener);
    _ = socket.set_recv_buffer_size(MAX_HEAD / 2);
    _ = socket.set_tcp_notsent_lowat(MAX_UNSENT);

    let open = Arc::<PendingSet>::default();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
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
    let asked = Notify::new();
    let service = service_fn(|request| {
        asked.notify_one();
        let answer = answer(request);
        async { Ok::<_, Infallible>(pieces::of(answer.await)) }
    });
    let eviction = async {
        tokio::select! {
            () = asked.notified() => permit.favour(),
            _ = permit.evicted() => {}
        }
        permit.evicted().await
    };
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD);
    let exchange = http.serve_connection(TokioIo::new(&mut stream), service);
    let is_over = tokio::select! {
        biased;
        // hyper has answered a bad request; nothing else is left to do about an error.
        outcome = tokio::time::timeout(DEADLINE, exchange) => outcome.is_ok(),
        _ = eviction => false,
    };
    if !is_over {
        // After a plain close, the kernel would keep what is left of the reply.
        _ = stream.set_zero_linger();
    }
}

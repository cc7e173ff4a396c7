//! A small HTTP server that strangers can't tie up: the health port faces the internet.

pub(crate) mod courtesy;
mod pieces;
pub(crate) mod reply;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use reply::Reply;

/// For a connection's one request and its reply.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 32 << 10;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Past `max_connections` the oldest goes: a real check is done long before it gets old.
pub(crate) async fn accept<F: Future<Output = Reply> + Send + 'static>(
    listener: TcpListener,
    max_connections: usize,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() >= max_connections
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(serve(stream, answer.clone())));
        // A request that is there already gets its answer before the next accept can evict it.
        tokio::task::yield_now().await;
    }
}

async fn serve<F: Future<Output = Reply>>(
    stream: TcpStream,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(move |request| {
        let answer = answer(request);
        async { Ok::<_, Infallible>(pieces::of(answer.await)) }
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD);
    // hyper has answered a bad request; nothing else is left to do about an error.
    _ = tokio::time::timeout(DEADLINE, http.serve_connection(TokioIo::new(stream), service)).await;
}

//! An HTTPS server that stands in for a cluster's apiserver.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// Answers every request with a line that names `cluster`.
pub(super) async fn start(cluster: &str, tls: Arc<ServerConfig>) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let acceptor = TlsAcceptor::from(tls);
    let body = format!("hello from {cluster}\n");
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, acceptor.clone(), body.clone()));
        }
    });
    Ok(address)
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, body: String) {
    let Ok(stream) = acceptor.accept(stream).await else { return };
    let service = service_fn(async |_| Ok::<_, Infallible>(http::Response::new(body.clone())));
    _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

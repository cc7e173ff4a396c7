//! Hostile backends.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{Flood, ZEROS, socket, until_reset};
use crate::ports;

/// A backend that treats every connection alike, until it is dropped.
pub struct Sink {
    /// Where it listens.
    pub address: SocketAddr,
    _serving: Flood,
}

impl Sink {
    /// It reads nothing and sends nothing.
    pub fn not_reading() -> Self {
        Self::start(ports::free_address(), |socket| async move { until_reset(&socket).await })
    }

    /// It reads 16 KiB every 0.4 s.
    pub fn slow() -> Self {
        Self::start(ports::free_address(), |mut socket| async move {
            loop {
                socket.read_exact(&mut vec![0; 16 << 10]).await?;
                tokio::time::sleep(Duration::from_millis(400)).await;
            }
        })
    }

    /// It reads nothing, and sends 16 MiB.
    pub fn sending() -> Self {
        Self::sending_at(ports::free_address())
    }

    /// Like [`Self::sending`], at this address instead of a free port of 127.0.0.1.
    pub fn sending_at(address: SocketAddr) -> Self {
        Self::start(address, |mut socket| async move {
            socket.write_all(&ZEROS).await?;
            until_reset(&socket).await
        })
    }

    fn start<F: Future<Output = std::io::Result<()>> + Send + 'static>(
        address: SocketAddr,
        serve: fn(TcpStream) -> F,
    ) -> Self {
        let socket = socket().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        let mut serving = Flood::default();
        serving.0.spawn(accept(socket.listen(8192).unwrap(), serve));
        Self { address, _serving: serving }
    }
}

async fn accept<F: Future<Output = std::io::Result<()>> + Send + 'static>(
    listener: TcpListener,
    serve: fn(TcpStream) -> F,
) {
    let mut connections = Flood::default();
    loop {
        let served = serve(listener.accept().await.expect("a descriptor for the backend").0);
        connections.0.spawn(async move { _ = served.await });
        connections.forget_ended();
    }
}

//! Backends: one whose connections the test handles, and one that echoes.

use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinHandle, JoinSet};

use super::Peer;
use crate::{ports, wait};

/// A listener. Until it accepts, it is also a backend that never answers.
pub struct Backend {
    /// Where it listens.
    pub address: SocketAddr,
    listener: TcpListener,
}

/// Sends its name on a line, and then echoes. Dropped, it resets its connections.
pub struct Echo {
    /// Where it listens.
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Backend {
    /// Listens on 127.0.0.1.
    pub fn start() -> Self {
        Self::on(Ipv4Addr::LOCALHOST.into())
    }

    /// Listens on a free port of `ip`.
    pub fn on(ip: IpAddr) -> Self {
        Self::at((ip, ports::free()).into())
    }

    /// Listens at `address`.
    pub fn at(address: SocketAddr) -> Self {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let socket = socket.unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self { address, listener: socket.listen(8192).unwrap() }
    }

    /// Makes the kernel hold little for connections that it accepts, on both of their ends.
    pub fn shrink_buffers(&self) {
        let listener = socket2::SockRef::from(&self.listener);
        listener.set_recv_buffer_size(4096).unwrap();
        listener.set_tcp_mss(536).unwrap();
    }

    /// The next connection.
    pub async fn accept(&self) -> Peer {
        Peer::tcp(wait::within("the backend is dialled", self.listener.accept()).await.unwrap().0)
    }

    /// Turns it into an echo.
    pub fn echo(self, name: &str) -> Echo {
        let address = self.address;
        let banner = format!("{name}\n");
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = self.listener.accept().await.unwrap();
                connections.spawn(echo(stream, banner.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Echo { address, task }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // A close would not do while a child that another test is starting holds a copy.
        _ = socket2::SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}

impl Echo {
    /// Listens on 127.0.0.1.
    pub fn start(name: &str) -> Self {
        Backend::start().echo(name)
    }

    /// Like the drop, but waits until the port is closed.
    pub async fn kill(mut self) {
        self.task.abort();
        _ = (&mut self.task).await;
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn echo(stream: tokio::net::TcpStream, banner: String) -> std::io::Result<()> {
    stream.set_zero_linger()?;
    let Peer { mut tx, mut rx } = Peer::tcp(stream);
    tx.send(banner.as_bytes()).await?;
    while let Some(bytes) = rx.recv_without_timeout().await? {
        tx.send(&bytes).await?;
    }
    if let super::Sender::Tcp(stream) = &tx {
        socket2::SockRef::from(&**stream).set_linger(None)?;
    }
    tx.finish()
}

//! Clients, backends and tunnel agents that try to use up what a proxy or a hub has.
//!
//! Each is bounded in count, and stops when its [`Flood`] is dropped.

mod agent;
mod backends;
mod clients;
pub mod frames;

use std::net::SocketAddr;

use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

pub use agent::Agent;
pub use backends::Sink;
pub use clients::{
    connection_storm, malformed_streams, refused_requests, stalled, unread_downloads, uploads,
};

/// What the hostile peers send. Their own sockets have small buffers, so that the kernel's memory
/// for TCP goes to the process under test.
static ZEROS: [u8; 16 << 20] = [0; 16 << 20];
const BUFFER: u32 = 16 << 10;

/// Runs until it is dropped.
#[derive(Default)]
pub struct Flood(JoinSet<()>);

impl Flood {
    /// Starts `count` peers. One that meets an error just ends.
    fn of<F: Future<Output = std::io::Result<()>> + Send + 'static>(
        count: usize,
        mut peer: impl FnMut() -> F,
    ) -> Self {
        let mut flood = Self::default();
        for peer in (0..count).map(|_| peer()) {
            flood.0.spawn(async move { _ = peer.await });
        }
        flood
    }

    /// The peers that have not been disconnected.
    pub fn active(&mut self) -> usize {
        self.forget_ended();
        self.0.len()
    }

    fn forget_ended(&mut self) {
        while let Some(ended) = self.0.try_join_next() {
            ended.unwrap();
        }
    }
}

fn socket() -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_send_buffer_size(4 * BUFFER)?;
    socket.set_recv_buffer_size(BUFFER)?;
    socket.set_nodelay(true)?;
    socket.set_zero_linger()?;
    Ok(socket)
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    socket()?.connect(address).await
}

/// Reads nothing, and returns when the other end has reset the connection.
async fn until_reset(stream: &TcpStream) -> std::io::Result<()> {
    stream.ready(tokio::io::Interest::ERROR).await.map(drop)
}

//! Hostile clients.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::time::Instant;

use super::frames::{self, HUGE_WINDOWS};
use super::{Flood, ZEROS, connect, until_reset};

/// The two entries that a CONNECT has left in HPACK's table.
const SAME_AGAIN: &[u8] = &[0xbf, 0xbe];
/// A GET without a scheme or a path.
const MALFORMED: &[u8] = &[0x82];

/// Each HTTP/2 connection sends `requests` CONNECTs at once, of 11 bytes each, and reads the
/// replies. When it is disconnected it reconnects, up to `rounds` times in all.
pub fn refused_requests(
    address: SocketAddr,
    target: &str,
    connections: usize,
    requests: u32,
    rounds: usize,
) -> Flood {
    let bytes = [frames::opening(&[]), frames::requests(target, SAME_AGAIN, requests - 1)].concat();
    let bytes = Bytes::from(bytes);
    Flood::of(connections, || {
        let bytes = bytes.clone();
        async move {
            for _ in 0..rounds {
                _ = send_and_discard(address, bytes.clone()).await;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Ok(())
        }
    })
}

/// Each HTTP/2 connection opens one tunnel, and then 19,000 malformed streams.
pub fn malformed_streams(address: SocketAddr, target: &str, connections: usize) -> Flood {
    let bytes = [frames::opening(&[]), frames::requests(target, MALFORMED, 19_000)].concat();
    let bytes = Bytes::from(bytes);
    Flood::of(connections, || send_and_hold(address, bytes.clone(), &[]))
}

/// Each HTTP/2 connection opens one tunnel with a huge window, and reads nothing.
pub fn unread_downloads(address: SocketAddr, target: &str, connections: usize) -> Flood {
    let bytes = [frames::opening(HUGE_WINDOWS), frames::requests(target, &[], 0)].concat();
    let bytes = Bytes::from(bytes);
    Flood::of(connections, || send_and_hold(address, bytes.clone(), &[]))
}

/// Each HTTP/2 connection uploads 16 MiB on each of its tunnels, as fast as the windows allow.
pub fn uploads(address: SocketAddr, target: &str, connections: usize, tunnels: usize) -> Flood {
    let target = Arc::<str>::from(target);
    Flood::of(connections, || {
        let target = Arc::clone(&target);
        async move {
            let socket = connect(address).await?;
            upload(socket, &target, tunnels).await.map_err(io::Error::other)
        }
    })
}

/// Each TCP connection sends `opening` and reads nothing. With `upload` it sends 16 MiB more.
pub fn stalled(address: SocketAddr, opening: &[u8], connections: usize, upload: bool) -> Flood {
    let opening = Bytes::copy_from_slice(opening);
    Flood::of(connections, || {
        send_and_hold(address, opening.clone(), if upload { &ZEROS } else { &[] })
    })
}

/// Opens 5,000 connections a second for `length`. Each sends half a request and stays for 200 ms.
pub fn connection_storm(address: SocketAddr, length: Duration) -> Flood {
    let until = Instant::now() + length;
    let mut number = 0;
    Flood::of(1000, || {
        number += 1;
        let first = Instant::now() + Duration::from_micros(200) * number;
        let mut ticks = tokio::time::interval_at(first, Duration::from_millis(200));
        async move {
            let mut _open = None;
            while ticks.tick().await < until {
                if let Ok(mut socket) = connect(address).await {
                    _ = socket.write_all(b"GET /livez HT").await;
                    _open = Some(socket);
                }
            }
            Ok(())
        }
    })
}

async fn send_and_discard(address: SocketAddr, bytes: Bytes) -> io::Result<()> {
    let mut socket = connect(address).await?;
    let (mut from, mut to) = socket.split();
    let mut nowhere = sink();
    tokio::try_join!(to.write_all(&bytes), copy(&mut from, &mut nowhere)).map(drop)
}

async fn send_and_hold(address: SocketAddr, first: Bytes, rest: &'static [u8]) -> io::Result<()> {
    let mut socket = connect(address).await?;
    socket.write_all(&first).await?;
    socket.write_all(rest).await?;
    until_reset(&socket).await
}

async fn upload(
    socket: tokio::net::TcpStream,
    target: &str,
    tunnels: usize,
) -> Result<(), h2::Error> {
    let (requests, connection) = h2::client::handshake(socket).await?;
    let mut streams = Vec::new();
    for _ in 0..tunnels {
        let request = http::Request::connect(target).body(()).unwrap();
        let (reply, mut send) = requests.clone().send_request(request, false)?;
        send.send_data(Bytes::from_static(&ZEROS), false)?;
        streams.push((reply, send));
    }
    connection.await
}

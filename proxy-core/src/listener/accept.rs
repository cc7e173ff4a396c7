//! Accepts connections through the failures that a listener can have.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::backoff::Backoff;

/// Without a descriptor to accept into, a listener stays readable, so a retry at once would spin.
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_millis(100);

/// The next connection and its peer's address, or `None` once the listener has been shut down.
///
/// Each failure is passed to `on_failure`, and the accept is tried again after a delay.
pub async fn accept(
    listener: &TcpListener,
    on_failure: impl Fn(&io::Error),
) -> Option<(TcpStream, SocketAddr)> {
    let mut backoff = Backoff::new(FIRST_DELAY, LONGEST_DELAY);
    loop {
        match listener.accept().await {
            Ok(accepted) => return Some(accepted),
            // The client has reset its connection while it was in the backlog.
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) if error.kind() == ErrorKind::InvalidInput => return None,
            Err(error) => {
                on_failure(&error);
                tokio::time::sleep(backoff.next_delay()).await;
            }
        }
    }
}

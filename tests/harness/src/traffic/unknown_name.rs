//! A client that asks for a name which no route has.

use super::client::TLS_ALERT;
use super::{Client, Peer, hello};
use crate::proxy::Proxy;

/// Sends a ClientHello whose server name is any text, and waits for the alert that refuses it.
pub async fn request_unknown_name(proxy: &Proxy, name: &str) {
    // rustls writes only valid names, so this one takes the place of another as long.
    let placeholder = "x".repeat(name.len());
    let mut bytes = hello(&placeholder);
    let at = bytes.windows(name.len()).position(|part| part == placeholder.as_bytes()).unwrap();
    bytes[at..at + name.len()].copy_from_slice(name.as_bytes());
    let mut peer = Peer::tcp(Client::of(proxy).dial(proxy.sni).await.unwrap());
    peer.tx.send(&bytes).await.unwrap();
    assert_eq!(peer.rx.exact(1).await.unwrap(), [TLS_ALERT]);
}

//! Peers that vanish without a word, behind a firewall that drops their packets.

use std::sync::Arc;

use futures::future::join_all;
use seedgate_harness::net::{self, Host};
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Backend, Client, Peer, Route, WAYS};
use seedgate_harness::wait;
use tokio::net::TcpSocket;

/// A deadline of four seconds on each leg. The defaults and the kernel's own retries both take
/// longer than a test waits.
const FLAGS: &str = "--bind=all --downstream-tcp-keepalive-time=2s --upstream-tcp-keepalive-time=2s \
    --downstream-tcp-keepalive-interval=1s --upstream-tcp-keepalive-interval=1s \
    --downstream-tcp-keepalive-probes=2 --upstream-tcp-keepalive-probes=2 --first-byte-timeout=1h";

/// The index of each side, among the hosts and in a pair of peers.
const CLIENT: usize = 0;
const BACKEND: usize = 1;

/// Clients on one host, the backend on another, and the proxy between them.
struct Network {
    proxy: Proxy,
    route: Route,
    backend: Backend,
    hosts: [Arc<Host>; 2],
}

impl Network {
    async fn start() -> Self {
        let hosts = [Arc::new(Host::start(1).await), Arc::new(Host::start(2).await)];
        let backend = hosts[BACKEND].enter(|| Backend::on(hosts[BACKEND].address.into()));
        let route = Route::new("tenant", &[backend.address]);
        Self { proxy: Proxy::start(&[&route], FLAGS).await, route, backend, hosts }
    }

    /// A client and a server on each way in, over an HTTP/2 connection of their own.
    async fn pairs(&self) -> Vec<[Peer; 2]> {
        let mut client = Client::of(&self.proxy);
        let host = Arc::clone(&self.hosts[CLIENT]);
        client.proxy = host.gateway.into();
        client.make_socket = Box::new(move |_| host.enter(TcpSocket::new_v4).unwrap());
        let mut pairs = Vec::new();
        for way in WAYS {
            pairs.push(client.pair(way, &self.route, &self.backend).await.into());
        }
        pairs
    }
}

async fn drop_packets(host: &Host, which: &str) {
    net::drop_packets(&format!("iifname {} {which}", host.link)).await;
}

async fn vanishes(gone: usize, reason: &str) {
    let network = Network::start().await;
    let stays = 1 - gone;

    let mut quiet = network.pairs().await;
    let mut in_flight = network.pairs().await;
    let mut half_closed = network.pairs().await;
    let mut paused = network.pairs().await;
    for pair in &mut half_closed {
        pair[gone].tx.finish().unwrap();
        pair[stays].rx.expect_end().await;
    }
    join_all(paused.iter_mut().map(|pair| pair[stays].tx.fill(1))).await;

    drop_packets(&network.hosts[gone], "").await;

    for pair in &mut in_flight {
        pair[stays].tx.send(b"anybody there?").await.unwrap();
    }
    for pair in quiet.iter_mut().chain(&mut in_flight) {
        pair[stays].rx.expect_reset().await;
    }
    network.proxy.until_ended(reason, 16).await;
    // The survivors' HTTP/2 connections stay, if it is the backend that has gone.
    let left = if gone == BACKEND { 4 } else { 0 };
    wait::until("both sockets are gone", async || network.proxy.usage().connections() == left)
        .await;
}

#[test]
fn a_vanished_client_is_found_whether_quiet_sent_to_half_closed_or_paused() {
    net::isolated(vanishes(CLIENT, "client_vanished"));
}

#[test]
fn a_vanished_backend_is_found_whether_quiet_sent_to_half_closed_or_paused() {
    net::isolated(vanishes(BACKEND, "backend_vanished"));
}

#[test]
fn packet_loss_on_both_legs_costs_no_byte() {
    net::isolated(async {
        let network = Network::start().await;
        let mut pairs = network.pairs().await;
        for host in &network.hosts {
            drop_packets(host, "numgen inc mod 50 0").await;
        }
        join_all(pairs.iter_mut().map(async |[client, server]| {
            let size = 3 << 20;
            tokio::try_join!(
                client.tx.send_pattern(1, size),
                server.tx.send_pattern(2, size),
                client.rx.expect_pattern(2, size),
                server.rx.expect_pattern(1, size)
            )
            .unwrap();
        }))
        .await;
    });
}

//! Three real apiservers behind one route, of which one is frozen, killed or resets.

use std::sync::Arc;

use futures::stream::{self, StreamExt};
use rustix::process::Signal;
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::Route;
use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::{Cluster, Options};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const HANDSHAKES: usize = 1000;
const CLIENTS: usize = 8;

/// The failed attempts that [`HANDSHAKES`] handshakes meet, all of which must succeed.
async fn failed_attempts(proxy: &Proxy, tls: &TlsConnector) -> u64 {
    let count = async || {
        let dials = proxy.metric("seedgate_dial_failures_total").await;
        dials + proxy.metric("seedgate_unanswered_connections_total").await
    };
    let before = count().await;
    let handshake = async |_| {
        let socket = TcpStream::connect(proxy.sni_address()).await.unwrap();
        let connecting = tls.connect("a.example.com".try_into().unwrap(), socket);
        wait::within("the handshake is done", connecting).await.unwrap();
    };
    stream::iter(0..HANDSHAKES).for_each_concurrent(CLIENTS, handshake).await;
    count().await - before
}

#[test]
fn one_broken_apiserver_of_three_fails_no_handshake_and_delays_only_the_first_few() {
    net::isolated(async {
        let options = Options { names: &["a.example.com"], ..Options::default() };
        let cluster = Cluster::start_with(options).await;
        let ((_second, second), (mut third, broken)) =
            tokio::join!(cluster.start_apiserver(), cluster.start_apiserver());
        let route = Route::new("a", &[cluster.address, second, broken]);
        let proxy = Proxy::start(&[&route], "--access-log=off").await;

        // kubectl's hello has 1.6 KiB, most of it a post-quantum key share.
        let mut config = rustls::ClientConfig::clone(&cluster.ca.client_config());
        config.alpn_protocols = [vec![vec![b'x'; 99]; 14], vec![b"h2".into()]].concat();
        config.resumption = rustls::client::Resumption::disabled();
        let tls = TlsConnector::from(Arc::new(config));

        let endure = async |fault: &str| {
            let failed = failed_attempts(&proxy, &tls).await;
            println!("{fault}: {failed} of {HANDSHAKES} handshakes met it");
            assert!((1..=3 * CLIENTS as u64).contains(&failed), "{fault}: {failed}");
        };
        let recover = async || {
            wait::until("all are healthy again", async || {
                let socket = TcpStream::connect(proxy.sni_address()).await.unwrap();
                tls.connect("a.example.com".try_into().unwrap(), socket).await.unwrap();
                proxy.metric("seedgate_backends_healthy").await == 3
            })
            .await;
        };

        third.signal(Signal::STOP);
        endure("frozen").await;
        third.signal(Signal::CONT);
        recover().await;

        let rule =
            format!("tcp dport {} tcp flags & psh != 0 reject with tcp reset", broken.port());
        let chain = format!("chain input {{ type filter hook input priority 0; {rule}; }}");
        net::nft(&format!("table ip firewall {{ {chain}; }}")).await;
        endure("resetting").await;
        net::nft("flush ruleset").await;
        recover().await;

        third.kill().await;
        endure("killed").await;
    });
}

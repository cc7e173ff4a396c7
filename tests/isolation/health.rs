//! The published health port under a flood of connections.

use seedgate_harness::proxy::get;
use seedgate_harness::traffic::{Client, Peer};

use crate::{Fixture, take_turn};

#[tokio::test]
async fn a_flood_from_one_source_evicts_no_check_from_another_and_none_on_the_metrics_port() {
    let _turn = take_turn().await;
    let fixture = Fixture::start(&[], "").await;
    let flood = Client::of(&fixture.proxy).from("127.0.0.2");
    // Behind some balancers, the internet's connections come from the kubelet's own address.
    let mut checks = Vec::new();
    for (kubelet, port) in
        [(&fixture.client, fixture.proxy.health), (&flood, fixture.proxy.metrics)]
    {
        let mut check = Peer::tcp(kubelet.dial(port).await.unwrap());
        check.tx.send(b"GET /livez ").await.unwrap();
        checks.push(check);
    }

    let mut idle = Vec::new();
    for _ in 0..2000 {
        idle.push(Peer::tcp(flood.dial(fixture.proxy.health).await.unwrap()));
    }
    idle[1000].rx.expect_reset().await;
    for mut check in checks {
        check.tx.send(b"HTTP/1.1\r\n\r\n").await.unwrap();
        assert_eq!(check.rx.exact(12).await.unwrap(), b"HTTP/1.1 200");
    }
    assert_eq!(get(fixture.proxy.health, "/livez").await.unwrap().0, 200);
}

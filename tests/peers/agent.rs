//! Kubermatic's node agent, a real Envoy, as the client.

use std::time::Duration;

use seedgate_harness::envoy::{Agent, Options};
use seedgate_harness::net::{self, Host};
use seedgate_harness::process::run;
use seedgate_harness::proxy::{Proxy, routes_file, seedgate};
use seedgate_harness::traffic::{Backend, Echo, Peer, Route};
use seedgate_harness::{hostile, ports, tools};
use tokio::net::TcpStream;

async fn through(agent: &Agent) -> Peer {
    Peer::tcp(TcpStream::connect(agent.listeners[0]).await.unwrap())
}

#[test]
fn tunnels_outlive_new_tenants_and_pass_half_closes_and_tails() {
    net::isolated(async {
        let backend = Backend::start();
        let other = Echo::start("other");
        let route = Route::new("tenant", &[backend.address]);
        let proxy = Proxy::start(&[&route], "--revoke-after=0s").await;
        let agent = Agent::start(proxy.tunneling_address(), &[&route.target()]).await;
        let mut client = through(&agent).await;
        let mut server = backend.accept().await;

        let mut tenants = vec![route];
        for number in 0..50 {
            tenants.push(Route::new(&format!("new{number}"), &[other.address]));
            proxy.set_routes(&tenants.iter().collect::<Vec<_>>()).await;
            tokio::try_join!(
                client.tx.send_pattern(number, 300_000),
                server.rx.expect_pattern(number, 300_000)
            )
            .unwrap();
        }
        client.tx.finish().unwrap();
        server.rx.expect_end().await;
        let sent = server.tx.fill(1).await;
        drop(server);
        let (received, end) = client.rx.read_to_end(1).await;
        assert_eq!((received, end.is_ok()), (sent, true));
        assert_eq!(agent.stat("upstream_cx_total").await, 1);
    });
}

#[test]
fn pings_are_answered_during_bulk_transfers_on_a_slow_link() {
    net::isolated(async {
        let host = Host::start(1).await;
        let shape = "qdisc add dev eth0 root tbf rate 2mbit burst 16k latency 100ms";
        run(host.command(tools::find("tc")).args(shape.split(' '))).await;
        let backend = host.enter(Backend::start);
        let route = Route::new("tenant", &[backend.address]);
        let command = host.command(seedgate("").as_std().get_program());
        let proxy = Proxy::launch(command, &routes_file([&route]), "--bind=all", |_| ());
        proxy.process.until_output("listening").await;

        // The agent's own limit of five seconds for a ping, but with a ping each second.
        let options = Options { ping_interval: Duration::from_secs(1), ..Options::default() };
        let address = (host.address, proxy.tunneling).into();
        let agent = Agent::start_with(address, &[&route.target()], options).await;
        let mut transfers = Vec::new();
        for _ in 0..8 {
            let mut client = through(&agent).await;
            let mut server = backend.accept().await;
            transfers.push(async move {
                tokio::try_join!(
                    server.tx.send_pattern(1, 450_000),
                    client.rx.expect_pattern(1, 450_000)
                )
                .unwrap();
            });
        }
        futures::future::join_all(transfers).await;
        assert_eq!(agent.stat("http2.keepalive_timeout").await, 0);
        assert_eq!(agent.stat("upstream_cx_total").await, 1);
    });
}

#[test]
fn an_agent_whose_backends_are_down_keeps_its_connection_also_beside_a_flood() {
    net::isolated(async {
        let echo = Echo::start("up");
        let closed = ports::free_address();
        let up = Route::new("up", &[echo.address]);
        let down = Route::new("down", &[closed]);
        let proxy = Proxy::start(&[&up, &down], "--access-log=off").await;
        let options = Options { ping_interval: Duration::from_secs(1), ..Options::default() };
        let address = proxy.tunneling_address();
        let agent = Agent::start_with(address, &[&up.target(), &down.target()], options).await;
        let mut open = through(&agent).await;
        open.rx.exact(3).await.unwrap();

        let _flood = hostile::refused_requests(address, "nobody.example.com:443", 32, 8000, 10);
        let retry = async |_| {
            for _ in 0..100 {
                let mut client = Peer::tcp(TcpStream::connect(agent.listeners[1]).await.unwrap());
                assert!(!matches!(client.rx.recv(1).await, Ok(Some(_))));
            }
        };
        futures::future::join_all((0..50).map(retry)).await;
        proxy.until_refused("dial_failed", 5000).await;
        open.echoes(100_000).await.unwrap();
        assert_eq!(agent.stat("upstream_cx_total").await, 1);
    });
}

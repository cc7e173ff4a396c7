//! `seedgate forward` before a real Envoy, and on a network that changes under it.

use std::net::{Ipv4Addr, SocketAddr};

use rustix::process::Signal;
use seedgate_harness::forward::Forwarder;
use seedgate_harness::kubermatic::{self, AgentConfig, PROXY_CONFIG, TARGET};
use seedgate_harness::net::{self, HostsFile};
use seedgate_harness::process::{self, Process};
use seedgate_harness::proxy::{Proxy, get, http, seedgate};
use seedgate_harness::traffic::{Backend, Echo, Peer, Route, hello};
use seedgate_harness::{tools, wait};
use tempfile::NamedTempFile;
use tokio::process::Command;

fn envoy(config: &str) -> (Command, NamedTempFile) {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    std::fs::write(&file, config).unwrap();
    let mut command = tools::command("envoy");
    command.args(["--concurrency", "1", "--disable-hot-restart", "-c"]).arg(file.path());
    (command, file)
}

async fn reach_echo(forwarder: &Forwarder) -> Peer {
    let mut client = forwarder.connect().await;
    assert_eq!(client.rx.exact(5).await.unwrap(), b"echo\n");
    client
}

#[test]
fn a_real_envoy_takes_its_tunnels_and_the_configs_that_the_tests_call_kubermatics() {
    net::isolated(async {
        let backend = Backend::start();
        let (mut command, _file) = envoy(&kubermatic::served_config(backend.address));
        let _seed = Process::start(&mut command);
        let is_ready = async || matches!(get(8002, "/healthz").await, Some((200, _)));
        wait::until("Envoy is ready", is_ready).await;

        let forwarder = Forwarder::start("127.0.0.1:8088", TARGET, "").await;
        for opening in [Vec::new(), hello("kubernetes.default.svc"), b"plain".into()] {
            let mut client = forwarder.connect().await;
            client.tx.send(&opening).await.unwrap();
            let mut server = backend.accept().await;
            assert_eq!(server.rx.exact(opening.len()).await.unwrap(), opening);
            let size = 4 << 20;
            tokio::try_join!(server.tx.send_pattern(1, size), client.rx.expect_pattern(1, size))
                .unwrap();
            tokio::try_join!(client.tx.send_pattern(2, size), server.rx.expect_pattern(2, size))
                .unwrap();
            drop(server);
            client.rx.expect_end().await;
        }

        // What follows a refused request is a request for a target that Envoy does serve.
        let refused = Forwarder::start("127.0.0.1:8088", "other.test:443", "").await;
        // It is paused, or its reset could come before the client has connected and sent.
        refused.process.signal(Signal::STOP);
        let mut client = refused.connect().await;
        let smuggled = format!("CONNECT {TARGET} HTTP/1.1\r\nHost: {TARGET}\r\n\r\n");
        client.tx.send(smuggled.as_bytes()).await.unwrap();
        refused.process.signal(Signal::CONT);
        client.rx.expect_reset().await;
        assert_eq!(refused.logs("connect_failed").await["last_error"], "status_404");
        let request = "GET /stats?filter=cluster.apiserver.upstream_cx_total HTTP/1.1\r\n\
                       Host: envoy\r\nConnection: close\r\n\r\n";
        let (_, stats) = http(9001, request).await.unwrap();
        assert!(stats.contains("upstream_cx_total: 3"), "{stats}");

        let agent = AgentConfig {
            listen: forwarder.address,
            target: TARGET,
            proxy: ("localhost", 8088),
            stats_port: 8002,
            admin_port: 9902,
        };
        for config in [&agent.text(), PROXY_CONFIG] {
            let (mut command, _file) = envoy(config);
            command.args("--mode validate --service-cluster c --service-node n".split(' '));
            process::run(&mut command).await;
        }
    });
}

#[test]
fn it_waits_for_addresses_that_add_address_then_gives_the_host() {
    net::isolated(async {
        let echo = Echo::start("echo");
        let route = Route::new("a", &[echo.address]);
        let proxy = Proxy::start(&[&route], "").await;
        for address in ["100.64.30.10:6443", "[fd00:30::10]:6443"] {
            let address: SocketAddr = address.parse().unwrap();
            let (proxy, target) = (proxy.tunneling_address(), route.target());
            let forwarder =
                Forwarder::launch(seedgate(""), address, proxy, &target, "--health-port=8002")
                    .await;
            let waiting = format!("waiting until an interface has the address {}", address.ip());
            forwarder.process.until_output(&waiting).await;
            assert_eq!(get(8002, "/readyz").await.unwrap().0, 503);
            assert_eq!(get(8002, "/livez").await.unwrap().0, 200);

            let add = |wrapper| {
                let mut command = seedgate(wrapper);
                command.arg("add-address").arg(address.ip().to_string());
                command
            };
            let unprivileged = process::output(&mut add("unshare --user"), b"").await;
            assert!(unprivileged.stderr.contains("needs NET_ADMIN"), "{unprivileged:?}");
            for _ in 0..2 {
                process::run(&mut add("")).await;
            }
            let is_ready = async || get(8002, "/readyz").await.unwrap().0 == 200;
            wait::until("it is ready", is_ready).await;
            reach_echo(&forwarder).await;
        }
        let shown = process::run(tools::command("ip").args(["address", "show", "lo"])).await;
        assert!(shown.contains("100.64.30.10/32 scope host"), "{shown}");
    });
}

#[test]
fn it_follows_a_name_that_appears_and_then_moves_away_from_a_black_hole() {
    net::isolated(async {
        let [old, new] = [2, 3].map(|last| Ipv4Addr::new(10, 250, 0, last));
        let hosts = HostsFile::mount().await;
        let echo = Echo::start("echo");
        let route = Route::new("a", &[echo.address]);
        let proxy = Proxy::start(&[&route], "--bind=all").await;
        let flags = "--health-port=8002 --connect-timeout=60s --upstream-tcp-keepalive-time=1s \
                     --upstream-tcp-keepalive-interval=1s --upstream-tcp-keepalive-probes=2";
        let name = format!("seed.test:{}", proxy.tunneling);
        let forwarder = Forwarder::start(name, &route.target(), flags).await;
        forwarder.process.until_output("cannot resolve the proxy").await;
        assert_eq!(get(8002, "/readyz").await.unwrap().0, 503);

        hosts.set("seed.test", old);
        wait::until("it is ready", async || get(8002, "/readyz").await.unwrap().0 == 200).await;
        let mut idle = reach_echo(&forwarder).await;
        let mut busy = reach_echo(&forwarder).await;

        net::drop_packets(&format!("ip daddr {old}")).await;
        let mut waiting = forwarder.connect().await;
        busy.tx.send(b"lost").await.unwrap();
        hosts.set("seed.test", new);
        assert_eq!(waiting.rx.exact(5).await.unwrap(), b"echo\n");
        idle.rx.expect_reset().await;
        busy.rx.expect_reset().await;
        assert_eq!(
            forwarder.logs("backend_vanished").await["backend"],
            format!("{old}:{}", proxy.tunneling)
        );

        // A resolver that fails takes no address away.
        hosts.set("other.test", old);
        let warnings = || forwarder.process.stderr().matches("cannot resolve").count();
        wait::until("the look-up fails", async || warnings() == 2).await;
        reach_echo(&forwarder).await.echoes(1000).await.unwrap();
    });
}

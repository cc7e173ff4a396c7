//! Flags, variables and the demo.

use seedgate_harness::ports;
use seedgate_harness::process::{output, run};
use seedgate_harness::proxy::{Proxy, get, seedgate};

async fn with_variables(variables: &[(&str, &str)], flags: &str) -> Proxy {
    let mut command = seedgate("");
    command.envs(variables.iter().copied());
    Proxy::launch(command, "routes: []", flags, |_| ()).ready().await
}

#[tokio::test]
async fn the_demo_serves_each_way_in() {
    let shown = run(seedgate("").args(["demo", "--once"])).await;
    assert_eq!(shown.matches("hello from cluster-").count(), 4, "{shown}");
}

#[tokio::test]
async fn a_variable_stands_for_a_flag_unless_the_kubelet_set_it() {
    let variables = [
        ("SEEDGATE_WORKERS", "3"),
        ("SEEDGATE_MAX_CONNECTIONS", "7"),
        ("SEEDGATE_MAX_PENDING", "tcp://10.96.0.9:443"),
    ];
    let proxy = with_variables(&variables, "--max-connections=9").await;
    seedgate_harness::wait::until("three workers run", async || {
        proxy.usage().threads("worker") == 3
    })
    .await;
    assert_eq!(proxy.metric("seedgate_max_connections").await, 9);
}

#[tokio::test]
async fn workers_follow_the_cpus_that_the_process_may_use() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..).find(|&cpu| allowed.is_set(cpu)).unwrap();
    let command = seedgate(&format!("taskset -c {cpu}"));
    let proxy = Proxy::launch(command, "routes: []", "", |_| ()).ready().await;
    assert_eq!(proxy.usage().threads("worker"), 1);
}

#[tokio::test]
async fn stocks_flags_work_in_gos_spelling() {
    let port = ports::free();
    let flags = format!(
        "-listen-address=:8001 -envoy-node-name kube -envoy-stats-port {port} -metrics-port={port} \
         -envoy-sni-port=0 -log-debug=true -log-format=Console -splice=false \
         -sni-listener-idle-timeout=1h30m0s -upstream-tcp-keepalive-probes=0 -connect-timeout 0"
    );
    let mut proxy = Proxy::launch(seedgate(""), "routes: []", &flags, |_| ());
    proxy.health = port;
    proxy.metrics = port;
    let proxy = proxy.ready().await;
    assert_eq!(proxy.metric("seedgate_routes").await, 0);
    assert_eq!(get(proxy.sni, "/").await, None);
    proxy.process.until_output("INFO listening").await;
}

#[tokio::test]
async fn a_bad_flag_is_named_with_its_cause() {
    for (flags, cause) in [
        ("--handshake-timeout=15", "write it like 500ms"),
        ("--drain-timeout=-1s", "can't be negative"),
        ("--upstream-tcp-keepalive-time=10h", "at most 9h6m7s"),
        ("--bind=localhost:80", "use an IP address"),
        ("--always-allow-from=10.0.0.0/8,nope", "\"nope\" is neither"),
        ("--splice=maybe", "use true or false"),
        ("--sni-port=9002", "--sni-port and --metrics-port are both 9002"),
    ] {
        let done = output(seedgate("").args(["serve", "--routes=none", flags]), b"").await;
        assert!(done.code == Some(2) && done.stderr.contains(cause), "{flags}: {done:?}");
    }
}

#[tokio::test]
async fn a_fixed_port_in_use_ends_the_start() {
    let first = with_variables(&[], "").await;
    for (listener, cause) in [
        ("sni", format!("cannot listen on port {}", first.sni)),
        ("health", "--health-port: ".into()),
        ("admin", "--admin-port: ".into()),
    ] {
        let flag = format!("--{listener}-port={}", first.sni);
        let mut second = Proxy::launch(seedgate(""), "routes: []", &flag, |_| ());
        assert_eq!(second.process.exit().await.code(), Some(2), "{flag}");
        assert!(second.process.stderr().contains(&cause), "{}", second.process.stderr());
    }
}

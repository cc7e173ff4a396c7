//! Pods that stop slowly, and containers that restart while the seed's API is down.

use std::time::Duration;

use rustix::process::Signal;
use seedgate_harness::traffic::{Backend, Peer, hello};
use seedgate_harness::{net, process, tools, wait};
use seedgate_kube_harness::node::isolated;
use tokio::net::TcpSocket;

use crate::seed::{LOAD_BALANCER, Seed};
use crate::traffic::Traffic;

const PROXY: &str = "{apiVersion: seedgate.io/v1alpha1, kind: Proxy, metadata: {name: seedgate}, \
    spec: {replicas: 2, serve: {termDelay: 30s}, service: {externalTrafficPolicy: Local}}}";
const ROLLOUT: &str = "kubectl -n seedgate rollout status deployment/seedgate --timeout=5m";

#[test]
fn neither_a_long_term_delay_nor_a_restart_without_the_api_costs_a_client() {
    isolated(async {
        let seed = Seed::start().await;
        let echo = Backend::on(net::LOCAL.into()).echo("echo");
        seed.apply(&echo_service(echo.address.port())).await;
        seed.shell(&format!("seedgate manifests -f- <<<'{PROXY}' | kubectl apply -f-; {ROLLOUT}"))
            .await;
        seed.provide_address("seedgate", "seedgate").await;
        seed.kubectl_gets_through().await;

        // With no other pod on the node, only the terminating ones can serve. The kubelet would
        // find a failing probe within 6 s.
        let traffic = Traffic::start(&seed);
        seed.kubectl("-n seedgate scale deployment/seedgate --replicas=0").await;
        tokio::time::sleep(Duration::from_secs(25)).await;
        traffic.assert_none_failed("the term delay of the node's last pods");

        seed.shell(&format!(
            "old=$(kubectl -n seedgate get pods -o name)
             kubectl -n seedgate scale deployment/seedgate --replicas=2
             kubectl -n seedgate wait --for=delete $old --timeout=3m
             {ROLLOUT}"
        ))
        .await;
        wait::until("the echo answers", async || reaches_echo(&seed).await).await;
        seed.signal(Signal::KILL);
        let killed = proxy_containers().await;
        assert_eq!(killed.len(), 2);
        for container in &killed {
            ctr(&format!("tasks kill --signal=KILL {container}")).await;
        }

        wait::until("both containers run again", async || {
            proxy_containers().await.iter().filter(|id| !killed.contains(id)).count() == 2
        })
        .await;
        let mut in_a_row = 0;
        wait::until("both serve the saved table", async || {
            in_a_row = if reaches_echo(&seed).await { in_a_row + 1 } else { 0 };
            in_a_row == 20
        })
        .await;
    });
}

/// The apiserver is the other tenant's backend, so this one has to outlive it.
fn echo_service(port: u16) -> String {
    format!(
        r#"
apiVersion: v1
kind: Service
metadata:
  name: echo
  namespace: cluster-a
  annotations:
    nodeport-proxy.k8s.io/expose: SNI
    nodeport-proxy.k8s.io/port-mapping: '{{"": "echo.test"}}'
spec:
  ports: [{{port: 443}}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: echo, namespace: cluster-a, labels: {{kubernetes.io/service-name: echo}}}}
addressType: IPv4
ports: [{{name: "", port: {port}}}]
endpoints: [{{addresses: [{}]}}]
"#,
        net::LOCAL
    )
}

async fn reaches_echo(seed: &Seed) -> bool {
    let socket = seed.client.enter(TcpSocket::new_v4).unwrap();
    let Ok(stream) = socket.connect((LOAD_BALANCER, 6443).into()).await else { return false };
    let mut peer = Peer::tcp(stream);
    _ = peer.tx.send(&hello("echo.test")).await;
    peer.rx.exact(5).await.is_ok_and(|answer| answer == b"echo\n")
}

/// The IDs of the running containers of seedgate's image.
async fn proxy_containers() -> Vec<String> {
    let tasks = ctr("tasks list").await;
    let is_running =
        |id: &&str| tasks.lines().any(|task| task.contains(id) && task.contains("RUNNING"));
    let containers = ctr("containers list").await;
    let proxies = containers.lines().filter(|line| line.contains("seedgate"));
    proxies.filter_map(|line| line.split(' ').next()).filter(is_running).map(Into::into).collect()
}

async fn ctr(words: &str) -> String {
    process::run(tools::command("ctr").arg("--namespace=k8s.io").args(words.split(' '))).await
}

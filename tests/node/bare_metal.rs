//! The DaemonSet on the host's network.

use seedgate_harness::net::LOCAL;
use seedgate_kube_harness::cluster::Access;
use seedgate_kube_harness::node::isolated;

use crate::guide::commands;
use crate::seed::{HOST_NAME, Seed};

const GUIDE: &str = include_str!("../../docs/bare-metal.md");

#[test]
fn the_nodes_port_443_is_served_without_root_before_and_after_a_rollout() {
    isolated(async {
        let seed = Seed::start().await;
        let server = format!("https://{LOCAL}:443");
        let access = Access { server, tls_server_name: Some(HOST_NAME.into()), ..seed.admin() };
        let sysctl = std::fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start");
        assert_eq!(sysctl.unwrap().trim(), "1024");

        seed.shell(&commands(GUIDE, "Installing")).await;
        seed.kubectl_reaches(&access).await;
        let first = assert_runs_unprivileged(&seed).await;

        // The allow-list shows that the client's own address arrives.
        seed.shell(&format!(
            "kubectl -n cluster-a annotate service apiserver-external seedgate.io/allow-from={}
             kubectl -n seedgate rollout restart daemonset/seedgate
             kubectl -n seedgate rollout status daemonset/seedgate --timeout=5m",
            seed.client.address
        ))
        .await;
        seed.kubectl_reaches(&access).await;
        assert_ne!(assert_runs_unprivileged(&seed).await, first);
        let probe = format!("seedgate probe {} --tls-server-name {HOST_NAME}", access.server);
        let shown = seed.shell_outside(&format!("{probe}; seedgate status")).await;
        assert!(shown.contains("the allow-list doesn't admit it"), "{shown}");
    });
}

/// Returns the ID of the process that listens on port 443.
async fn assert_runs_unprivileged(seed: &Seed) -> String {
    let id = seed.shell(r"ss -Hltnp sport = :443 | grep -oP 'pid=\K\d+'").await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", id.trim())).unwrap();
    for line in ["Uid:\t65532\t65532", "CapPrm:\t0000000000000400", "NoNewPrivs:\t1"] {
        assert!(status.contains(line), "{status}");
    }
    id
}

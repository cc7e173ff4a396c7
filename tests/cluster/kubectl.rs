//! Real kubectl reaches the apiserver that the proxy takes its routes from.

use seedgate_harness::envoy::Agent;
use seedgate_harness::process::{self, Process};
use seedgate_harness::{net, wait};
use seedgate_kube_harness::cluster::{Access, Cluster, Options};

use crate::support::*;

const HOST: &str = "abc.seed.example.com";
const SERVICE: &str = "cluster-abc/apiserver-external";

#[test]
fn kubectl_lists_and_watches_through_all_four_ways_with_its_own_certificate() {
    net::isolated(async {
        let cluster = Cluster::start_with(Options { names: &[HOST], ..Options::default() }).await;
        cluster.put(every_way(SERVICE, HOST, 30_443, &[])).await;
        cluster.put(slice(SERVICE, cluster.address)).await;
        cluster.grant("alice", "", &[rule("", "services", "list watch")]).await;
        let proxy = Replica::ready(&cluster.kubeconfig(), "").await;
        let agent = Agent::start((proxy.address, 8088).into(), &[&target(SERVICE)]).await;

        let at = proxy.address;
        let tunnel = Some(format!("http://{}:8088", proxy.address));
        let ways = [
            (format!("{at}:6443"), None),
            (format!("{at}:30443"), None),
            (target(SERVICE), tunnel),
            (agent.listeners[0].to_string(), None),
        ];
        let mut watches = Vec::new();
        for (server, proxy_url) in ways {
            let server = format!("https://{server}");
            let tls_server_name = Some(HOST.into());
            let access = Access { server, tls_server_name, proxy_url, ..cluster.user("alice") };
            let kubectl = |words: &str| {
                let mut command = cluster.kubectl_with(&cluster.save(&access));
                command.args(words.split(' '));
                command
            };
            let user = process::run(&mut kubectl("auth whoami")).await;
            assert!(user.contains("alice") && user.contains("X509SHA256"), "{user}");
            let listed = process::run(&mut kubectl("get services -n cluster-abc -o name")).await;
            assert_eq!(listed, "service/apiserver-external\n");
            watches.push(Process::start(&mut kubectl("get services -n cluster-abc --watch")));
        }
        for watch in &watches {
            watch.until_output("apiserver-external").await;
        }
        // It changes the proxy's table as well, under the open watches.
        cluster.put(by_name("cluster-abc/latecomer", "late.example.com")).await;
        for watch in &watches {
            watch.until_output("latecomer").await;
        }
        assert_eq!(agent.stat("upstream_cx_http2_total").await, 1);
        assert!(agent.stat("upstream_rq_total").await >= 3);

        // None of it went around the proxy.
        drop(proxy);
        for watch in &mut watches {
            wait::until("the watch ends with the proxy", async || !watch.is_running()).await;
        }
    });
}

//! Real kubectl, which lists and watches a cluster through each way into a proxy.

use std::path::PathBuf;

use super::{Access, Cluster};
use seedgate_harness::envoy::Agent;
use seedgate_harness::process::{self, Process};
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::Route;

/// One watch through each way in, open until this is dropped.
pub struct Watchers<'a> {
    cluster: &'a Cluster,
    kubeconfigs: Vec<PathBuf>,
    watches: Vec<Process>,
    agent: Agent,
}

impl<'a> Watchers<'a> {
    /// `route` must lead to the cluster, whose certificate must have the route's server name.
    pub async fn start(cluster: &'a Cluster, proxy: &Proxy, route: &Route) -> Self {
        let agent = Agent::start(proxy.tunneling_address(), &[&route.target()]).await;
        let ways = [
            (format!("127.0.0.1:{}", proxy.sni), None),
            (format!("127.0.0.1:{}", route.port), None),
            (route.target(), Some(format!("http://{}", proxy.tunneling_address()))),
            (agent.listeners[0].to_string(), None),
        ];
        let kubeconfigs = ways.map(|(server, proxy_url)| {
            let server = format!("https://{server}");
            let tls_server_name = Some(route.host());
            cluster.save(&Access { server, tls_server_name, proxy_url, ..cluster.admin() })
        });
        let watch = |kubeconfig: &PathBuf| {
            Process::start(cluster.kubectl_with(kubeconfig).args(["get", "namespaces", "--watch"]))
        };
        let watches = kubeconfigs.iter().map(watch).collect();
        let watchers = Self { cluster, kubeconfigs: kubeconfigs.into(), watches, agent };
        watchers.check().await;
        watchers
    }

    /// Panics unless each watch shows a new object, and a new list through each way has it.
    pub async fn check(&self) {
        let name = format!("n{:x}", fastrand::u64(..));
        self.cluster.kubectl(&format!("create namespace {name}")).await;
        for (kubeconfig, watch) in self.kubeconfigs.iter().zip(&self.watches) {
            watch.until_output(&name).await;
            let mut list = self.cluster.kubectl_with(kubeconfig);
            assert!(process::run(list.args(["get", "namespaces"])).await.contains(&name));
        }
        assert_eq!(self.agent.stat("upstream_cx_total").await, 1, "the agent had to reconnect");
    }
}

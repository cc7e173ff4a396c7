//! A cluster that accepts no connection, and its seed.

use seedgate_harness::net::Host;
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::{tools, wait};
use tokio::net::TcpStream;

use super::seed::{Release, Seed, by_sni, without_proxies};
use crate::cluster::{Access, Cluster, Options, User};

/// The resource that the tests register the cluster with.
pub const EDGE: &str = "RemoteCluster edge";

/// Both clusters.
pub struct Nat {
    /// The one with the hub.
    pub seed: Seed,
    /// The one behind NAT. It has the namespace `marker`.
    pub remote: Cluster,
    /// The network of the remote cluster and its agents.
    pub host: Host,
}

impl Nat {
    /// Starts both, with a seed that has no garbage collector.
    pub async fn start() -> Self {
        Self::start_with(Release::current(), "endpointslice").await
    }

    /// Starts both, with these of Kubernetes' controllers in the seed.
    pub async fn start_with(release: Release, controllers: &str) -> Self {
        let host = Host::start(1).await;
        let names = &["edge.test", "edge.default.svc.cluster.local"];
        let options = Options { host: Some(&host), names, ..Options::default() };
        let (seed, remote) = tokio::join!(
            Seed::start_with(release, Some(controllers)),
            Cluster::start_with(options)
        );
        remote.create_namespace("marker").await;

        let firewall = "table inet nat { chain input { type filter hook input priority 0; \
            iif eth0 tcp flags & (syn | ack) == syn reject with tcp reset; }; }";
        process::run(host.command(tools::find("nft")).arg(firewall)).await;
        assert!(TcpStream::connect(remote.address).await.is_err());
        Self { seed, remote, host }
    }

    /// Runs `seedgate join` with these words.
    pub async fn try_join(&self, words: &str) -> Output {
        let mut command = self.seed.release.command();
        command.arg("join").args(words.split(' ')).arg("--kubeconfig").arg(self.seed.kubeconfig());
        process::output(&mut command, b"").await
    }

    /// Applies what `seedgate join` prints for these words, from inside the remote network. Returns
    /// the name of the agents' Deployment.
    pub async fn join(&self, words: &str) -> String {
        let printed = self.try_join(words).await;
        assert_eq!(printed.code, Some(0), "{}", printed.stderr);
        // A warning would be a pod that breaks the restricted standard.
        let applied =
            self.remote_kubectl("apply --warnings-as-errors -oname -f-", &printed.stdout).await;
        applied.lines().find_map(|line| line.strip_prefix("deployment.apps/")).unwrap().into()
    }

    /// Runs an agent as the Deployment `name` from [`Self::join`] describes it.
    pub async fn start_agent(&self, name: &str) -> Process {
        self.start_agent_with(name, "--health-port=0").await
    }

    /// Like [`Self::start_agent`], with one more flag.
    pub async fn start_agent_with(&self, name: &str, flag: &str) -> Process {
        let path = "{.spec.template.spec.containers[0].args[*]}";
        let words = format!("-n seedgate-agent get deployment {name} -o jsonpath={path}");
        let arguments = self.remote_kubectl(&words, "").await;
        let token =
            self.remote_kubectl(&format!("-n seedgate-agent create token {name}"), "").await;
        let user = User::Token(token.trim().into());
        let account = Access { namespace: "seedgate-agent".into(), user, ..self.remote.admin() };

        let mut command = without_proxies(self.host.command(&self.seed.release.binary));
        command.env("KUBERNETES_SERVICE_HOST", self.remote.address.ip().to_string());
        command.env("KUBERNETES_SERVICE_PORT", self.remote.address.port().to_string());
        command.args(arguments.split(' ')).args([flag, "--kubeconfig"]);
        Process::start(command.arg(self.remote.save(&account)))
    }

    /// Runs kubectl beside the remote cluster.
    pub async fn remote_kubectl(&self, words: &str, input: &str) -> String {
        let mut command = self.host.command(tools::find("kubectl"));
        command
            .env("KUBECONFIG", self.remote.kubeconfig())
            .env("KUBECACHEDIR", self.remote.kubeconfig().with_extension("cache"));
        let done = process::output(command.args(words.split(' ')), input.as_bytes()).await;
        assert_eq!(done.code, Some(0), "kubectl {words}: {}", done.stderr);
        done.stdout
    }

    /// The remote cluster's admin, coming through the seed.
    pub fn outside(&self) -> Access {
        by_sni(self.remote.admin(), "edge.test")
    }

    /// Makes one request on a new connection through the seed.
    pub async fn is_reachable(&self) -> bool {
        wait::within("a request ends", self.outside().client().apiserver_version()).await.is_ok()
    }
}

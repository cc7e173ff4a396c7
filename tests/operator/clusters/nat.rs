//! A cluster that accepts no connection, and a seed whose hubs run on hosts of their own.

use seedgate_harness::net::{Host, LOCAL};
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::{proxy, tools, wait};
use seedgate_kube_harness::cluster::{Access, Cluster, Options};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::seed::{self, SEEDGATE, Seed, by_sni, seedgate, until, without_proxies};

pub(crate) const EDGE: &str = "RemoteCluster edge";
pub(crate) const PROXY: &str = "Proxy seed/public";

pub(crate) struct Nat {
    pub(crate) seed: Seed,
    pub(crate) remote: Cluster,
    host: Host,
}

/// A pod of the hub. Kubernetes makes the EndpointSlices from its Pod object.
pub(crate) struct HubPod {
    pub(crate) name: String,
    pub(crate) process: Process,
    pub(crate) host: Host,
}

impl Nat {
    pub(crate) async fn start() -> Self {
        let host = Host::start(1).await;
        let names = &["edge.test", "edge.default.svc.cluster.local"];
        let options = Options { host: Some(&host), names, ..Options::default() };
        let (seed, remote) =
            tokio::join!(Seed::start(Some("endpointslice")), Cluster::start_with(options));
        seed.apply(r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}"#).await;
        remote.create_namespace("marker").await;

        let firewall = "table inet nat { chain input { type filter hook input priority 0; \
            iif eth0 tcp flags & (syn | ack) == syn reject with tcp reset; }; }";
        process::run(host.command(tools::find("nft")).arg(firewall)).await;
        assert!(TcpStream::connect(remote.address).await.is_err());
        Self { seed, remote, host }
    }

    /// Gives the Proxy a hub with these certificate settings.
    pub(crate) async fn set_hub(&self, certificates: Value) {
        let address = format!("{LOCAL}:6443");
        let hub =
            json!({ "hostname": "hub.test", "address": address, "certificates": certificates });
        let patch = json!([{ "op": "add", "path": "/spec/hub", "value": hub }]);
        self.seed.kubectl(&format!("-n seed patch proxy public --type=json -p {patch}")).await;
    }

    pub(crate) async fn start_hub(&self, number: u8) -> HubPod {
        let host = Host::start(10 + number).await;
        let name = format!("hub-{number}");
        let mut template =
            until(&self.seed, "Deployment seed/public-hub", |found| !found.is_null()).await["spec"]
                ["template"]
                .take();
        let mut command = without_proxies(host.command(SEEDGATE));
        command.env("POD_NAME", &name);
        let process = seed::pod(&self.seed, "seed/public-hub", command, &["--term-delay=2s"]).await;
        process.until_output("the hub has started").await;

        template["apiVersion"] = "v1".into();
        template["kind"] = "Pod".into();
        template["metadata"]["name"] = json!(name);
        template["metadata"]["namespace"] = "seed".into();
        template["spec"]["nodeName"] = "node".into();
        self.seed.apply(&template.to_string()).await;
        let ready = [json!({ "type": "Ready", "status": "True" })];
        let status = json!({ "status": {
            "phase": "Running",
            "podIP": host.address,
            "podIPs": [{ "ip": host.address }],
            "conditions": ready,
        } });
        self.seed
            .kubectl(&format!(
                "-n seed patch pod {name} --subresource=status --type=merge -p {status}"
            ))
            .await;
        HubPod { name, process, host }
    }

    pub(crate) async fn try_join(&self, words: &str) -> Output {
        let mut command = seedgate();
        command.arg("join").args(words.split(' ')).arg("--kubeconfig").arg(self.seed.kubeconfig());
        process::output(&mut command, b"").await
    }

    /// Applies what `seedgate join edge` prints, from inside the remote network.
    pub(crate) async fn join(&self) {
        let printed = self.try_join("edge").await;
        assert_eq!(printed.code, Some(0), "{}", printed.stderr);
        // A warning would be a pod that breaks the restricted standard.
        self.remote_kubectl("apply --warnings-as-errors -f-", &printed.stdout).await;
    }

    /// Runs an agent as the Deployment from [`Self::join`] describes it.
    pub(crate) async fn start_agent(&self) -> Process {
        let words = "-n seedgate-agent get deployment seedgate-agent \
            -o jsonpath={.spec.template.spec.containers[0].args[*]}";
        let arguments = self.remote_kubectl(words, "").await;
        let token = self.remote_kubectl("-n seedgate-agent create token seedgate-agent", "").await;
        let user = seedgate_kube_harness::cluster::User::Token(token.trim().into());
        let account = Access { namespace: "seedgate-agent".into(), user, ..self.remote.admin() };

        let mut command = without_proxies(self.host.command(SEEDGATE));
        command.env("KUBERNETES_SERVICE_HOST", self.remote.address.ip().to_string());
        command.env("KUBERNETES_SERVICE_PORT", self.remote.address.port().to_string());
        command.args(arguments.split(' ')).args(["--health-port=0", "--kubeconfig"]);
        Process::start(command.arg(self.remote.save(&account)))
    }

    /// Runs kubectl beside the remote cluster.
    pub(crate) async fn remote_kubectl(&self, words: &str, input: &str) -> String {
        let mut command = self.host.command(tools::find("kubectl"));
        command
            .env("KUBECONFIG", self.remote.kubeconfig())
            .env("KUBECACHEDIR", self.remote.kubeconfig().with_extension("cache"));
        let done = process::output(command.args(words.split(' ')), input.as_bytes()).await;
        assert_eq!(done.code, Some(0), "kubectl {words}: {}", done.stderr);
        done.stdout
    }

    /// The remote cluster's admin, coming through the seed.
    pub(crate) fn outside(&self) -> Access {
        by_sni(self.remote.admin(), "edge.test")
    }

    /// Makes one request on a new connection through the seed.
    pub(crate) async fn is_reachable(&self) -> bool {
        wait::within("a request ends", self.outside().client().apiserver_version()).await.is_ok()
    }
}

impl HubPod {
    /// Waits until a line of its metrics has `text`.
    pub(crate) async fn until_metric(&self, text: &str) {
        let scrape = || proxy::get_at((self.host.address, 8002), "/metrics");
        let shows = async || scrape().await.is_some_and(|(_, body)| body.contains(text));
        wait::until(&format!("the metrics of {} have {text}", self.name), shows).await;
    }
}

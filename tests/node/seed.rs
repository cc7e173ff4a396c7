//! A seed with one tenant, whose control plane is the seed's own apiserver, and a client outside.

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use seedgate_harness::net::Host;
use seedgate_harness::process::{self, Output};
use seedgate_harness::{tools, wait};
use seedgate_kube_harness::cluster::{Access, Options};
use seedgate_kube_harness::node::Node;
use serde_json::{Value, json};
use tokio::process::Command;

/// The load balancer's address. No interface has it: kube-proxy serves it.
pub(crate) const LOAD_BALANCER: Ipv4Addr = Ipv4Addr::new(10, 252, 0, 1);
pub(crate) const HOST_NAME: &str = "a.seed.example.com";
pub(crate) const TUNNEL_HOST: &str = "apiserver-external.cluster-a.svc.cluster.local";
pub(crate) const REMOTE_NAME: &str = "edge.seed.example.com";
pub(crate) const GATEWAY_NAMES: [&str; 2] = ["one.seed.example.com", "two.seed.example.com"];
pub(crate) const NODE_PORT: u16 = 30443;

/// Several rollouts on a busy machine.
const SCRIPT_DEADLINE: Duration = Duration::from_secs(600);

pub(crate) struct Seed {
    pub(crate) client: Host,
    node: Node,
    folder: tempfile::TempDir,
}

impl Seed {
    pub(crate) async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `flags` are for the apiserver.
    pub(crate) async fn start_with(flags: &[&str]) -> Self {
        let names = [HOST_NAME, TUNNEL_HOST, REMOTE_NAME, &LOAD_BALANCER.to_string()];
        let names = &[&names[..], &GATEWAY_NAMES].concat();
        let node = Node::start(Options { names, flags, ..Options::default() }).await;
        let address = node.address.ip();
        let port = node.address.port();
        node.apply(&format!(
            r#"
apiVersion: v1
kind: Namespace
metadata: {{name: cluster-a}}
---
apiVersion: v1
kind: Service
metadata:
  name: apiserver-external
  namespace: cluster-a
  annotations:
    nodeport-proxy.k8s.io/expose: SNI,Tunneling
    nodeport-proxy.k8s.io/port-mapping: '{{"secure": "{HOST_NAME}"}}'
spec:
  ports: [{{name: secure, port: 443}}]
---
apiVersion: v1
kind: Service
metadata:
  name: apiserver
  namespace: cluster-a
  annotations: {{nodeport-proxy.k8s.io/expose: "true"}}
spec:
  type: NodePort
  ports: [{{name: secure, port: 443, nodePort: {NODE_PORT}}}]
"#
        ))
        .await;
        for service in ["apiserver-external", "apiserver"] {
            let labels = json!({ "kubernetes.io/service-name": service });
            let slice = json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": { "name": service, "namespace": "cluster-a", "labels": labels },
                "addressType": "IPv4",
                "ports": [{ "name": "secure", "port": port }],
                "endpoints": [{ "addresses": [address], "conditions": { "ready": true } }],
            });
            node.apply(&slice.to_string()).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
        std::os::unix::fs::symlink(deploy, folder.path().join("deploy")).unwrap();
        Self { client: Host::start(1).await, node, folder }
    }

    /// Runs bash as an administrator would, with `kubectl`, `helm`, `seedgate` and `deploy/`.
    pub(crate) async fn shell(&self, script: &str) -> String {
        self.run(tools::command("bash"), script).await
    }

    /// The same on the client's host.
    pub(crate) async fn shell_outside(&self, script: &str) -> String {
        self.run(self.client.command("bash"), script).await
    }

    async fn run(&self, mut bash: Command, script: &str) -> String {
        let programs =
            [tools::find("kubectl"), tools::find("helm"), env!("CARGO_BIN_EXE_seedgate").into()];
        let folders = programs.iter().filter_map(|program| program.parent());
        let path =
            std::env::join_paths(folders.chain(["/usr/bin", "/bin"].map(Path::new))).unwrap();
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(&self.folder).kill_on_drop(true);
        bash.env("PATH", path).env("HOME", self.folder.path()).env("KUBECONFIG", self.kubeconfig());

        let done = tokio::time::timeout(SCRIPT_DEADLINE, bash.output()).await;
        let done = done.unwrap_or_else(|_| panic!("timed out: {script}")).unwrap();
        let [stdout, stderr] = [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
        if !done.status.success() {
            let state = self.kubectl("get pods,events --all-namespaces").await;
            panic!("failed: {script}\n{stdout}{stderr}\n{state}");
        }
        stdout
    }

    /// Does the cloud's part for a LoadBalancer Service, once that exists.
    pub(crate) async fn provide_address(&self, namespace: &str, service: &str) {
        self.provide(LOAD_BALANCER, namespace, service).await;
    }

    /// Like [`Self::provide_address`], for a further load balancer.
    pub(crate) async fn provide(&self, address: Ipv4Addr, namespace: &str, service: &str) {
        let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": address }] } } });
        self.shell(&format!(
            "kubectl -n {namespace} wait --for=create service/{service} --timeout=3m
             kubectl -n {namespace} patch service/{service} --subresource=status --type=merge -p '{status}'"
        ))
        .await;
    }

    /// Waits until kubectl, on the client's host, gets through by each of the three ways in.
    pub(crate) async fn kubectl_gets_through(&self) {
        let ways = [
            Access {
                server: format!("https://{LOAD_BALANCER}:6443"),
                tls_server_name: Some(HOST_NAME.into()),
                ..self.admin()
            },
            Access {
                server: format!("https://{TUNNEL_HOST}:443"),
                proxy_url: Some(format!("http://{LOAD_BALANCER}:8088")),
                ..self.admin()
            },
            Access { server: format!("https://{LOAD_BALANCER}:{NODE_PORT}"), ..self.admin() },
        ];
        for access in ways {
            self.kubectl_reaches(&access).await;
        }
    }

    /// Waits until kubectl, on the client's host, gets an answer with `access`.
    pub(crate) async fn kubectl_reaches(&self, access: &Access) {
        let answers = async || self.ask_kubectl(access).await.stdout.contains("cluster-a");
        wait::until(&format!("kubectl reaches {}", access.server), answers).await;
    }

    /// Runs kubectl once, on the client's host, to read the tenant's namespace with `access`.
    pub(crate) async fn ask_kubectl(&self, access: &Access) -> Output {
        let mut kubectl = self.client.command(tools::find("kubectl"));
        kubectl.env("KUBECONFIG", self.save(access)).env("HOME", self.folder.path());
        kubectl.args(["get", "--raw=/api/v1/namespaces/cluster-a", "--request-timeout=3s"]);
        process::output(&mut kubectl, b"").await
    }

    /// What must never change on a LoadBalancer Service: its UID and its ports.
    pub(crate) async fn identity(&self, namespace: &str, service: &str) -> [Value; 2] {
        let text = self.kubectl(&format!("-n {namespace} get service {service} -o json")).await;
        let mut service: Value = serde_json::from_str(&text).unwrap();
        [service["metadata"]["uid"].take(), service["spec"]["ports"].take()]
    }

    /// Checks that the shipped RBAC has been enough for all of seedgate's pods.
    pub(crate) async fn assert_nothing_was_forbidden(&self, namespace: &str) {
        // A pod of the last rollout may go away between the listing and the reading.
        let pods = format!("-n {namespace} -l app.kubernetes.io/instance=seedgate");
        let logs = self.kubectl(&format!("logs {pods} --tail=-1 --ignore-errors")).await;
        assert!(logs.contains("cluster-a/apiserver"), "the pods have logged no connection");
        let forbidden: Vec<&str> = logs.lines().filter(|line| line.contains("forbidden")).collect();
        assert_eq!(forbidden, [""; 0]);
    }
}

impl Deref for Seed {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

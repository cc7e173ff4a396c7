//! A seed with the chart installed. It has no node, so its operator and its proxy run beside it,
//! each with the token of its own ServiceAccount.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;

use crate::cluster::{Access, Cluster, Write, collection_path, object_path};
use k8s_openapi::ByteString;
use rustix::process::Signal;
use seedgate_harness::net::LOCAL;
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::{proxy, tools, wait};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

/// The seed's Proxy.
pub const PROXY: &str = "Proxy seed/public";

/// Stands for the seed's own network. It is a part of the test's.
pub const DENIED: &str = "10.250.0.128/25";

/// The Proxy `seed/public`. Tenants' objects are in the namespace `default`.
pub struct Seed {
    /// The operator's process.
    pub operator: Process,
    /// What the processes that are started from now on run.
    pub release: Release,
    proxy: Option<Process>,
    cluster: Cluster,
}

/// A version of seedgate.
pub struct Release {
    /// The program.
    pub binary: PathBuf,
    /// The folder of its Helm chart.
    pub chart: PathBuf,
}

impl Release {
    /// The one that is being tested.
    pub fn current() -> Self {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart").into();
        Self { binary: proxy::binary(), chart }
    }

    /// A command that runs it in the test's own network.
    pub fn command(&self) -> Command {
        without_proxies(Command::new(&self.binary))
    }

    /// Applies the definitions and the chart, as the manual says.
    async fn install(&self, cluster: &Cluster) {
        let definitions = std::fs::read_to_string(self.chart.join("crds/seedgate.io.yaml"));
        cluster.apply(&definitions.unwrap()).await;
        cluster.serves("proxies.seedgate.io").await;
        let mut helm = tools::command("helm");
        helm.env("KUBECONFIG", cluster.kubeconfig()).args([
            "upgrade",
            "--install",
            "public",
            "-nseed",
            "--create-namespace",
            "--skip-crds",
            "--disable-openapi-validation",
        ]);
        helm.arg(format!("--set=operator.denyCIDRs={{{DENIED}}}"));
        process::run(helm.arg(&self.chart)).await;
    }
}

impl Seed {
    /// Unless `controllers` names the garbage collector, all that is cleaned up is the operator's
    /// doing.
    pub async fn start(controllers: Option<&str>) -> Self {
        Self::start_with(Release::current(), controllers).await
    }

    /// Like [`Self::start`], with another version.
    pub async fn start_with(release: Release, controllers: Option<&str>) -> Self {
        let mut cluster = Cluster::start().await;
        release.install(&cluster).await;
        if let Some(controllers) = controllers {
            cluster.start_controllers(controllers);
        }
        let operator = operator(&cluster, &release).await;
        let mut seed = Self { operator, release, proxy: None, cluster };
        seed.restart_proxy().await;
        seed
    }

    /// Upgrades the chart and the operator. The proxy and the hubs go on as they are.
    pub async fn upgrade(&mut self, release: Release) {
        release.install(&self.cluster).await;
        self.release = release;
        self.stop_operator().await;
        self.start_operator().await;
    }

    /// Replaces the proxy's process with one that has the Deployment's present ServiceAccount.
    pub async fn restart_proxy(&mut self) {
        self.proxy = None;
        until(self, "Deployment seed/public", |found| !found.is_null()).await;
        let command = self.release.command();
        self.proxy = Some(pod(self, "seed/public", command, &["--access-log=off"]).await);
    }

    /// Stops the operator by SIGTERM, and waits until it has exited.
    pub async fn stop_operator(&mut self) {
        self.operator.signal(Signal::TERM);
        assert!(self.operator.exit().await.success());
    }

    /// Starts the operator again.
    pub async fn start_operator(&mut self) {
        self.operator = operator(&self.cluster, &self.release).await;
    }

    /// Restarts the operator, which must find nothing to write. It probes the clusters `probed`.
    pub async fn assert_a_restart_writes_nothing(&mut self, probed: &[&Cluster]) {
        self.stop_operator().await;
        let before = self.operator_writes().len();
        self.start_operator().await;
        self.operator.until_output("following remote clusters").await;
        for cluster in probed {
            // By the third probe, the operator has the results of the first two.
            let third = cluster.version_requests() + 3;
            wait::until("it has probed thrice", async || cluster.version_requests() >= third).await;
        }

        // The first passes were due before the marker's two, and a write is on record once it is sent.
        let selector = json!({ "matchLabels": { "no": "member" } });
        let service = json!({ "namespace": "default", "name": "none" });
        let spec =
            json!({ "clusterSelector": selector, "service": service, "ports": [{ "port": 80 }] });
        self.apply_resource("GlobalService marker", spec).await;
        self.reports("GlobalService marker", "Ready", "NoMembers").await;
        until(self, "Service marker", Value::is_object).await;
        self.kubectl("delete globalservice marker").await;
        until(self, "Service marker", Value::is_null).await;

        // The name of a new object is on record only with the reply.
        let answered = async || {
            let writes = self.operator_writes().split_off(before);
            writes.iter().all(|write| write.code.is_some()).then_some(writes)
        };
        let mut writes = wait::until_some("the replies are on record", answered).await;
        writes.retain(|write| !write.name.starts_with("marker"));
        assert_eq!(writes, []);
    }

    /// Applies a seedgate.io resource such as `RemoteCluster edge`.
    pub async fn apply_resource(&self, object: &str, spec: Value) {
        self.apply_object(&resource(object, spec)).await;
    }

    /// Applies a Secret such as `edge` or `seed/ours`.
    pub async fn put_secret(&self, name: &str, data: &[(&str, &str)]) {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let data: Value =
            data.iter().map(|&(key, text)| (key, json!(ByteString(text.into())))).collect();
        let metadata = json!({ "namespace": namespace, "name": name });
        let secret =
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data });
        self.apply_object(&secret).await;
    }

    /// Registers the cluster that `access` leads to as `<name>.test`.
    pub async fn register(&self, name: &str, access: &Access) {
        self.put_secret(name, &[("kubeconfig", &access.kubeconfig())]).await;
        let hostname = format!("{name}.test");
        let spec = json!({ "hostnames": [hostname], "kubeconfigSecretRef": { "name": name } });
        self.apply_resource(&format!("RemoteCluster {name}"), spec).await;
    }

    /// Waits until a condition of `object` has this reason, and returns its message and the status.
    pub async fn reports(&self, object: &str, kind: &str, reason: &str) -> (String, Value) {
        let message = |found: &Value| {
            let mut conditions = found["status"]["conditions"].as_array()?.iter();
            let current = |it: &Value| it["observedGeneration"] == found["metadata"]["generation"];
            let condition = conditions
                .find(|it| it["type"] == kind && it["reason"] == reason && current(it))?;
            Some(condition["message"].as_str()?.to_owned())
        };
        let what = format!("{object} reports {reason}");
        let mut found =
            wait::within(&what, until(self, object, |found| message(found).is_some())).await;
        (message(&found).unwrap(), found["status"].take())
    }

    /// The addresses in the EndpointSlices of a Service, sorted.
    pub async fn endpoints(&self, service: &str) -> Vec<String> {
        let slices = collection_path("EndpointSlice", "default");
        let slices = self
            .read(&format!("{slices}?labelSelector=kubernetes.io/service-name={service}"))
            .await;
        let mut addresses = Vec::new();
        for slice in slices["items"].as_array().unwrap() {
            for endpoint in slice["endpoints"].as_array().into_iter().flatten() {
                addresses.extend(
                    serde_json::from_value::<Vec<String>>(endpoint["addresses"].clone()).unwrap(),
                );
            }
        }
        addresses.sort();
        addresses
    }

    /// The operator's requests to change anything but its Lease.
    pub fn operator_writes(&self) -> Vec<Write> {
        let mut writes = self.writes();
        writes.retain(|it| it.user.ends_with(":public-operator") && it.resource != "leases");
        writes
    }

    /// Runs kubectl with `access`.
    pub async fn try_kubectl(&self, access: &Access, words: &str) -> Output {
        process::output(self.kubectl_with(&self.save(access)).args(words.split_whitespace()), b"")
            .await
    }

    /// Waits until kubectl can list the namespaces with `access`, and sees `marker` among them.
    pub async fn kubectl_reaches(&self, access: &Access, marker: &str) {
        let lists = async || {
            self.try_kubectl(access, "get namespaces -o name").await.stdout.contains(marker)
        };
        wait::until(&format!("kubectl sees {marker}"), lists).await;
    }
}

impl Deref for Seed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub(super) fn without_proxies(mut command: Command) -> Command {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
        command.env_remove(variable);
    }
    command
}

/// `access` by way of the SNI port.
pub fn by_sni(access: Access, name: &str) -> Access {
    Access { server: format!("https://{LOCAL}:6443"), tls_server_name: Some(name.into()), ..access }
}

/// `access` by way of the tunneling port, to the RemoteCluster `name`.
pub fn by_connect(access: Access, name: &str) -> Access {
    let server = format!("https://{name}.default.svc.cluster.local:443");
    Access { server, proxy_url: Some(format!("http://{LOCAL}:8088")), ..access }
}

/// Makes the server at `to` answer at `from` as well.
pub async fn forward(from: &str, to: SocketAddr) {
    let listener = TcpListener::bind(from).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await
            });
        }
    });
}

/// A seedgate.io resource such as `RemoteCluster edge`.
pub fn resource(object: &str, spec: Value) -> Value {
    let (kind, namespace, name) = parts(object);
    let metadata = json!({ "namespace": namespace, "name": name });
    let version = "seedgate.io/v1alpha1";
    json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// An object such as `Secret seed/public-hub` or `Service edge`, or null if there is none.
pub async fn get(cluster: &Cluster, object: &str) -> Value {
    let (kind, namespace, name) = parts(object);
    cluster.read(&object_path(kind, namespace, name)).await
}

/// Waits until an object, named as for [`get`], satisfies `holds`, and returns it.
pub async fn until(cluster: &Cluster, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let (kind, namespace, name) = parts(object);
    cluster.until_object(&object_path(kind, namespace, name), holds).await
}

/// The text under `key`, which is empty if there is none.
pub fn secret_text(secret: &Value, key: &str) -> String {
    let bytes: ByteString = serde_json::from_value(secret["data"][key].clone()).unwrap_or_default();
    String::from_utf8(bytes.0).unwrap()
}

/// Runs `command` as a pod of a Deployment would: with its arguments, and as its ServiceAccount.
pub(super) async fn pod(
    cluster: &Cluster,
    deployment: &str,
    mut command: Command,
    more: &[&str],
) -> Process {
    let found = get(cluster, &format!("Deployment {deployment}")).await;
    let namespace = found["metadata"]["namespace"].as_str();
    let spec = &found["spec"]["template"]["spec"];
    let account = cluster
        .service_account(namespace.unwrap(), spec["serviceAccountName"].as_str().unwrap())
        .await;
    let name =
        command.as_std().get_envs().find(|(key, _)| *key == "POD_NAME").and_then(|(_, name)| name);
    let name = name.unwrap_or_default().to_string_lossy().into_owned();
    for argument in spec["containers"][0]["args"].as_array().unwrap() {
        command.arg(argument.as_str().unwrap().replace("$(POD_NAME)", &name));
    }
    Process::start(command.arg("--kubeconfig").arg(cluster.save(&account)).args(more))
}

async fn operator(cluster: &Cluster, release: &Release) -> Process {
    // It shares its network with the proxy, whose health port has the same number.
    let more = ["--probe-interval=500ms", "--health-port=0"];
    pod(cluster, "seed/public-operator", release.command(), &more).await
}

fn parts(object: &str) -> (&str, &str, &str) {
    let (kind, name) = object.split_once(' ').unwrap();
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    (kind, namespace, name)
}

//! A seed with the chart installed. It has no node, so its operator and its proxy run beside it,
//! each with the token of its own ServiceAccount.

use std::net::SocketAddr;
use std::ops::Deref;

use k8s_openapi::ByteString;

use rustix::process::Signal;
use seedgate_harness::net::LOCAL;
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::{tools, wait};
use seedgate_kube_harness::cluster::{Access, Cluster, Write, collection_path, object_path};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

pub(crate) const SEEDGATE: &str = env!("CARGO_BIN_EXE_seedgate");

/// Stands for the seed's own network. It is a part of the test's.
pub(crate) const DENIED: &str = "10.250.0.128/25";

/// The Proxy `seed/public`. Tenants' objects are in the namespace `default`.
pub(crate) struct Seed {
    pub(crate) operator: Process,
    _proxy: Process,
    cluster: Cluster,
}

impl Seed {
    /// There is no garbage collector: all that is cleaned up is the operator's doing.
    pub(crate) async fn start(controllers: Option<&str>) -> Self {
        let mut cluster = Cluster::start().await;
        if let Some(controllers) = controllers {
            cluster.start_controllers(controllers);
        }
        cluster.install_definitions().await;
        let mut helm = tools::command("helm");
        helm.env("KUBECONFIG", cluster.kubeconfig()).args([
            "install",
            "public",
            "-nseed",
            "--create-namespace",
            "--skip-crds",
            "--disable-openapi-validation",
        ]);
        helm.arg(format!("--set=operator.denyCIDRs={{{DENIED}}}"));
        process::run(helm.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart"))).await;

        let operator = operator(&cluster).await;
        until(&cluster, "Deployment seed/public", |found| !found.is_null()).await;
        let proxy = pod(&cluster, "seed/public", seedgate(), &["--access-log=off"]).await;
        Self { operator, _proxy: proxy, cluster }
    }

    pub(crate) async fn stop_operator(&mut self) {
        self.operator.signal(Signal::TERM);
        assert!(self.operator.exit().await.success());
    }

    pub(crate) async fn start_operator(&mut self) {
        self.operator = operator(&self.cluster).await;
    }

    /// Restarts the operator, which must find nothing to write. It probes the clusters `probed`.
    pub(crate) async fn assert_a_restart_writes_nothing(&mut self, probed: &[&Cluster]) {
        self.stop_operator().await;
        let before = self.operator_writes().len();
        self.start_operator().await;
        self.operator.until_output("following remote clusters").await;
        for cluster in probed {
            // By the third probe, the operator has the results of the first two.
            let third = cluster.version_requests() + 3;
            wait::until("it has probed thrice", async || cluster.version_requests() >= third).await;
        }

        // A pass covers all resources, so the marker's status shows that one has run since, and
        // the removal of the marker's Service shows that it has ended.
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
    pub(crate) async fn apply_resource(&self, object: &str, spec: Value) {
        self.apply_object(&resource(object, spec)).await;
    }

    pub(crate) async fn put_secret(&self, name: &str, data: &[(&str, &str)]) {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let data: Value =
            data.iter().map(|&(key, text)| (key, json!(ByteString(text.into())))).collect();
        let metadata = json!({ "namespace": namespace, "name": name });
        let secret =
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data });
        self.apply_object(&secret).await;
    }

    /// Registers the cluster that `access` leads to as `<name>.test`.
    pub(crate) async fn register(&self, name: &str, access: &Access) {
        self.put_secret(name, &[("kubeconfig", &access.kubeconfig())]).await;
        let hostname = format!("{name}.test");
        let spec = json!({ "hostnames": [hostname], "kubeconfigSecretRef": { "name": name } });
        self.apply_resource(&format!("RemoteCluster {name}"), spec).await;
    }

    /// Waits until a condition of `object` has this reason, and returns its message and the status.
    pub(crate) async fn reports(&self, object: &str, kind: &str, reason: &str) -> (String, Value) {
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
    pub(crate) async fn endpoints(&self, service: &str) -> Vec<String> {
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
    pub(crate) fn operator_writes(&self) -> Vec<Write> {
        let mut writes = self.writes();
        writes.retain(|it| it.user.ends_with(":public-operator") && it.resource != "leases");
        writes
    }

    /// Runs kubectl with `access`.
    pub(crate) async fn try_kubectl(&self, access: &Access, words: &str) -> Output {
        process::output(self.kubectl_with(&self.save(access)).args(words.split_whitespace()), b"")
            .await
    }

    /// Waits until kubectl can list the namespaces with `access`, and sees `marker` among them.
    pub(crate) async fn kubectl_reaches(&self, access: &Access, marker: &str) {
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

pub(crate) fn seedgate() -> Command {
    without_proxies(Command::new(SEEDGATE))
}

pub(crate) fn without_proxies(mut command: Command) -> Command {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
        command.env_remove(variable);
    }
    command
}

/// `access` by way of the SNI port.
pub(crate) fn by_sni(access: Access, name: &str) -> Access {
    Access { server: format!("https://{LOCAL}:6443"), tls_server_name: Some(name.into()), ..access }
}

/// `access` by way of the tunneling port, to the RemoteCluster `name`.
pub(crate) fn by_connect(access: Access, name: &str) -> Access {
    let server = format!("https://{name}.default.svc.cluster.local:443");
    Access { server, proxy_url: Some(format!("http://{LOCAL}:8088")), ..access }
}

/// Makes the server at `to` answer at `from` as well.
pub(crate) async fn forward(from: &str, to: SocketAddr) {
    let listener = TcpListener::bind(from).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await
            });
        }
    });
}

pub(crate) fn resource(object: &str, spec: Value) -> Value {
    let (kind, namespace, name) = parts(object);
    let metadata = json!({ "namespace": namespace, "name": name });
    let version = "seedgate.io/v1alpha1";
    json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// An object such as `Secret seed/public-hub` or `Service edge`, or null if there is none.
pub(crate) async fn get(cluster: &Cluster, object: &str) -> Value {
    let (kind, namespace, name) = parts(object);
    cluster.read(&object_path(kind, namespace, name)).await
}

pub(crate) async fn until(
    cluster: &Cluster,
    object: &str,
    holds: impl Fn(&Value) -> bool,
) -> Value {
    let (kind, namespace, name) = parts(object);
    cluster.until_object(&object_path(kind, namespace, name), holds).await
}

pub(crate) fn secret_text(secret: &Value, key: &str) -> String {
    let bytes: ByteString = serde_json::from_value(secret["data"][key].clone()).unwrap_or_default();
    String::from_utf8(bytes.0).unwrap()
}

/// Runs `command` as a pod of a Deployment would: with its arguments, and as its ServiceAccount.
pub(crate) async fn pod(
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

async fn operator(cluster: &Cluster) -> Process {
    // It shares its network with the proxy, whose health port has the same number.
    let more = ["--probe-interval=500ms", "--health-port=0"];
    pod(cluster, "seed/public-operator", seedgate(), &more).await
}

fn parts(object: &str) -> (&str, &str, &str) {
    let (kind, name) = object.split_once(' ').unwrap();
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    (kind, namespace, name)
}

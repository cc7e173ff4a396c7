//! A cluster with the chart installed. It has no node, so the operator runs beside it, with the
//! token of the chart's ServiceAccount.

use std::ops::Deref;

use http::Method;
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::tools;
use seedgate_kube_harness::cluster::{Cluster, Write, object_path};
use serde_json::{Value, json};
use tokio::process::Command;

pub(crate) const SEEDGATE: &str = env!("CARGO_BIN_EXE_seedgate");
pub(crate) const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

/// The release `public`, in the namespace `seed`.
pub(crate) struct Seed {
    pub(crate) operator: Process,
    cluster: Cluster,
}

impl Seed {
    pub(crate) async fn start() -> Self {
        let cluster = Cluster::start().await;
        cluster.install_definitions().await;
        let install = ["install", "public", &format!("{DEPLOY}/chart"), "--create-namespace"];
        // The apiserver's OpenAPI document costs seconds of CPU. The test of an upgrade validates by it.
        process::run(
            helm(&cluster).args(install).args(["--skip-crds", "--disable-openapi-validation"]),
        )
        .await;
        let seed = Self { operator: operator(&cluster, &[]).await, cluster };
        seed.until_observed("public").await;
        seed
    }

    /// Like [`Self::start`], for a test that needs objects to go with their owners.
    pub(crate) async fn start_with_garbage_collector() -> Self {
        let mut seed = Self::start().await;
        seed.start_controllers("garbagecollector");
        seed
    }

    pub(crate) fn start_controllers(&mut self, controllers: &str) {
        self.cluster.start_controllers(controllers);
    }

    pub(crate) async fn restart_operator(&mut self) {
        self.stop_operator().await;
        self.start_operator().await;
    }

    pub(crate) async fn stop_operator(&mut self) {
        self.operator.signal(rustix::process::Signal::TERM);
        assert!(self.operator.exit().await.success());
    }

    pub(crate) async fn start_operator(&mut self) {
        self.start_operator_with(&[]).await;
    }

    pub(crate) async fn start_operator_with(&mut self, flags: &[&str]) {
        self.operator = operator(&self.cluster, flags).await;
    }

    /// Gives the operator its usual permissions, less each verb on its resource.
    pub(crate) async fn forbid(&self, forbidden: &[(&str, &str)]) {
        let mut rules = seedgate_operator::manifests::operator_rules();
        for rule in &mut rules {
            let resources = rule.resources.clone().unwrap_or_default();
            let is_forbidden = |verb: &str| {
                resources.iter().any(|resource| forbidden.contains(&(verb, resource.as_str())))
            };
            rule.verbs.retain(|verb| !is_forbidden(verb));
        }
        self.patch("clusterrole/seedgate-chart:seed:public:operator", json!({ "rules": rules }))
            .await;
        self.rbac_catches_up().await;
    }

    /// Runs kubectl in the release's namespace.
    pub(crate) async fn run(&self, words: &str) -> String {
        self.kubectl(&format!("-n seed {words}")).await
    }

    /// An object such as `deployment/public`, or null if there is none.
    pub(crate) async fn get(&self, object: &str) -> Value {
        self.read(&path(object)).await
    }

    /// Sends a merge patch.
    pub(crate) async fn patch(&self, object: &str, patch: Value) {
        let subresource = if patch.get("status").is_some() { "/status" } else { "" };
        self.request(Method::PATCH, &(path(object) + subresource), patch).await.unwrap();
    }

    /// Creates a Proxy, or replaces its spec, and waits for the operator's verdict.
    pub(crate) async fn apply_proxy(&self, name: &str, spec: Value) {
        self.apply_object(&proxy(name, spec)).await;
        self.until_observed(name).await;
    }

    pub(crate) async fn until_observed(&self, proxy: &str) {
        self.until(&format!("proxy/{proxy}"), |proxy| {
            proxy["status"]["observedGeneration"] == proxy["metadata"]["generation"]
        })
        .await;
    }

    pub(crate) async fn until(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until_object(&path(object), holds).await
    }

    /// Waits until a condition of the Proxy has this reason, and returns the Proxy's status.
    pub(crate) async fn reports(&self, proxy: &str, condition: &str, reason: &str) -> Value {
        let has_reason = |proxy: &Value| {
            let mut all = proxy["status"]["conditions"].as_array().into_iter().flatten();
            all.any(|it| it["type"] == condition && it["reason"] == reason)
        };
        self.until(&format!("proxy/{proxy}"), has_reason).await["status"].take()
    }

    /// The operator's requests to change anything but its Lease, dry runs included.
    pub(crate) fn operator_writes(&self) -> Vec<Write> {
        let by_operator = |write: &Write| write.user.ends_with(":public-operator");
        self.writes().into_iter().filter(|it| by_operator(it) && it.resource != "leases").collect()
    }
}

impl Deref for Seed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub(crate) fn helm(cluster: &Cluster) -> Command {
    let mut command = tools::command("helm");
    command.env("KUBECONFIG", cluster.kubeconfig()).arg("--namespace=seed");
    command
}

pub(crate) fn proxy(name: &str, spec: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "seed" });
    json!({ "apiVersion": "seedgate.io/v1alpha1", "kind": "Proxy", "metadata": metadata, "spec": spec })
}

/// Runs `seedgate manifests` with these words, and `input` on stdin.
pub(crate) async fn manifests(words: &str, input: &str) -> Output {
    let mut command = Command::new(SEEDGATE);
    process::output(command.arg("manifests").args(words.split_whitespace()), input.as_bytes()).await
}

async fn operator(cluster: &Cluster, flags: &[&str]) -> Process {
    let kubeconfig = cluster.save(&cluster.service_account("seed", "public-operator").await);
    Process::start(
        Command::new(SEEDGATE).args(["operator", "--kubeconfig"]).arg(kubeconfig).args(flags),
    )
}

/// The API's path for `<kind>/<name>`, which ` -n <namespace>` may follow.
fn path(object: &str) -> String {
    let (object, namespace) = object.split_once(" -n ").unwrap_or((object, "seed"));
    let (kind, name) = object.split_once('/').unwrap();
    object_path(kind, namespace, name)
}

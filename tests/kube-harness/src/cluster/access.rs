//! Ways to talk to a test cluster: kubeconfigs, clients and kubectl.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use seedgate_harness::pki::{Ca, Identity};
use seedgate_harness::{process, tools, wait};
use serde_json::json;
use tokio::process::Command;

use super::{ADMIN_KUBECONFIG, Cluster, admin_identity};

/// What a kubeconfig says. Change its fields to reach the cluster another way.
#[derive(Clone, Debug)]
pub struct Access {
    /// The apiserver's URL.
    pub server: String,
    /// The name to send and to verify, in place of the URL's host.
    pub tls_server_name: Option<String>,
    /// An HTTP proxy to go through.
    pub proxy_url: Option<String>,
    /// The authority to trust, in PEM.
    pub ca: String,
    /// The context's namespace.
    pub namespace: String,
    /// Who calls.
    pub user: User,
}

/// A caller's credentials.
#[derive(Clone, Debug)]
pub enum User {
    /// A client certificate.
    Certificate(Identity),
    /// A bearer token.
    Token(String),
}

impl Access {
    pub(super) fn new(address: SocketAddr, ca: &Ca, user: User) -> Self {
        let server = format!("https://{address}");
        let namespace = "default".into();
        Self { server, tls_server_name: None, proxy_url: None, ca: ca.pem(), namespace, user }
    }

    /// The text of the kubeconfig, which refers to no file.
    pub fn kubeconfig(&self) -> String {
        let data = |pem: &str| ByteString(pem.into());
        let user = match &self.user {
            User::Token(token) => json!({ "token": token }),
            User::Certificate(Identity { cert, key }) => {
                json!({ "client-certificate-data": data(cert), "client-key-data": data(key) })
            }
        };
        let mut cluster = json!({
            "server": self.server,
            "certificate-authority-data": data(&self.ca),
            "tls-server-name": self.tls_server_name,
            "proxy-url": self.proxy_url,
        });
        cluster.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let context = json!({ "cluster": "test", "user": "test", "namespace": self.namespace });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": user }],
            "contexts": [{ "name": "test", "context": context }],
            "current-context": "test",
        })
        .to_string()
    }

    /// A client with these credentials, which goes through no proxy.
    pub fn client(&self) -> Client {
        let kubeconfig = Kubeconfig::from_yaml(&self.kubeconfig()).unwrap();
        let mut config = Config::try_from(kubeconfig).unwrap();
        config.proxy_url = None;
        config.try_into().unwrap()
    }
}

impl Cluster {
    /// A client that may do everything.
    pub fn client(&self) -> Client {
        self.admin.clone()
    }

    /// The path of a kubeconfig that may do everything.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join(ADMIN_KUBECONFIG)
    }

    /// Access for the user `admin`, who may do everything, by client certificate.
    pub fn admin(&self) -> Access {
        Access::new(self.address, &self.ca, User::Certificate(admin_identity(&self.ca)))
    }

    /// Access by client certificate for `user`, who may do what RBAC grants.
    pub fn user(&self, user: &str) -> Access {
        Access::new(self.address, &self.ca, User::Certificate(self.ca.client(user, None)))
    }

    /// Access by token for a ServiceAccount that exists, with its namespace as the context's.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Access {
        let path = format!("{}/token", super::object_path("ServiceAccount", namespace, name));
        let reply = self.request(http::Method::POST, &path, json!({})).await.unwrap();
        let token = reply["status"]["token"].as_str().unwrap();
        let access = Access::new(self.address, &self.ca, User::Token(token.into()));
        Access { namespace: namespace.into(), ..access }
    }

    /// Writes `access` as a kubeconfig, and returns its path.
    pub fn save(&self, access: &Access) -> PathBuf {
        self.file(&format!("{:x}.kubeconfig", fastrand::u64(..)), &access.kubeconfig())
    }

    /// Runs kubectl as the admin with these words, and returns its stdout. It must succeed.
    pub async fn kubectl(&self, words: &str) -> String {
        process::run(self.kubectl_with(&self.kubeconfig()).args(words.split_whitespace())).await
    }

    /// Applies YAML or JSON as the admin, on the server's side. It must succeed.
    pub async fn apply(&self, manifests: &str) {
        let mut command = self.kubectl_with(&self.kubeconfig());
        command.args(["apply", "--server-side", "--force-conflicts", "-f-"]);
        let done = process::output(&mut command, manifests.as_bytes()).await;
        assert_eq!(done.code, Some(0), "kubectl apply failed: {}", done.stderr);
    }

    /// Waits until kubectl can use a custom resource whose definition has just been applied.
    ///
    /// `kubectl wait` won't do: it fails on a definition that has no conditions yet.
    pub async fn serves(&self, resource: &str) {
        let mut command = self.kubectl_with(&self.kubeconfig());
        command.args(["get", resource]);
        let listed = async || process::output(&mut command, b"").await.code == Some(0);
        wait::until(&format!("{resource} are served"), listed).await;
    }

    /// Creates the chart's definitions, and waits until a Proxy can be applied.
    ///
    /// Helm would create them too, but may go on before the apiserver's discovery lists them.
    pub async fn install_definitions(&self) {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart/crds");
        let mut command = self.kubectl_with(&self.kubeconfig());
        process::run(command.args(["create", "--validate=false", "-f", folder])).await;
        self.serves("proxies.seedgate.io").await;
    }

    /// A kubectl command that uses `kubeconfig`.
    pub fn kubectl_with(&self, kubeconfig: &Path) -> Command {
        let mut command = tools::command("kubectl");
        command.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", self.folder.path().join("cache"));
        command
    }
}

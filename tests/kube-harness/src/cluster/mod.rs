//! A real etcd and kube-apiserver with RBAC, for tests inside [`net::isolated`].

mod access;
mod audit;
mod rbac;
mod watchers;

use std::ffi::OsString;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

pub use access::{Access, User};
pub use audit::Write;
use kube::Client;
use seedgate_harness::net::{self, Host};
use seedgate_harness::pki::Ca;
use seedgate_harness::process::Process;
use seedgate_harness::{ports, tools, wait};
use tempfile::TempDir;
use tokio::process::Command;
pub use watchers::Watchers;

/// How a [`Cluster`] differs from the plainest one.
#[derive(Default)]
pub struct Options<'a> {
    /// The host that it runs on, in place of the test's own network.
    pub host: Option<&'a Host>,
    /// The apiserver's port, in place of a free one.
    pub port: Option<u16>,
    /// More DNS names and addresses for the apiserver's certificate.
    pub names: &'a [&'a str],
    /// More flags for the apiserver.
    pub flags: &'a [&'a str],
    /// Runs kube-controller-manager with this `--controllers` value, such as `garbagecollector`.
    pub controllers: Option<&'a str>,
}

/// A control plane without nodes. A test may have several.
pub struct Cluster {
    /// Where the apiserver listens. It listens on no other address.
    pub address: SocketAddr,
    /// Signs the apiserver's certificate, and those that it accepts from clients.
    pub ca: Ca,
    admin: Client,
    apiserver: Process,
    apiserver_line: Vec<OsString>,
    _others: Vec<Process>,
    folder: TempDir,
}

impl Cluster {
    /// Starts a cluster at [`net::LOCAL`], and waits until it is ready.
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    /// Starts a cluster, and waits until it is ready.
    pub async fn start_with(options: Options<'_>) -> Self {
        let ip = IpAddr::from(options.host.map_or(net::LOCAL, |host| host.address));
        let address = SocketAddr::new(ip, options.port.unwrap_or_else(ports::free));
        // etcd syncs each write, which costs nothing in memory.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let file = |name: &str, content: &str| {
            fs::write(folder.path().join(name), content).unwrap();
            folder.path().join(name).display().to_string()
        };
        let line = |program: &str, flags: &str| -> Vec<OsString> {
            let program = tools::find(program);
            let command = options.host.map_or(Command::new(&program), |host| host.command(program));
            let command = command.as_std();
            let launch = [command.get_program()].into_iter().chain(command.get_args());
            launch.map(Into::into).chain(flags.lines().map(|flag| flag.trim().into())).collect()
        };

        let ca = Ca::new("test cluster");
        let ip_name = ip.to_string();
        let names = [&[&*ip_name, "10.96.0.1", "kubernetes.default.svc"], options.names].concat();
        let identity = ca.server(&names);
        let (ca_file, cert) = (file("ca.crt", &ca.pem()), file("tls.crt", &identity.cert));
        let (key, policy) = (file("tls.key", &identity.key), file("policy", audit::POLICY));
        let access = Access::new(address, &ca, User::Certificate(admin_identity(&ca)));
        let kubeconfig = file(ADMIN_KUBECONFIG, &access.kubeconfig());
        let (root, port) = (folder.path().display(), address.port());
        let [etcd, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", ports::free()));

        let flags = format!(
            "--data-dir={root}/etcd
             --listen-client-urls={etcd}
             --advertise-client-urls={etcd}
             --listen-peer-urls={peer}"
        );
        let mut others = vec![launch(&line("etcd", &flags))];

        // The serving key signs the ServiceAccounts' tokens as well.
        let flags = format!(
            "--etcd-servers={etcd}
             --bind-address={ip}
             --advertise-address={ip}
             --secure-port={port}
             --tls-cert-file={cert}
             --tls-private-key-file={key}
             --client-ca-file={ca_file}
             --authorization-mode=RBAC
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file={cert}
             --service-account-signing-key-file={key}
             --service-cluster-ip-range=10.96.0.0/14
             --kubelet-preferred-address-types=InternalIP
             --enable-priority-and-fairness=false
             --audit-policy-file={policy}
             --audit-log-path={root}/{}",
            audit::LOG
        );
        let mut apiserver_line = line("kube-apiserver", &flags);
        apiserver_line.extend(options.flags.iter().map(Into::into));
        let (mut apiserver, admin) = (launch(&apiserver_line), access.client());
        ready(&mut apiserver, &admin).await;

        if let Some(controllers) = options.controllers {
            let flags = format!(
                "--kubeconfig={kubeconfig}
                 --controllers={controllers}
                 --leader-elect=false
                 --secure-port=0
                 --service-account-private-key-file={key}
                 --root-ca-file={ca_file}
                 --flex-volume-plugin-dir={root}/flex"
            );
            others.push(launch(&line("kube-controller-manager", &flags)));
        }
        Self { address, ca, admin, apiserver, apiserver_line, _others: others, folder }
    }

    /// Ends the apiserver with SIGKILL. Its data stays.
    pub async fn kill(&mut self) {
        self.apiserver.kill().await;
    }

    /// Starts the apiserver again after [`Self::kill`], and waits until it is ready.
    pub async fn restart(&mut self) {
        self.apiserver = launch(&self.apiserver_line);
        ready(&mut self.apiserver, &self.admin).await;
    }

    /// Writes a file that lasts as long as the cluster.
    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }
}

const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";

fn admin_identity(ca: &Ca) -> seedgate_harness::pki::Identity {
    ca.client("admin", Some("system:masters"))
}

fn launch(line: &[OsString]) -> Process {
    // The apiserver allocates much at its start; collecting less often saves CPU time.
    Process::start(Command::new(&line[0]).args(&line[1..]).env("GOGC", "400"))
}

async fn ready(apiserver: &mut Process, admin: &Client) {
    wait::until("the apiserver is ready", async || {
        assert!(apiserver.is_running(), "the apiserver has exited");
        let answers = async |path: &str| {
            admin.request_text(http::Request::get(path).body(Vec::new()).unwrap()).await.is_ok()
        };
        answers("/readyz").await && answers("/api/v1/namespaces/default/services/kubernetes").await
    })
    .await;
}

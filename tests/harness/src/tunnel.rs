//! A hub and agents that run from plain files on loopback, without Kubernetes.

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::ClientConfig;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::pki::{Ca, Identity};
use crate::process::Process;
use crate::proxy::{get, sum};
use crate::{ports, wait};

/// A running `seedgate hub`.
pub struct Hub {
    /// The process.
    pub process: Process,
    /// The port that agents dial.
    pub address: SocketAddr,
    /// The port of `/livez` and `/metrics`.
    pub health: u16,
    /// Its clusters, in the order in which they were named.
    pub clusters: Vec<Cluster>,
    /// Has signed all certificates.
    pub ca: Ca,
    folder: TempDir,
}

/// One cluster of a [`Hub`].
pub struct Cluster {
    /// Its port on the hub.
    pub address: SocketAddr,
    /// What its agents dial with.
    pub tls: Arc<ClientConfig>,
    identity: Identity,
}

/// A running `seedgate agent`.
pub struct Agent {
    /// The process.
    pub process: Process,
    health: u16,
    folder: TempDir,
}

/// One tunnel, open until it is dropped.
pub struct Tunnel {
    /// The cluster's port on the hub. What connects here reaches the target.
    pub address: SocketAddr,
    /// `seedgate hub`.
    pub hub: Process,
    /// `seedgate agent`.
    pub agent: Process,
    /// The ports of the hub's and the agent's `/readyz` and `/metrics`.
    pub health_ports: [u16; 2],
    /// The files of the hub and of the agent.
    pub folders: [TempDir; 2],
    /// Has signed both certificates.
    pub ca: Ca,
}

impl Hub {
    /// Starts a hub with one worker through the command `seedgate`, for clusters of these `names`.
    pub async fn start(seedgate: Command, names: &[&str], flags: &str) -> Self {
        let ca = Ca::new("tunnel");
        let cluster = |name: &&str| {
            let identity = ca.client(name, None);
            Cluster { address: ports::free_address(), tls: ca.agent_config(&identity), identity }
        };
        let clusters: Vec<_> = names.iter().map(cluster).collect();
        let entries = (1..).zip(names).zip(&clusters).map(|((id, name), cluster)| {
            let port = cluster.address.port();
            let certificate = &cluster.identity.cert;
            json!({ "id": format!("{id}"), "name": name, "port": port, "certificate": certificate })
        });
        let folder = folder(&ca, &ca.server(&["127.0.0.1", "localhost"]));
        let registry = json!({ "clusters": entries.collect::<Vec<_>>() });
        fs::write(folder.path().join("clusters.json"), registry.to_string()).unwrap();

        let address = ports::free_address();
        let health = ports::free();
        let words = format!("hub --port={} --term-delay=0s {flags}", address.port());
        let process = start(seedgate, &words, health, &folder);
        process.until_output("the hub has started").await;
        Self { process, address, health, clusters, ca, folder }
    }

    /// Gives the first cluster services of these `names` in place of any others, and returns their
    /// ports. The hub reads them a moment later.
    pub fn set_services<const N: usize>(&self, names: [&str; N]) -> [SocketAddr; N] {
        let addresses = names.map(|_| ports::free_address());
        let entries = names
            .iter()
            .zip(addresses)
            .map(|(name, address)| json!({ "cluster": "1", "name": name, "port": address.port() }));
        let registry = json!({ "version": 1, "services": entries.collect::<Vec<_>>() });
        self.replace_file("services.json", &registry.to_string());
        addresses
    }

    /// Replaces a file by a rename, so that the hub never reads half of it.
    pub fn replace_file(&self, name: &str, text: &str) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.folder.path().join(name)).unwrap();
    }

    /// Starts an agent of one of its clusters, and waits until that cluster's port is open.
    pub async fn agent(&self, seedgate: Command, cluster: usize, target: SocketAddr) -> Agent {
        self.agent_with(seedgate, cluster, &format!("--hub={} --target={target}", self.address))
            .await
    }

    /// Like [`Self::agent`], with `flags` that name the hub and the target.
    pub async fn agent_with(&self, seedgate: Command, cluster: usize, flags: &str) -> Agent {
        let opened = || self.process.stderr().matches("agents connected").count();
        let before = opened();
        let health = ports::free();
        let folder = folder(&self.ca, &self.clusters[cluster].identity);
        let words = format!("agent {flags}");
        let process = start(seedgate, &words, health, &folder);
        wait::until("the agent is connected", async || opened() > before).await;
        Agent { process, health, folder }
    }

    /// The present [`sum`] of `selector`, which is 0 for a metric that has no series yet.
    pub async fn metric(&self, selector: &str) -> u64 {
        let (_, text) = get(self.health, "/metrics").await.expect("the hub answers");
        let name = selector.split('{').next().unwrap();
        let family = name.trim_end_matches("_total");
        // In OpenMetrics, a counter's type is declared without its suffix.
        let text = text.replace(&format!("# TYPE {family} "), &format!("# TYPE {name} "));
        if text.contains(family) { sum(&text, selector) } else { 0 }
    }

    /// Waits until [`Self::metric`] is `value`.
    pub async fn until_metric(&self, selector: &str, value: u64) {
        let what = format!("{selector} is {value}");
        wait::until(&what, async || self.metric(selector).await == value).await;
    }
}

impl Agent {
    /// The body of its `/metrics`.
    pub async fn metrics(&self) -> String {
        get(self.health, "/metrics").await.expect("the agent answers").1
    }
}

impl Tunnel {
    /// Opens a tunnel to `target`, with one worker at each end.
    ///
    /// `seedgate` makes a command that runs the binary, so a benchmark can pin it to a core.
    pub async fn start(seedgate: impl Fn() -> Command, target: SocketAddr) -> Self {
        Self::between(seedgate(), seedgate(), target).await
    }

    /// Like [`Self::start`], with a command for each end, so that their binaries may differ.
    pub async fn between(hub: Command, agent: Command, target: SocketAddr) -> Self {
        let hub = Hub::start(hub, &["cluster"], "").await;
        let agent = hub.agent(agent, 0, target).await;
        Self {
            address: hub.clusters[0].address,
            hub: hub.process,
            agent: agent.process,
            health_ports: [hub.health, agent.health],
            folders: [hub.folder, agent.folder],
            ca: hub.ca,
        }
    }
}

fn start(mut seedgate: Command, words: &str, health: u16, folder: &TempDir) -> Process {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
        seedgate.env_remove(variable);
    }
    seedgate.args(words.split_whitespace()).args(["--bind=127.0.0.1", "--workers=1"]);
    seedgate.arg(format!("--health-port={health}"));
    Process::start(seedgate.arg("--dir").arg(folder.path()))
}

fn folder(ca: &Ca, identity: &Identity) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in
        [("ca.crt", &ca.pem()), ("tls.crt", &identity.cert), ("tls.key", &identity.key)]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

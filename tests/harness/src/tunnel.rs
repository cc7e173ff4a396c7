//! A hub and an agent that run from plain files on loopback, without Kubernetes.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::pki::{Ca, Identity};
use crate::ports;
use crate::process::Process;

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

impl Tunnel {
    /// Opens a tunnel to `target`, with one worker at each end.
    ///
    /// `seedgate` makes a command that runs the binary, so a benchmark can pin it to a core.
    pub async fn start(seedgate: impl Fn() -> Command, target: SocketAddr) -> Self {
        let ca = Ca::new("tunnel");
        let (identity, [door, port]) =
            (ca.client("cluster", None), [(); 2].map(|()| ports::free()));
        let folders = [folder(&ca, &ca.server(&["127.0.0.1"])), folder(&ca, &identity)];
        let cluster =
            json!({ "id": "1", "name": "cluster", "port": port, "certificate": identity.cert });
        fs::write(
            folders[0].path().join("clusters.json"),
            json!({ "clusters": [cluster] }).to_string(),
        )
        .unwrap();

        let health_ports = [(); 2].map(|()| ports::free());
        let start = |end: usize, words: String| {
            let mut command = seedgate();
            for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
                command.env_remove(variable);
            }
            command.args(words.split(' ')).args(["--bind=127.0.0.1", "--workers=1"]);
            command.arg(format!("--health-port={}", health_ports[end]));
            Process::start(command.arg("--dir").arg(folders[end].path()))
        };
        let hub = start(0, format!("hub --port={door} --term-delay=0s"));
        hub.says("the hub has started").await;
        let agent = start(1, format!("agent --hub=127.0.0.1:{door} --target={target}"));
        hub.says("agents connected").await;
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), hub, agent, health_ports, folders, ca }
    }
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

//! No frames from an agent make the hub panic or keep anything.

#![no_main]

mod script;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use seedgate_harness::pki::Ca;
use seedgate_harness::ports;
use seedgate_tunnel::{Hub, files};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;

const MAX_CLIENTS: usize = 16;

struct Rig {
    hub: Hub,
    agents_port: SocketAddr,
    cluster: SocketAddr,
    tls: TlsConnector,
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(script::runtime);
static RIG: LazyLock<Rig> = LazyLock::new(|| RUNTIME.block_on(Rig::start()));

impl Rig {
    async fn start() -> Self {
        let [agents_port, cluster] =
            [(); 2].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, ports::free())));
        let ca = Ca::new("tunnel");
        let (own, agent) = (ca.server(&["127.0.0.1"]), ca.client("a", None));
        let entry =
            json!({ "id": "1", "name": "a", "port": cluster.port(), "certificate": agent.cert });
        let files = [
            (files::CA, ca.pem()),
            (files::CERTIFICATE, own.cert),
            (files::KEY, own.key),
            (files::REGISTRY, json!({ "clusters": [entry] }).to_string()),
        ];
        let files = files.into_iter().map(|(name, text)| (name.into(), text)).collect();
        let hub = Hub::new(&files, Some(agents_port.ip())).unwrap();
        hub.listen(TcpListener::bind(agents_port).await.unwrap());
        Self { hub, agents_port, cluster, tls: ca.agent_config(&agent).into() }
    }

    async fn play(&self, script: &[u8]) {
        let socket = connect(self.agents_port).await.unwrap();
        let mut agent = self.tls.connect(self.agents_port.ip().into(), socket).await.unwrap();
        let mut clients = Vec::new();
        // The cluster's port is closed unless the script has accepted the hub's greeting.
        let open = async |_| {
            if clients.len() < MAX_CLIENTS
                && let Ok(client) = connect(self.cluster).await
            {
                _ = clients.push_mut(client).write_all(&[0; 1000]).await;
            }
            Vec::new()
        };
        _ = script::play(script, &mut agent, open).await;
        drop((agent, clients));

        script::assert_nothing_is_left(|| {
            if self.hub.connections() > 0 || !self.hub.connected().borrow().is_empty() {
                return Some("clients, or an open port".into());
            }
            let metrics = self.hub.metrics();
            assert!(!metrics.contains("too_many_agents"), "the slots of former tunnels are kept");
            let at_rest = ["hub_buffer_memory_bytes 0\n", "hub_agents{cluster=\"a\"} 0\n"];
            (!at_rest.iter().all(|line| metrics.contains(line))).then_some(metrics)
        })
        .await;
    }
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true).and_then(|()| socket.set_zero_linger()).map(|()| socket)
}

fuzz_target!(|script: &[u8]| RUNTIME.block_on(RIG.play(script)));

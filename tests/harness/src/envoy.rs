//! A real Envoy, set up as Kubermatic's node agent.
//!
//! It holds one HTTP/2 connection to the tunneling port, and opens a CONNECT stream on it for each
//! client of one of its listeners.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::process::Process;
use crate::{ports, tools, wait};

/// How an [`Agent`] differs from Kubermatic's.
#[derive(Clone, Debug)]
pub struct Options {
    /// How often it pings.
    pub ping_interval: Duration,
    /// How long a ping may wait before it hangs up.
    pub ping_timeout: Duration,
    /// Lifts Envoy's limit of 1,024 tunnels.
    pub unlimited: bool,
    /// The one core that it may run on.
    pub core: Option<usize>,
}

/// A running agent, with one worker.
pub struct Agent {
    /// A loopback address for each target, in their order.
    pub listeners: Vec<SocketAddr>,
    /// Envoy itself.
    pub process: Process,
    admin: SocketAddr,
    _config: NamedTempFile,
}

impl Default for Options {
    fn default() -> Self {
        let ping_interval = Duration::from_secs(30);
        let ping_timeout = Duration::from_secs(5);
        Self { ping_interval, ping_timeout, unlimited: false, core: None }
    }
}

impl Agent {
    /// Starts an agent that tunnels to each `host:port` of `targets` through `proxy`.
    pub async fn start(proxy: SocketAddr, targets: &[&str]) -> Self {
        Self::start_with(proxy, targets, Options::default()).await
    }

    /// Like [`Self::start`]. It returns once Envoy listens, and has opened no tunnel by then.
    pub async fn start_with(proxy: SocketAddr, targets: &[&str], options: Options) -> Self {
        let admin = ports::free_address();
        let listeners: Vec<_> = targets.iter().map(|_| ports::free_address()).collect();
        let tunnels: Vec<Value> = listeners.iter().zip(targets).map(listener).collect();
        let config = json!({
            "admin": { "address": address(admin) },
            "static_resources": { "listeners": tunnels, "clusters": [cluster(proxy, &options)] },
        });
        let file = NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, config.to_string()).unwrap();

        let mut command = Command::new(tools::find("envoy"));
        if let Some(core) = options.core {
            command = tools::command("taskset");
            command.args(["--cpu-list", &core.to_string()]).arg(tools::find("envoy"));
        }
        command.args(["--concurrency", "1", "--disable-hot-restart", "--log-level", "warn"]);
        let process = Process::start(command.arg("--config-path").arg(file.path()));
        let mut agent = Self { listeners, process, admin, _config: file };
        wait::until("Envoy is ready", async || {
            assert!(agent.process.is_running(), "Envoy has exited");
            agent.ask("/ready").await.is_some_and(|reply| reply.contains("LIVE"))
        })
        .await;
        agent
    }

    /// A statistic of its connections to the proxy, such as `upstream_cx_total`,
    /// `upstream_rq_active` or `http2.keepalive_timeout`.
    pub async fn stat(&self, name: &str) -> u64 {
        let stats = self.ask("/stats?filter=^cluster.proxy").await.expect("Envoy answers");
        let prefix = format!("cluster.proxy.{name}: ");
        let value = stats.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok());
        value.unwrap_or_else(|| panic!("Envoy has no statistic {name}"))
    }

    async fn ask(&self, path: &str) -> Option<String> {
        let mut stream = TcpStream::connect(self.admin).await.ok()?;
        let request = format!("GET {path} HTTP/1.1\r\nHost: envoy\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.ok().map(|_| reply)
    }
}

fn listener((local, target): (&SocketAddr, &&str)) -> Value {
    let tunnel = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy",
        "stat_prefix": "tunnel",
        "cluster": "proxy",
        "tunneling_config": { "hostname": target },
    });
    json!({
        "address": address(*local),
        "filter_chains": [{ "filters": [{ "name": "tunnel", "typed_config": tunnel }] }],
    })
}

fn cluster(proxy: SocketAddr, options: &Options) -> Value {
    const HTTP: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    let seconds = |duration: Duration| format!("{:.3}s", duration.as_secs_f64());
    let pings = json!({
        "interval": seconds(options.ping_interval),
        "timeout": seconds(options.ping_timeout),
    });
    let mut cluster = json!({
        "name": "proxy",
        "connect_timeout": "5s",
        "typed_extension_protocol_options": { HTTP: {
            "@type": format!("type.googleapis.com/{HTTP}"),
            "explicit_http_config": { "http2_protocol_options": { "connection_keepalive": pings } },
        } },
        "load_assignment": {
            "cluster_name": "proxy",
            "endpoints": [{ "lb_endpoints": [{ "endpoint": { "address": address(proxy) } }] }],
        },
    });
    if options.unlimited {
        let most = 1_000_000;
        cluster["circuit_breakers"] = json!({ "thresholds": [
            { "max_connections": most, "max_pending_requests": most, "max_requests": most },
        ] });
    }
    cluster
}

fn address(address: SocketAddr) -> Value {
    json!({ "socket_address": { "address": address.ip(), "port_value": address.port() } })
}

//! The flags of `serve`. As in stock's flags, a zero duration or count means the default.

use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use seedgate_core::spec::AllowList;
use seedgate_core::{Keepalive, Settings};

use super::cluster::ClusterArgs;
use crate::flags::{self, Switch};
use crate::logging::{LogArgs, access_log};
use crate::process::descriptors::Descriptors;
use crate::process::memory::BudgetArgs;

/// More threads than this only contend, whatever the node has.
const MAX_DEFAULT_WORKERS: NonZero<usize> = NonZero::new(16).unwrap();

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Take routes from this YAML or JSON file, and not from Kubernetes
    #[arg(long, value_name = "FILE", conflicts_with = "lb_name")]
    pub(super) routes: Option<PathBuf>,
    /// The address of the traffic, health and metrics ports [default: all, in both families]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub(super) bind: Option<IpAddr>,
    /// Threads for traffic [default: the CPU quota, at most 16]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(..=1024))]
    workers: Option<u16>,
    /// Move bulk data with splice; false copies it
    #[arg(long, default_value_t = true, switch())]
    splice: bool,
    /// One line for each connection or tunnel, on stdout
    #[arg(long, value_name = "FORMAT", default_value = "json", ignore_case = true)]
    pub(super) access_log: access_log::Format,
    /// Stock's xDS address, which has no meaning here
    #[arg(long, hide = true)]
    listen_address: Option<String>,
    /// Stock's xDS node, which has no meaning here
    #[arg(long, hide = true)]
    envoy_node_name: Option<String>,

    #[command(flatten)]
    pub(super) listeners: ListenerArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    pub(super) timers: TimerArgs,
    #[command(flatten)]
    pub(super) cluster: ClusterArgs,
    #[command(flatten)]
    pub(super) log: LogArgs,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Ports (0 turns one off)")]
pub(crate) struct ListenerArgs {
    /// Routes by TLS server name [default: 6443; off with --namespaced]
    #[arg(long, value_name = "PORT", visible_alias = "envoy-sni-port")]
    sni_port: Option<u16>,
    /// Routes by HTTP CONNECT [default: 8088; off with --namespaced]
    #[arg(long, value_name = "PORT", visible_alias = "envoy-tunneling-port")]
    tunneling_port: Option<u16>,
    /// /healthz, /readyz and /livez
    #[arg(long, value_name = "PORT", visible_alias = "envoy-stats-port", default_value_t = 8002)]
    health_port: u16,
    /// /metrics and /stats/prometheus; may be the health port
    #[arg(long, value_name = "PORT", default_value_t = 9002)]
    metrics_port: u16,
    /// The status page and its API, on loopback only
    #[arg(long, value_name = "PORT", visible_alias = "envoy-admin-port", default_value_t = 9001)]
    admin_port: u16,
    /// Sources that must send a PROXY header on the traffic ports; nobody else's counts
    #[arg(long, value_name = "CIDRS")]
    proxy_protocol_from: Vec<AllowList>,
}

/// The fixed ports that are on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listeners {
    pub(crate) sni: Option<u16>,
    pub(crate) tunneling: Option<u16>,
    pub(crate) health: Option<u16>,
    pub(crate) metrics: Option<u16>,
    pub(crate) admin: Option<u16>,
    /// Whether some source sends PROXY headers.
    pub(crate) proxy_protocol: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// Connections and tunnels with a route [default: what the descriptor limit allows]
    #[arg(long, value_name = "COUNT")]
    max_connections: Option<u32>,
    /// The cap of a route that has none of its own [default: nine tenths of all]
    #[arg(long, value_name = "COUNT")]
    max_connections_per_route: Option<u32>,
    /// Connections and tunnels of one client address, or one IPv6 /64 [default: no cap]
    #[arg(long, value_name = "COUNT")]
    max_connections_per_source: Option<u32>,
    /// Connections without a route yet; one more evicts another [default: 16384]
    #[arg(long, value_name = "COUNT")]
    max_pending: Option<u32>,
    /// Dials in flight for one route; further connections wait [default: 256]
    #[arg(long, value_name = "COUNT")]
    max_dials_per_route: Option<u32>,
    /// Sources that pass every route's allow-list
    #[arg(long, value_name = "CIDRS")]
    always_allow_from: Vec<AllowList>,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Timers (such as 500ms, 90s or 1h30m)")]
pub(super) struct TimerArgs {
    /// From accept to a route [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    handshake_timeout: Option<Duration>,
    /// For each of up to three attempts to reach a backend [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    connect_timeout: Option<Duration>,
    /// After SIGTERM, keep accepting this long; 0s for no delay
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "10s")]
    pub(super) term_delay: Duration,
    /// Then spread the closes over this long; 0s for at once
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "60s")]
    pub(super) drain_timeout: Duration,
    /// Close a connection this long after its route went or stopped admitting it; 0s for at once
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "60s")]
    revoke_after: Duration,

    /// Silence that ends a connection on the SNI port, or off [default: 4h]
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    sni_listener_idle_timeout: Option<Idle>,
    /// Silence that ends a connection on a route's own port, or off [default: 4h]
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    port_idle_timeout: Option<Idle>,
    /// Silence that ends a tunnel, or off [default: 4h]
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    tunneling_stream_idle_timeout: Option<Idle>,
    /// How long an HTTP/2 connection may carry no tunnel, or off [default: 4h]
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    tunneling_connection_idle_timeout: Option<Idle>,
    /// Silence that ends a half-closed connection, or off [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    half_close_timeout: Option<Idle>,

    /// Silence before a client is probed [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = probe_time)]
    downstream_tcp_keepalive_time: Option<Duration>,
    /// Time between probes of a client [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = probe_time)]
    downstream_tcp_keepalive_interval: Option<Duration>,
    /// Unanswered probes after which a client is gone [default: 6]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(..=127))]
    downstream_tcp_keepalive_probes: Option<u32>,
    /// Silence before a backend is probed [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = probe_time)]
    upstream_tcp_keepalive_time: Option<Duration>,
    /// Time between probes of a backend [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = probe_time)]
    upstream_tcp_keepalive_interval: Option<Duration>,
    /// Unanswered probes after which a backend is gone [default: 6]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(..=127))]
    upstream_tcp_keepalive_probes: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Idle {
    Off,
    After(Duration),
}

impl Args {
    pub(super) fn settings(&self, listeners: &Listeners, descriptors: &Descriptors) -> Settings {
        let mut settings = Settings::default();
        settings.bind = self.bind;
        settings.sni_port = listeners.sni;
        settings.tunneling_port = listeners.tunneling;
        settings.proxy_protocol_from = self.listeners.proxy_protocol_from.iter().cloned().collect();
        settings.splice = self.splice;
        settings.descriptors = descriptors.traffic;
        settings.max_pipes = descriptors.pipes;
        // This follows the cgroup's quota, not the node's cores.
        let quota = std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        let workers = self.workers.and_then(|count| NonZero::new(count.into()));
        settings.workers = workers.unwrap_or(quota.min(MAX_DEFAULT_WORKERS));
        self.limits.apply(&mut settings);
        self.timers.apply(&mut settings);
        settings
    }
}

impl ListenerArgs {
    pub(crate) fn resolve(&self, namespaced: bool) -> Listeners {
        let shared = |port: u16| (!namespaced).then_some(port);
        Listeners {
            sni: given(self.sni_port.or(shared(6443))),
            tunneling: given(self.tunneling_port.or(shared(8088))),
            health: given(Some(self.health_port)),
            metrics: given(Some(self.metrics_port)),
            admin: given(Some(self.admin_port)),
            proxy_protocol: self.proxy_protocol_from.iter().any(|list| !list.networks().is_empty()),
        }
    }
}

impl Listeners {
    /// Names the flags behind a clash, which the kernel's "address in use" would not.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let metrics = self.metrics.filter(|_| self.metrics != self.health);
        let ports = [self.sni, self.tunneling, self.health, metrics, self.admin];
        let flags = ["sni", "tunneling", "health", "metrics", "admin"];
        for (index, port) in ports.iter().enumerate() {
            let (Some(number), first) = (port, ports.iter().position(|other| other == port)) else {
                continue;
            };
            let (first, second) = (flags[first.unwrap_or(index)], flags[index]);
            ensure!(first == second, "--{first}-port and --{second}-port are both {number}");
        }
        Ok(())
    }
}

impl LimitArgs {
    fn apply(&self, settings: &mut Settings) {
        let count = |flag: Option<u32>| given(flag).map(|count| count as usize);
        settings.max_connections = count(self.max_connections);
        settings.max_connections_per_route = count(self.max_connections_per_route);
        settings.max_connections_per_source = count(self.max_connections_per_source);
        settings.max_buffer_memory = self.budget.resolve();
        set(&mut settings.max_pending, count(self.max_pending));
        set(&mut settings.max_dials_per_route, count(self.max_dials_per_route));
        settings.always_allow_from = self.always_allow_from.iter().cloned().collect();
    }
}

impl TimerArgs {
    fn apply(&self, settings: &mut Settings) {
        set(&mut settings.handshake_timeout, self.handshake_timeout);
        set(&mut settings.connect_timeout, self.connect_timeout);
        settings.revoke_after = self.revoke_after;
        for (setting, flag) in [
            (&mut settings.sni_idle_timeout, self.sni_listener_idle_timeout),
            (&mut settings.port_idle_timeout, self.port_idle_timeout),
            (&mut settings.tunnel_idle_timeout, self.tunneling_stream_idle_timeout),
            (&mut settings.http2_idle_timeout, self.tunneling_connection_idle_timeout),
            (&mut settings.half_close_timeout, self.half_close_timeout),
        ] {
            match flag {
                Some(Idle::Off) => *setting = None,
                Some(Idle::After(duration)) => set(setting, Some(given(Some(duration)))),
                None => {}
            }
        }

        let Keepalive { time, interval, probes } = &mut settings.client_keepalive;
        set(time, self.downstream_tcp_keepalive_time);
        set(interval, self.downstream_tcp_keepalive_interval);
        set(probes, self.downstream_tcp_keepalive_probes);
        let Keepalive { time, interval, probes } = &mut settings.backend_keepalive;
        set(time, self.upstream_tcp_keepalive_time);
        set(interval, self.upstream_tcp_keepalive_interval);
        set(probes, self.upstream_tcp_keepalive_probes);
    }
}

/// A flag's value, unless it is missing or zero.
fn given<T: Default + PartialEq>(flag: Option<T>) -> Option<T> {
    flag.filter(|value| *value != T::default())
}

fn set<T: Default + PartialEq>(setting: &mut T, flag: Option<T>) {
    if let Some(value) = given(flag) {
        *setting = value;
    }
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| "use an IP address without a port, such as 127.0.0.1 or ::")
}

fn idle(text: &str) -> Result<Idle, String> {
    if text.eq_ignore_ascii_case("off") {
        Ok(Idle::Off)
    } else {
        flags::duration(text).map(Idle::After)
    }
}

/// The kernel counts whole seconds, in 15 bits.
fn probe_time(text: &str) -> Result<Duration, String> {
    match flags::duration(text)?.as_secs_f64().ceil() {
        seconds @ ..=32_767.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("the kernel allows at most 9h6m7s".into()),
    }
}

//! The flags for the proxy's fixed ports. The preflight takes them too.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;

use anyhow::bail;
use seedgate_core::config::AllowList;
use seedgate_operator::routes::settings::FixedPorts;

use crate::flags::{Switch, nonzero};

const DEFAULT_SNI_PORT: u16 = 6443;
const DEFAULT_TUNNELING_PORT: u16 = 8088;
const DEFAULT_HEALTH_PORT: u16 = 8002;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Ports (0 turns one off)")]
pub(crate) struct ListenerArgs {
    /// Routes by TLS server name [default: 6443; off with --namespaced]
    #[arg(long, value_name = "PORT", visible_alias = "envoy-sni-port")]
    sni_port: Option<u16>,
    /// Further ports that serve the same names
    #[arg(long, value_name = "PORTS", value_parser = ports)]
    extra_sni_ports: Vec<PortList>,
    /// The route for clients of the SNI ports that ask for an unknown name or none
    #[arg(long, value_name = "ROUTE")]
    default_route: Option<String>,
    /// Routes by HTTP CONNECT [default: 8088; off with --namespaced]
    #[arg(long, value_name = "PORT", visible_alias = "envoy-tunneling-port")]
    tunneling_port: Option<u16>,
    /// /healthz, /readyz and /livez
    #[arg(long, value_name = "PORT", visible_alias = "envoy-stats-port", default_value_t = DEFAULT_HEALTH_PORT)]
    health_port: u16,
    /// /metrics and /stats/prometheus; may be the health port
    #[arg(long, value_name = "PORT", default_value_t = 9002)]
    metrics_port: u16,
    /// The status page and its API, on loopback only
    #[arg(long, value_name = "PORT", visible_alias = "envoy-admin-port", default_value_t = 9001)]
    admin_port: u16,
    /// Further ports for the LoadBalancer Service, each as PORT or PORT:TARGET_PORT
    #[arg(long, value_name = "PORTS", value_parser = forwarded_ports)]
    lb_extra_ports: Vec<BTreeMap<u16, u16>>,
    /// Give the LoadBalancer Service the health port
    #[arg(long, default_value_t = true, switch())]
    lb_publish_health: bool,
    /// Sources that must send a PROXY header on the traffic ports
    #[arg(long, value_name = "CIDRS")]
    pub(super) proxy_protocol_from: Vec<AllowList>,
    /// Sources that may send a PROXY header or not, while a balancer is being switched
    #[arg(long, value_name = "CIDRS")]
    pub(super) proxy_protocol_optional_from: Vec<AllowList>,
}

/// A comma list. Blanks, empty entries and zeros are left out.
#[derive(Clone, Debug)]
struct PortList(Vec<u16>);

impl ListenerArgs {
    /// The ports that are on.
    pub(super) fn ports(&self, namespaced: bool) -> FixedPorts {
        let unless_namespaced = |port: u16| if namespaced { None } else { Some(port) };
        let mut ports = FixedPorts::default();
        ports.sni = nonzero(self.sni_port.or(unless_namespaced(DEFAULT_SNI_PORT)));
        let extra = self.extra_sni_ports.iter().flat_map(|list| &list.0).copied();
        let extra: BTreeSet<u16> = extra.filter(|&port| ports.sni != Some(port)).collect();
        ports.extra_sni = extra.into_iter().collect();
        ports.tunneling =
            nonzero(self.tunneling_port.or(unless_namespaced(DEFAULT_TUNNELING_PORT)));
        ports.health = nonzero(Some(self.health_port));
        ports.metrics = nonzero(Some(self.metrics_port));
        ports.admin = nonzero(Some(self.admin_port));
        ports.is_health_unpublished = !self.lb_publish_health;
        ports.forwarded = self.lb_extra_ports.iter().flat_map(BTreeMap::clone).collect();
        ports
    }

    pub(super) fn default_route(&self) -> Option<String> {
        self.default_route.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(Into::into)
    }

    /// Whether some source sends PROXY headers.
    pub(super) fn uses_proxy_protocol(&self) -> bool {
        let mut lists = self.proxy_protocol_from.iter().chain(&self.proxy_protocol_optional_from);
        lists.any(|list| !list.networks().is_empty())
    }

    /// These flags, with the ports of a running installation in place of the defaults.
    pub(crate) fn with_defaults(&self, installed: FixedPorts) -> Self {
        let given_health = Some(self.health_port).filter(|&port| port != DEFAULT_HEALTH_PORT);
        // A Service whose ports the proxy keeps has an entry for each listener that is on.
        let off = (installed.health.is_some() || installed.is_health_unpublished).then_some(0);
        let mut extra_sni_ports = self.extra_sni_ports.clone();
        if extra_sni_ports.is_empty() {
            extra_sni_ports.push(PortList(installed.extra_sni));
        }
        Self {
            extra_sni_ports,
            lb_extra_ports: [&[installed.forwarded], &self.lb_extra_ports[..]].concat(),
            lb_publish_health: self.lb_publish_health && !installed.is_health_unpublished,
            sni_port: self.sni_port.or(installed.sni).or(off),
            tunneling_port: self.tunneling_port.or(installed.tunneling).or(off),
            health_port: given_health.or(installed.health).unwrap_or(DEFAULT_HEALTH_PORT),
            ..self.clone()
        }
    }
}

/// Names the flags behind a clash, which the kernel's "address in use" would not.
pub(super) fn check_distinct(ports: &FixedPorts) -> anyhow::Result<()> {
    // The metrics may be served on the health port.
    let separate_metrics = if ports.metrics == ports.health { None } else { ports.metrics };
    let flags = [
        ("sni", ports.sni),
        ("tunneling", ports.tunneling),
        ("health", ports.health),
        ("metrics", separate_metrics),
        ("admin", ports.admin),
    ];
    for (index, &(second, port)) in flags.iter().enumerate() {
        let Some(number) = port else { continue };
        if ports.extra_sni.contains(&number) {
            bail!("--extra-sni-ports and --{second}-port both have {number}");
        }
        let clash = flags[..index].iter().find(|(_, earlier)| *earlier == port);
        if let Some((first, _)) = clash {
            bail!("--{first}-port and --{second}-port are both {number}");
        }
    }
    let health = ports.health.filter(|_| !ports.is_health_unpublished);
    let mut published = ports.all_sni().chain(ports.tunneling).chain(health);
    if let Some(port) = published.find(|port| ports.forwarded.contains_key(port)) {
        bail!(
            "--lb-extra-ports has {port}, which the Service has for one of the proxy's own ports"
        );
    }
    Ok(())
}

fn ports(text: &str) -> Result<PortList, &'static str> {
    let entries = text.split(',').map(str::trim).filter(|entry| !["", "0"].contains(entry));
    let ports = entries.map(|entry| entry.parse::<NonZero<u16>>().map(NonZero::get));
    let ports = ports.collect::<Result<_, _>>().map(PortList);
    ports.map_err(|_| "use a comma list of ports from 1 to 65535, such as 443,8132")
}

fn forwarded_ports(text: &str) -> Result<BTreeMap<u16, u16>, &'static str> {
    let number = |text: &str| text.trim().parse().ok().map(NonZero::<u16>::get);
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    let pairs = entries.map(|entry| entry.split_once(':').unwrap_or((entry, entry)));
    let ports = pairs.map(|(port, target)| number(port).zip(number(target)));
    ports
        .collect::<Option<_>>()
        .ok_or("use a comma list of PORT or PORT:TARGET_PORT, such as 443:6443")
}

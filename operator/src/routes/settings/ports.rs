//! The ports that the proxy opens whatever its routes are.

use std::collections::BTreeMap;
use std::fmt;

use seedgate_core::config::{ListenerConfig, Protocol, Reason, ServerName, Warning};

/// The ports that the proxy opens for itself. `None` is off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FixedPorts {
    /// Routes by server name.
    pub sni: Option<u16>,
    /// Further ports that do.
    pub extra_sni: Vec<u16>,
    /// Routes by CONNECT target.
    pub tunneling: Option<u16>,
    /// Answers health checks.
    pub health: Option<u16>,
    /// Answers scrapes.
    pub metrics: Option<u16>,
    /// Shows the status page.
    pub admin: Option<u16>,
    /// Whether the LoadBalancer goes without the health port.
    pub is_health_unpublished: bool,
    /// Further ports of the LoadBalancer, each with the port of the pods that it leads to.
    pub forwarded: BTreeMap<u16, u16>,
}

/// One of the [`FixedPorts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields of `FixedPorts` describe them")]
pub enum FixedPort {
    Sni,
    Tunneling,
    Health,
    Metrics,
    Admin,
}

impl FixedPorts {
    /// Which of them has the number `port`.
    pub fn find(&self, port: u16) -> Option<FixedPort> {
        if self.all_sni().any(|sni| sni == port) {
            return Some(FixedPort::Sni);
        }
        let all = [
            (FixedPort::Tunneling, self.tunneling),
            (FixedPort::Health, self.health),
            (FixedPort::Metrics, self.metrics),
            (FixedPort::Admin, self.admin),
        ];
        let (found, _) = all.into_iter().find(|&(_, number)| number == Some(port))?;
        Some(found)
    }

    /// Every port that routes by server name.
    pub fn all_sni(&self) -> impl Iterator<Item = u16> {
        self.sni.iter().chain(&self.extra_sni).copied()
    }

    /// The warning for `name`, if it carries a port that is no SNI port.
    pub(in crate::routes) fn check_port_of(&self, name: &ServerName) -> Result<(), Warning> {
        let Some(port) = name.port.filter(|&port| self.find(port) != Some(FixedPort::Sni)) else {
            return Ok(());
        };
        let message = format!(
            "{name} is not served, because {port} is no SNI port: leave the port out, or add it \
             to --extra-sni-ports"
        );
        Err(Warning::new(Reason::ListenerOff, message))
    }

    /// Those that carry traffic.
    pub(in crate::routes) fn listeners(&self) -> Vec<ListenerConfig> {
        let tls = self.all_sni().map(|port| ListenerConfig::new(Protocol::Tls, port));
        let connect = self.tunneling.map(|port| ListenerConfig::new(Protocol::Connect, port));
        tls.chain(connect).collect()
    }
}

impl FixedPort {
    /// What messages call it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Sni => "SNI",
            Self::Tunneling => "tunneling",
            Self::Health => "health",
            Self::Metrics => "metrics",
            Self::Admin => "admin",
        }
    }
}

impl fmt::Display for FixedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

//! The ports that the proxy opens whatever its routes are.

use std::fmt;

use seedgate_core::config::{ListenerConfig, Protocol};

/// The ports that the proxy opens for itself. `None` is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FixedPorts {
    /// Routes by server name.
    pub sni: Option<u16>,
    /// Routes by CONNECT target.
    pub tunneling: Option<u16>,
    /// Answers health checks.
    pub health: Option<u16>,
    /// Answers scrapes.
    pub metrics: Option<u16>,
    /// Shows the status page.
    pub admin: Option<u16>,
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
        let all = [
            (FixedPort::Sni, self.sni),
            (FixedPort::Tunneling, self.tunneling),
            (FixedPort::Health, self.health),
            (FixedPort::Metrics, self.metrics),
            (FixedPort::Admin, self.admin),
        ];
        let (found, _) = all.into_iter().find(|&(_, number)| number == Some(port))?;
        Some(found)
    }

    /// Those that carry traffic.
    pub(in crate::routes) fn listeners(&self) -> Vec<ListenerConfig> {
        let tls = self.sni.map(|port| ListenerConfig::new(Protocol::Tls, port));
        let connect = self.tunneling.map(|port| ListenerConfig::new(Protocol::Connect, port));
        tls.into_iter().chain(connect).collect()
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

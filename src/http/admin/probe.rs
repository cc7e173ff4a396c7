//! `POST /probe`: test connections through this replica's own listener, and to a route's backends.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use rustls::pki_types::ServerName;
use seedgate_core::config::ProxyVersion;
use seedgate_core::sniff::proxy_header;
use seedgate_core::{Route, Settings};
use tokio::sync::Semaphore;

use super::lookup::{By, reach};
use super::pasted::Server;
use crate::probe::{Dial, Findings, RouteFindings};
use crate::state::ProxyState;

/// A tenant chooses the number of backends, and the process has few descriptors of its own.
const MAX_BACKENDS: usize = 16;

/// The most test connections of all probes together, for the same reason.
static CONNECTIONS: Semaphore = Semaphore::const_new(64);

/// A probe doesn't wait for others, because its caller would take the delay for a fault.
#[derive(Debug, thiserror::Error)]
#[error("too many probes are running")]
pub(super) struct Busy;

/// What is to be tried. It only selects a route: no address in it is dialled.
pub(super) struct Probe {
    pub(super) server: Server,
    /// `None` leaves TLS out.
    pub(super) server_name: Option<ServerName<'static>>,
    pub(super) source: Option<IpAddr>,
    pub(super) timeout: Duration,
}

impl Probe {
    pub(super) async fn run(&self, state: &ProxyState) -> Result<Findings, Busy> {
        let table = state.proxy.table();
        let reached = reach(&table, &self.server).and_then(|(by, all)| Some((by, *all.first()?)));
        let route = match reached {
            Some((by, (port, route))) => {
                let needed = route.backends().len().min(MAX_BACKENDS) as u32 + 1;
                let _permits = CONNECTIONS.try_acquire_many(needed).map_err(|_| Busy)?;
                self.try_route(state.proxy.settings(), route, by, port).await
            }
            None => None,
        };
        let unready = state.readiness().err().map(|reason| reason.to_string());
        Ok(Findings { time: Timestamp::now(), unready, route })
    }

    /// `port` is that of the listener, or of the CONNECT target.
    async fn try_route(
        &self,
        settings: &Settings,
        route: &Route,
        by: By,
        port: u16,
    ) -> Option<RouteFindings> {
        let listener = if by == By::Connect { settings.tunneling_port? } else { port };

        let own_address =
            route.config().port_address.or(settings.bind).filter(|it| !it.is_unspecified());
        let own_address = own_address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let admits = |source| route.admits(source, &settings.always_allow_from);
        let target = format!("https://{}:{port}", self.server.host).parse().ok();
        let tunnel = target.as_ref().filter(|_| by == By::Connect);
        let through = Dial { tunnel, ..self.dial(own_header(settings, own_address)) };
        let through = admits(own_address).then(|| through.to((own_address, listener).into()));

        let direct = self.dial(route.config().policy.send_proxy_protocol);
        let backends =
            join_all(chosen_backends(route).into_iter().map(|address| direct.to(address)));
        let (through, backends) = tokio::join!(OptionFuture::from(through), backends);
        Some(RouteFindings {
            name: route.name().into(),
            is_default: by == By::Default,
            is_tunnel: by == By::Connect,
            listener,
            admits_source: self.source.map(admits),
            through,
            untried: route.backends().len() - backends.len(),
            backends,
        })
    }

    fn dial(&self, header: Option<ProxyVersion>) -> Dial<'_> {
        Dial {
            proxy_header: header.map_or(&[], proxy_header::local),
            tunnel: None,
            server_name: self.server_name.as_ref(),
            timeout: self.timeout,
        }
    }
}

/// The PROXY header that the listeners demand of this host.
fn own_header(settings: &Settings, address: IpAddr) -> Option<ProxyVersion> {
    settings.proxy_protocol_from.contains(address).then_some(ProxyVersion::V2)
}

/// The unhealthy ones come first. A forwarder's backends are another proxy, which speaks no TLS.
fn chosen_backends(route: &Route) -> Vec<SocketAddr> {
    let backends = route.backends().filter(|_| !route.is_forwarded());
    let mut ranked = Vec::from_iter(backends.map(|it| (it.is_healthy(), it.address())));
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, address)| address).take(MAX_BACKENDS).collect()
}

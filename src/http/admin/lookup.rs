//! The route that a client reaches when it dials a server, by the table's own look-ups.

use std::net::IpAddr;
use std::sync::Arc;

use seedgate_core::config::HostName;
use seedgate_core::{Route, Table};
use serde::Serialize;

use super::pasted::{Host, Server};

/// Where one server leads.
#[derive(Serialize)]
pub(super) struct Lookup<'a> {
    host: String,
    port: Option<u16>,
    /// `None` if it leads nowhere.
    pub(super) by: Option<By>,
    /// There are several only if the port does not say which listener is meant.
    pub(super) routes: Vec<&'a str>,
    message: String,
}

/// What selects the route.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum By {
    Connect,
    Port,
    Sni,
    /// No route has the name, or the client sends none.
    Default,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(table: &'a Table, server: &Server) -> Self {
        let (by, routes) = reach(table, server).unzip();
        let mut routes =
            Vec::from_iter(routes.into_iter().flatten().map(|(_, route)| route.name()));
        routes.sort_unstable();
        routes.dedup();
        let message = message(table, server, by);
        Self { host: server.host.to_string(), port: server.port, by, routes, message }
    }
}

/// A route, after the port of the listener or of the CONNECT target that leads to it.
type Reached<'a> = (u16, &'a Arc<Route>);

/// The routes that `server` may lead to, and what selects them.
pub(super) fn reach<'a>(table: &'a Table, server: &Server) -> Option<(By, Vec<Reached<'a>>)> {
    if let Some(port) = server.port {
        let target = format!("{}:{port}", server.host).parse().ok();
        if let Some(route) = target.and_then(|target| table.by_target(&target)) {
            return Some((By::Connect, vec![(port, route)]));
        }
        if let Some(route) = by_own_address(table, server).or_else(|| table.by_port(port)) {
            return Some((By::Port, vec![(port, route)]));
        }
    }
    let ports = tls_ports(table, server.port);
    if let Host::Name(name) = &server.host {
        let routes = by_name(table, &ports, name);
        if !routes.is_empty() {
            return Some((By::Sni, routes));
        }
    }
    let default = ports.iter().find_map(|&port| Some((port, table.default_on(port)?)))?;
    Some((By::Default, vec![default]))
}

/// The route whose port is open on this one address, as a forwarder's are.
fn by_own_address<'a>(table: &'a Table, server: &Server) -> Option<&'a Arc<Route>> {
    let is_host = |address: IpAddr| server.host == Host::Address(address);
    table.routes().iter().find(|route| {
        let config = route.config();
        config.port == server.port && config.port_address.is_some_and(is_host)
    })
}

fn by_name<'a>(table: &'a Table, ports: &[u16], name: &HostName) -> Vec<Reached<'a>> {
    ports.iter().filter_map(|&port| Some((port, table.by_host_on(port, name)?))).collect()
}

/// The TLS listeners that may be meant. A load balancer can map any other port to any of them.
fn tls_ports(table: &Table, port: Option<u16>) -> Vec<u16> {
    let all = table.tls_ports();
    match port.filter(|port| all.contains(port)) {
        Some(port) => vec![port],
        None => all.into_iter().collect(),
    }
}

fn message(table: &Table, server: &Server, by: Option<By>) -> String {
    let host = &server.host;
    let dialled = server.port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}"));
    let sentence = match by {
        None => return format!("No route answers to {dialled}."),
        Some(By::Connect) => return format!("{dialled} is routed as a CONNECT target."),
        Some(By::Port) => return format!("{dialled} is routed by its port, whatever the host."),
        Some(By::Sni) => format!("{dialled} is routed by its server name."),
        Some(By::Default) => format!("No route has {dialled}, so the default route gets it."),
    };
    match server.port.filter(|port| !table.tls_ports().contains(port)) {
        Some(port) => {
            format!("{sentence} That needs a load balancer to map port {port} to an SNI port.")
        }
        None => sentence,
    }
}

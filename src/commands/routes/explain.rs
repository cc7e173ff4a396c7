//! Where one name leads, or why it leads nowhere.

use std::collections::HashSet;
use std::sync::Arc;

use http::Uri;
use seedgate_core::config::file::FileRoute;
use seedgate_core::config::{Config, RouteConfig};
use seedgate_core::{Route, Table};
use seedgate_operator::routes::settings::FixedPorts;

use super::preflight::Preflight;
use super::report::backends;

/// Cuts the report down to what concerns `query`, and says whether a backend would get its traffic.
pub(super) fn narrow(preflight: &mut Preflight, query: &str) -> bool {
    let Preflight { report, settings, snapshot } = preflight;
    let found = look_up(&report.routes, settings.ports, query);
    let candidates = snapshot.candidates(&address_in(query), settings);
    report.routes.retain(|route| found.routes.contains(&route.config.name));

    let mut lines: Vec<String> = report.routes.iter().map(|it| destination(query, it)).collect();
    match found.obstacle {
        Some(Obstacle::ListenerOff) => lines.push("The listener for it is off.".into()),
        Some(Obstacle::WrongPort { asked, sni }) => {
            let use_of_port = match settings.ports.find(asked) {
                Some(listener) => format!("Port {asked} is the proxy's {listener} port"),
                None => format!("Nothing listens on port {asked}"),
            };
            lines = vec![format!("{use_of_port}. The proxy serves this name on port {sni}.")];
        }
        None => {}
    }
    if report.routes.is_empty() {
        lines.push(format!("No route answers to {query}."));
        for candidate in &candidates {
            lines.push(format!("{} may be meant: {}.", candidate.service, candidate.explanation));
        }
    }

    let mut subjects = HashSet::new();
    subjects.extend(report.routes.iter().map(|route| route.config.origin.to_string()));
    // A Service that has lost the name to another belongs to the answer too.
    subjects.extend(candidates.into_iter().map(|candidate| candidate.service));
    if !report.is_refused {
        report.problems.retain(|problem| subjects.contains(&problem.subject));
    }
    report.differences.retain(|difference| subjects.contains(&difference.subject));
    report.load_balancer = None;
    report.notes.clear();
    report.explanation = Some(lines);
    found.obstacle.is_none() && report.routes.iter().any(|route| !backends(route).is_empty())
}

struct Found {
    /// The names of the routes.
    routes: HashSet<String>,
    obstacle: Option<Obstacle>,
}

/// What keeps a client from a route that has its name.
#[derive(Clone, Copy)]
enum Obstacle {
    ListenerOff,
    WrongPort { asked: u16, sni: u16 },
}

fn look_up(routes: &[FileRoute], ports: FixedPorts, query: &str) -> Found {
    let configs = routes.iter().map(|route| Arc::new(route.config.clone())).collect();
    let table = Table::default().next(Config::new(Vec::new(), configs)).unwrap_or_default();
    if let Some(found) = by_way_in(&table, ports, &address_in(query)) {
        return found;
    }
    let named = routes.iter().filter(|route| is_called(&route.config, query));
    Found { routes: named.map(|route| route.config.name.clone()).collect(), obstacle: None }
}

/// Asks the proxy's own table. As in a kubeconfig, the port says which listener a client reaches.
fn by_way_in(table: &Table, ports: FixedPorts, address: &str) -> Option<Found> {
    let found =
        |route: &Route, obstacle| Found { routes: HashSet::from([route.name().into()]), obstacle };
    if let Ok(target) = address.parse()
        && let Some(route) = table.by_target(&target)
    {
        return Some(found(route, ports.tunneling.is_none().then_some(Obstacle::ListenerOff)));
    }
    // Without a colon, the address may be a port or a host name.
    let (host, port) = address.rsplit_once(':').unwrap_or((address, address));
    if let Ok(port) = port.parse()
        && let Some(route) = table.by_port(port)
    {
        return Some(found(route, None));
    }
    let route = table.by_host(&host.parse().ok()?)?;
    let obstacle = match (port.parse(), ports.sni) {
        (_, None) => Some(Obstacle::ListenerOff),
        (Ok(asked), Some(sni)) if asked != sni => Some(Obstacle::WrongPort { asked, sni }),
        _ => None,
    };
    Some(found(route, obstacle))
}

/// The query may leave out the end of a route's name from a colon on. So a Service's name still
/// finds its routes in a file that was exported from a cluster.
fn is_called(route: &RouteConfig, query: &str) -> bool {
    route.name == query
        || route.origin.to_string() == query
        || route.name.starts_with(&format!("{query}:"))
}

/// The host and port that a client would dial, if `query` is a URL.
fn address_in(query: &str) -> String {
    let url = query.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"));
    match url.as_ref().and_then(Uri::authority) {
        Some(authority) => format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(443)),
        None => query.trim_end_matches('/').into(),
    }
}

fn destination(query: &str, route: &FileRoute) -> String {
    let start = format!("{query} leads to the route {}", route.config.name);
    match &backends(route)[..] {
        [] => format!("{start}, which refuses connections: it has no ready backend."),
        backends => format!("{start}, and on to {}.", backends.join(", ")),
    }
}

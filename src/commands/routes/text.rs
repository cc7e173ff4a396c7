//! The report as text for people.

use seedgate_core::config::file::FileRoute;
use seedgate_core::config::{AllowList, Problem, RouteConfig};
use seedgate_operator::routes::services::Difference;

use super::report::{PortChanges, Report, backends, weights};
use crate::commands::output::{align, join_sections, one_line, section};

/// A row shows this many backends. Explaining a name shows all.
const MAX_BACKENDS: usize = 3;

/// A row shows this many entries of an allow-list. The other formats show all.
const MAX_NETWORKS: usize = 32;

/// The table of routes, and the remarks after it.
pub(super) fn full(report: &Report) -> String {
    join_sections([routes(report), remarks(report)])
}

/// All but the routes.
pub(super) fn remarks(report: &Report) -> String {
    let differences = report.differences.iter().map(difference);
    join_sections([
        report.explanation.iter().flatten().map(|line| one_line(line) + "\n").collect(),
        section("Problems", report.problems.iter().map(problem)),
        section("Differences from Kubermatic's nodeport-proxy (stock)", differences),
        report.load_balancer.as_ref().map(port_changes).unwrap_or_default(),
        report.notes.iter().map(|note| format!("Note: {note}.\n")).collect(),
    ])
}

/// One row for each way in, so that grep finds all about a name on one line.
fn routes(report: &Report) -> String {
    if report.routes.is_empty() {
        let is_explained = report.is_refused || report.explanation.is_some();
        return if is_explained { String::new() } else { "No routes.\n".into() };
    }
    let mut rows = vec![["ROUTE", "WAY", "MATCH", "BACKENDS", "POLICY"].map(String::from)];
    for route in &report.routes {
        let name = &route.config.name;
        let backends = first_backends(route);
        let policy = policy(&route.config);
        let is_default = report.listeners.default_route.as_ref() == Some(name);
        for (way, key) in ways_in(&route.config, is_default) {
            rows.push([name.clone(), way.into(), key, backends.clone(), policy.clone()]);
        }
    }
    align(&rows)
}

fn ways_in(route: &RouteConfig, is_default: bool) -> Vec<(&'static str, String)> {
    if !route.has_way_in() && !is_default {
        return vec![("none", "-".into())];
    }
    let names = route.sni.iter().map(|name| ("sni", name.to_string()));
    let targets = route.tunnel.iter().map(|target| ("tunnel", target.to_string()));
    let port = route.port.map(|port| ("port", port.to_string()));
    let default = is_default.then(|| ("sni", "(default)".into()));
    names.chain(default).chain(targets).chain(port).collect()
}

fn first_backends(route: &FileRoute) -> String {
    match &backends(route)[..] {
        [] => "none".into(),
        all if all.len() <= MAX_BACKENDS => all.join(","),
        all => format!("{} +{}", all[..MAX_BACKENDS].join(","), all.len() - MAX_BACKENDS),
    }
}

fn policy(route: &RouteConfig) -> String {
    let policy = &route.policy;
    let weights: Vec<String> = weights(route).iter().map(ToString::to_string).collect();
    let weights = (!weights.is_empty()).then(|| format!("weights={}", weights.join(":")));
    let sources = policy.allow_from.as_ref().map(|list| format!("from={}", first_networks(list)));
    let cap = policy.max_connections.map(|cap| format!("max={cap}"));
    let header = policy.send_proxy_protocol.map(|version| format!("proxy={version}"));
    let check = policy.health_check.as_ref().map(|check| format!("check={check}"));
    [weights, sources, cap, header, check].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn first_networks(list: &AllowList) -> String {
    let shown = list.networks().iter().take(MAX_NETWORKS).map(ToString::to_string);
    let shown = shown.collect::<Vec<_>>().join(",");
    match list.networks().len() {
        0 => "nobody".into(),
        1..=MAX_NETWORKS => shown,
        all => format!("{shown},+{}", all - MAX_NETWORKS),
    }
}

fn problem(Problem { subject, reason, message }: &Problem) -> String {
    format!("{subject}: {reason}: {message}")
}

fn difference(difference: &Difference) -> String {
    let mark = if difference.newly_exposed { "NEWLY EXPOSED: " } else { "" };
    format!("{}: {mark}{}", difference.subject, difference.message)
}

fn port_changes(PortChanges { service, changes }: &PortChanges) -> String {
    if changes.is_empty() {
        return format!("The ports of the LoadBalancer {service} need no change.\n");
    }
    let title = format!("Changes to the ports of the LoadBalancer {service}");
    section(&title, changes.iter().map(ToString::to_string))
}

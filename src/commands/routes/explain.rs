//! Where one name leads, or why it leads nowhere.

use std::collections::HashSet;
use std::sync::Arc;

use seedgate_core::Table;
use seedgate_core::config::{HostName, Target};
use seedgate_core::file::Entry;

use super::survey::Survey;
use super::text::backends;

/// Cuts the survey down to what concerns `name`, and says whether a backend would get its traffic.
pub(super) fn narrow(survey: &mut Survey, name: &str) -> bool {
    let (mut verdict, mut subjects) = (Vec::new(), Vec::new());
    let (matched, port_is_on) = look_up(survey, name);
    survey.routes.retain(|entry| matched.contains(&entry.spec.name));
    for entry in &survey.routes {
        verdict.push(destination(name, entry));
        let route = &entry.spec.name;
        subjects.extend([route, route.split(':').next().unwrap_or(route)].map(str::to_owned));
    }
    if !port_is_on {
        verdict.push("The listener for it is off.".into());
    }
    let suspects = survey.snapshot.suspects(without_scheme(name), &survey.rules);
    if matched.is_empty() {
        verdict.push(format!("No route answers to {name}."));
        let standing =
            |(service, standing): &(_, _)| format!("{service} may be meant: {standing}.");
        verdict.extend(suspects.iter().map(standing));
    }
    // A Service that has lost the name to this route belongs to the answer too.
    subjects.extend(suspects.into_iter().map(|(service, _)| service));
    let subjects: HashSet<String> = subjects.into_iter().collect();
    survey.problems.retain(|problem| survey.refused || subjects.contains(&problem.subject));
    survey.differences.retain(|difference| subjects.contains(&difference.subject));
    (survey.balancer, survey.verdict) = (None, Some(verdict));
    survey.notes.clear();
    port_is_on && survey.routes.iter().any(|entry| !backends(entry).is_empty())
}

/// The names of the routes that the proxy's own table finds, and whether that way in is on.
fn look_up(survey: &Survey, name: &str) -> (Vec<String>, bool) {
    let specs = survey.routes.iter().map(|entry| Arc::new(entry.spec.clone())).collect();
    let table = Table::default().followed_by(specs).unwrap_or_default();
    let (ports, host) =
        (survey.rules.ports, |text: &str| table.by_host(&text.parse::<HostName>().ok()?));

    // As in a kubeconfig's `server`, the port says which listener a client would reach.
    let address = without_scheme(name);
    let (bare, port) = match address.rsplit_once(':') {
        Some((bare, port)) => (bare, port.parse::<u16>().ok()),
        None => (address, address.parse().ok()),
    };
    let tunnel = address.parse::<Target>().ok().and_then(|target| table.by_target(&target));
    let found = (tunnel.map(|route| (route, ports.tunneling.is_some())))
        .or_else(|| Some((table.by_port(port?)?, true)))
        .or_else(|| Some((host(bare)?, ports.sni.is_some())));
    if let Some((route, on)) = found {
        return (vec![route.name().into()], on);
    }
    let names = table.routes().iter().map(|route| route.name());
    let named = names.filter(|route| *route == name || route.split(':').next() == Some(name));
    (named.map(Into::into).collect(), true)
}

fn without_scheme(name: &str) -> &str {
    name.strip_prefix("https://").unwrap_or(name).trim_end_matches('/')
}

fn destination(name: &str, entry: &Entry) -> String {
    let start = format!("{name} leads to the route {}", entry.spec.name);
    match &backends(entry)[..] {
        [] => format!("{start}, which refuses connections: it has no ready backend."),
        backends => format!("{start}, and on to {}.", backends.join(", ")),
    }
}

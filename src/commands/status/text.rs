//! The status as text for people.

use std::collections::BTreeSet;

use super::differences::Difference;
use super::report::{BackendReport, InstallationReport, RefusalReport, ReplicaReport, Report};
use crate::commands::output::{align, first_of, join_sections, one_line, section};

/// JSON has all refusals.
const MAX_REFUSALS: usize = 10;

pub(super) fn render(report: &Report) -> String {
    let verdict = match &report.not_found {
        Some(search) => format!("No route matches {}.\n", one_line(search)),
        None if report.ok => "No fault found.\n".into(),
        None => String::new(),
    };
    join_sections(report.installations.iter().map(installation).chain([verdict]))
}

fn installation(report: &InstallationReport) -> String {
    let faults =
        report.replicas.iter().filter_map(|it| Some(format!("{}: {}", it.pod, it.fault()?)));
    let problems = report.problems.iter().map(|it| &it.problem);
    let problems = problems.map(|it| format!("{}: {}: {}", it.subject, it.reason, it.message));
    let header = [
        "POD", "NODE", "VERSION", "READY", "LEADER", "ROUTES", "IMPAIRED", "DOWN", "OPEN",
        "REFUSED",
    ];
    join_sections([
        format!("Installation {}\n", report.name)
            + &table(header, report.replicas.iter().map(replica)),
        section("Replicas with a fault", faults),
        section("Differences", report.differences.iter().map(difference)),
        routes(report),
        section("Problems", problems),
        refusals(&report.refusals),
    ])
}

fn replica(replica: &ReplicaReport) -> [String; 10] {
    let pod = replica.pod.clone();
    let node = replica.node.clone();
    let Some(summary) = &replica.summary else {
        let mut row = std::array::from_fn(|_| "?".into());
        row[..2].clone_from_slice(&[pod, node]);
        return row;
    };
    let word = |holds: bool| if holds { "yes" } else { "no" }.to_owned();
    let routes = &summary.routes;
    [
        pod,
        node,
        summary.version(),
        word(summary.unready.is_none()),
        word(summary.leader),
        routes.ok.saturating_add(routes.impaired).saturating_add(routes.down).to_string(),
        routes.impaired.to_string(),
        routes.down.to_string(),
        summary.connections.to_string(),
        summary.refused.to_string(),
    ]
}

fn difference(Difference { route, what, values }: &Difference) -> String {
    let values = values.iter().map(|it| format!("{} on {}", it.value, first_of(&it.pods)));
    let subject = route.as_ref().map(|route| format!("{route}: ")).unwrap_or_default();
    format!("{subject}{what} is {}", values.collect::<Vec<_>>().join("; "))
}

fn routes(report: &InstallationReport) -> String {
    let rows = report.routes.iter().map(|route| {
        let mut backends = Vec::from_iter(&route.backends);
        backends.sort_by_key(|backend| backend.unhealthy_on.is_empty());
        let backends = Vec::from_iter(backends.into_iter().map(backend));
        let state = format!("{:?}", route.state).to_lowercase();
        [route.name.clone(), state, route.open.to_string(), first_of(&backends)]
    });
    table(["ROUTE", "STATE", "OPEN", "BACKENDS"], rows)
}

fn backend(BackendReport { address, unhealthy_on }: &BackendReport) -> String {
    if unhealthy_on.is_empty() {
        return address.to_string();
    }
    let errors = unhealthy_on.values().map(|error| error.as_deref().unwrap_or("unhealthy"));
    let errors = Vec::from_iter(errors.collect::<BTreeSet<_>>()).join("/");
    format!("{address} ({errors} on {})", unhealthy_on.len())
}

fn refusals(all: &[RefusalReport]) -> String {
    let rows =
        all.iter().take(MAX_REFUSALS).map(|RefusalReport { kind, count, last_time, .. }| {
            let asked = kind.route.as_deref().or(kind.name.as_deref()).unwrap_or("-");
            let time = format!("{last_time:.0}");
            [time, kind.reason.clone(), count.to_string(), kind.source.to_string(), asked.into()]
        });
    let mut text = table(["LAST REFUSED", "REASON", "COUNT", "SOURCE", "ROUTE OR NAME"], rows);
    if all.len() > MAX_REFUSALS {
        text += &format!("{} older ones are in -o json.\n", all.len() - MAX_REFUSALS);
    }
    text
}

/// Empty if there is no row.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([header.map(String::from)].into_iter().chain(rows));
    if rows.len() > 1 { align(&rows) } else { String::new() }
}

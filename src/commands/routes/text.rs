//! The survey, for people.

use std::fmt::Write;

use seedgate_core::config::RouteSpec;
use seedgate_core::file::Entry;

use super::survey::Survey;

/// A row shows this many backends. Explaining a name shows all.
const SHOWN: usize = 3;

/// A row shows this many entries of an allow-list. The other formats show all.
const SHOWN_NETWORKS: usize = 32;

/// Joins the sections that have any text, with a blank line between them.
pub(super) fn sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// One row for each way in, so that grep finds all about a name on one line.
pub(super) fn routes(survey: &Survey) -> String {
    if survey.routes.is_empty() {
        let explained = survey.refused || survey.verdict.is_some();
        return if explained { String::new() } else { "No routes.\n".into() };
    }
    let mut rows = vec![["ROUTE", "WAY", "MATCH", "BACKENDS", "POLICY"].map(String::from)];
    for entry in &survey.routes {
        let spec = &entry.spec;
        let mut ways = Vec::from_iter(spec.sni.iter().map(|host| ("sni", host.to_string())));
        ways.extend(spec.tunnel.iter().map(|target| ("tunnel", target.to_string())));
        ways.extend(spec.port.map(|port| ("port", port.to_string())));
        if ways.is_empty() {
            ways.push(("none", "-".into()));
        }
        let backends = match &backends(entry)[..] {
            [] => "none".into(),
            all if all.len() <= SHOWN => all.join(","),
            all => format!("{} +{}", all[..SHOWN].join(","), all.len() - SHOWN),
        };
        let policy = policy(spec);
        let row = |(way, key): (&str, _)| {
            [spec.name.clone(), way.into(), key, backends.clone(), policy.clone()]
        };
        rows.extend(ways.into_iter().map(row));
    }
    align(&rows)
}

/// All but the routes.
pub(super) fn remarks(survey: &Survey) -> String {
    let problems =
        survey.problems.iter().map(|it| format!("{}: {}: {}", it.subject, it.reason, it.message));
    let differences = survey.differences.iter().map(|it| {
        let mark = if it.newly_exposed { "NEWLY EXPOSED: " } else { "" };
        format!("{}: {mark}{}", it.subject, it.message)
    });
    let balancer = survey.balancer.iter().map(|it| match &it.changes[..] {
        [] => format!("The ports of the LoadBalancer {} need no change.\n", it.service),
        changes => {
            let title = format!("Changes to the ports of the LoadBalancer {}", it.service);
            section(&title, changes.iter().map(ToString::to_string))
        }
    });
    sections([
        survey.verdict.iter().flatten().map(|line| one_line(line) + "\n").collect(),
        section("Problems", problems),
        section("Differences from Kubermatic's nodeport-proxy (stock)", differences),
        balancer.collect(),
        survey.notes.iter().map(|note| format!("Note: {note}.\n")).collect(),
    ])
}

pub(super) fn backends(entry: &Entry) -> Vec<String> {
    let addresses = entry.spec.backends.iter().map(ToString::to_string);
    addresses.chain(entry.named_backends.iter().cloned()).collect()
}

fn policy(spec: &RouteSpec) -> String {
    let sources = spec.allow_from.as_ref().map(|list| {
        let shown = list.networks().iter().take(SHOWN_NETWORKS).map(ToString::to_string);
        let shown = shown.collect::<Vec<_>>().join(",");
        match list.networks().len() {
            0 => "from=nobody".into(),
            1..=SHOWN_NETWORKS => format!("from={shown}"),
            all => format!("from={shown},+{}", all - SHOWN_NETWORKS),
        }
    });
    let cap = spec.max_connections.map(|most| format!("max={most}"));
    let header = spec.send_proxy_protocol.map(|version| format!("proxy={version}"));
    [sources, cap, header].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {}\n", one_line(&line))).collect();
    if body.is_empty() { body } else { format!("{title}:\n{body}") }
}

/// A parser's message may quote the input, which must not reach the terminal as commands.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn align<const N: usize>(rows: &[[String; N]]) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or_default());
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            _ = write!(text, "{cell}{padding}  ");
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

//! `seedgate routes`, the preflight: what `serve` would do with the same flags. It changes nothing.

mod args;
mod explain;
mod installation;
mod preflight;
mod report;
mod text;

use std::process::ExitCode;

use seedgate_core::config::file;

use super::output;
pub(crate) use args::Args;
use args::Format;
use preflight::Preflight;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut preflight = Preflight::run(&args)?;
    let is_reachable = match &args.name {
        Some(name) => explain::narrow(&mut preflight, name.trim()),
        None => true,
    };
    let report = &preflight.report;
    let output = match args.output {
        Format::Table => text::full(report),
        Format::Json => format!("{:#}\n", report.to_json()?),
        Format::Yaml => {
            eprint!("{}", text::remarks(report));
            // An empty list of routes would clear the table of any proxy that is given it.
            if report.is_refused { String::new() } else { file::render(&report.routes) }
        }
    };
    output::print(&output)?;
    let has_passed = is_reachable && report.problems.is_empty();
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

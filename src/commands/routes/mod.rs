//! `seedgate routes`: what `serve` would do with the same flags. It changes nothing.

mod explain;
mod survey;
mod text;

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use seedgate_core::file;
use serde_json::{Value, json};

use crate::commands::serve::cluster::ClusterArgs;
use crate::commands::serve::listeners::ListenerArgs;
use survey::Survey;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Explain one host name, CONNECT target, port, route or <namespace>/<service>
    name: Option<String>,
    /// Read `kubectl get services,endpointslices -A -o yaml` from a file, or - for stdin
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["routes", "kubeconfig"])]
    filename: Option<PathBuf>,
    /// Read a routes file, or - for stdin
    #[arg(long, value_name = "FILE", conflicts_with = "kubeconfig")]
    routes: Option<PathBuf>,
    /// The format on stdout; yaml is a routes file, and leaves the rest to stderr
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    /// The address that serve listens on, to tell which backends are the proxy itself [default: all]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<IpAddr>,
    #[command(flatten)]
    listeners: ListenerArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Yaml,
    Json,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut survey = Survey::take(&args)?;
    let answered = args.name.as_ref().is_none_or(|name| explain::narrow(&mut survey, name.trim()));
    let output = match args.output {
        Format::Table => text::sections([text::routes(&survey), text::remarks(&survey)]),
        Format::Json => format!("{:#}\n", to_json(&survey)?),
        Format::Yaml => {
            eprint!("{}", text::remarks(&survey));
            // An empty table would clear the routes of whoever is given it.
            if survey.refused { String::new() } else { file::render(&survey.routes) }
        }
    };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written.context("cannot write to stdout")?,
    }
    Ok(if answered && survey.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn to_json(survey: &Survey) -> anyhow::Result<Value> {
    // Through the routes file, so that a route has the same fields in both formats.
    let options = serde_saphyr::options! { budget: None };
    let routes = file::render(&survey.routes);
    let mut report: Value = serde_saphyr::from_str_with_options(&routes, options)?;
    report["problems"] = json!(survey.problems);
    report["differences"] = json!(survey.differences);
    report["loadBalancer"] = json!(survey.balancer);
    report["notes"] = json!(survey.notes);
    if let Some(verdict) = &survey.verdict {
        report["explanation"] = json!(verdict);
    }
    Ok(report)
}

//! `seedgate status`: all replicas in one view, and where they differ.

mod differences;
mod report;
#[cfg(test)]
mod tests;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use seedgate_operator::replicas::{Installation, Replica};

use super::replicas::{Format, ReplicaArgs, Replicas};
use crate::flags;
use crate::process::runtime;
use report::{InstallationReport, Report};

/// The most items that the admin API gives in one list.
const LIMIT: &str = "100000";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only what the status page's search finds for this, such as a cluster's ID or URL
    search: Option<String>,
    /// List the healthy routes too. A search always does
    #[arg(long)]
    all: bool,
    /// The format on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    /// How long a replica may take to reply
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = flags::duration)]
    timeout: Duration,
    #[command(flatten)]
    replicas: ReplicaArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = runtime::single_threaded(gather(&args))?;
    args.output.print(&report, report.ok, text::render)
}

async fn gather(args: &Args) -> anyhow::Result<Report> {
    let replicas = Replicas::find(&args.replicas).await?;
    let search = args.search.as_deref().filter(|search| !search.trim().is_empty());
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("q", search.unwrap_or_default()), ("limit", LIMIT)])
        .finish();
    let path = format!("/status?{query}");
    let ask = async |replica: &Replica| {
        let reply = replicas.cluster.call(replica, Method::GET, &path, args.timeout).await;
        reply.map_err(|error| error.to_string())
    };
    let describe = async |installation: &Installation| {
        let replies = join_all(installation.replicas.iter().map(ask)).await;
        InstallationReport::new(installation, &replies, args.all || search.is_some())
    };
    Ok(Report::new(join_all(replicas.installations.iter().map(describe)).await, search))
}

//! `seedgate probe`: tries a kubeconfig's server, and says which step fails.
//!
//! `observe` makes all connections at once. The modules after it turn what was seen into steps,
//! without I/O.

mod backends;
mod balancer;
mod observe;
mod replicas;
mod report;
mod target;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::process::ExitCode;
use std::time::Duration;

use super::replicas::{Format, ReplicaArgs, Replicas};
use crate::process::runtime;
use crate::{flags, probe};
use observe::Observations;
use report::Report;
use target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server of a tenant's kubeconfig, such as https://abc.seed.example.com:6443. With tcp://, TLS is left out
    url: String,
    /// That kubeconfig's tls-server-name
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// That kubeconfig's proxy-url, which is the proxy's tunneling port
    #[arg(long, value_name = "URL")]
    proxy_url: Option<String>,
    /// Also check whether the route admits a client with this address
    #[arg(long, value_name = "ADDRESS", value_parser = flags::address)]
    source: Option<IpAddr>,
    /// The format on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    /// How long the name's look-up, each connection and each port-forward may take
    #[arg(long, value_name = "DURATION", default_value = probe::DEFAULT_TIMEOUT, value_parser = probe::timeout)]
    timeout: Duration,
    #[command(flatten)]
    replicas: ReplicaArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target =
        Target::new(&args.url, args.tls_server_name.as_deref(), args.proxy_url.as_deref())?;
    let seen = runtime::single_threaded(async {
        let replicas = Replicas::find(&args.replicas).await?;
        Ok(observe::run(&replicas, target, args.source, args.timeout).await)
    })?;
    let report = diagnose(&seen);
    args.output.print(&report, report.ok, Report::to_text)
}

/// The steps, in the order in which a client's connection passes them.
fn diagnose(seen: &Observations) -> Report {
    let steps = [balancer::steps(seen), replicas::steps(seen), backends::steps(seen)];
    Report::new(steps.into_iter().flatten().collect())
}

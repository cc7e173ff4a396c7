//! `seedgate hub`: the seed's end of the reverse tunnels.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use seedgate_core::limits::Capacity;
use seedgate_tunnel::Hub;
use tokio::net::TcpListener;

use crate::commands::tunnel::{self, Source, Status};
use crate::flags;
use crate::process::descriptors::Descriptors;
use crate::process::memory::BudgetArgs;
use crate::process::signals::{Stop, Stops};

/// The last bytes of a connection may still be queued in its tunnel when it ends.
const FLUSH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port that agents connect to
    #[arg(long, default_value_t = 8443, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Report the connected clusters as this pod, in the ConfigMap that is named like --secret
    #[arg(long, value_name = "NAME", conflicts_with = "dir")]
    pod: Option<String>,
    /// After SIGTERM, how long to go on at least, while agents and proxies move to other hubs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    term_delay: Duration,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    common: tunnel::Args,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.run(serve(&args))
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let mut stops = Stops::catch()?;
    let descriptors = Descriptors::claim()?;
    let status = Status::serve(&args.common, &descriptors)?;
    let mut capacity = Capacity::default();
    capacity.descriptors = descriptors.traffic;
    capacity.memory = args.budget.resolve();
    let mut source = Source::open(&args.common)?;
    let hub = tokio::select! {
        started = source.first(|files| Hub::within(&capacity, files, args.common.bind)) => Arc::new(started?.0),
        _ = stops.next() => return Ok(()),
    };
    crate::process::memory::watch_cgroup(hub.limits())?;
    hub.listen(TcpListener::from_std(seedgate_core::bind(args.common.bind, args.port)?)?);
    if let (Source::Secret { name, client, .. }, Some(pod)) = (&source, &args.pod) {
        tokio::spawn(seedgate_operator::tunnel::report(
            client.clone(),
            name.clone(),
            pod.clone(),
            hub.connected(),
        ));
    }
    status.get_or_init(|| Status::Hub(Arc::clone(&hub)));
    let (version, max_buffer_memory) = (env!("CARGO_PKG_VERSION"), capacity.memory);
    tracing::info!(version, port = args.port, max_buffer_memory, "the hub has started");

    let follow = async {
        loop {
            if let Err(error) = source.next(|files| hub.configure(files)).await {
                tracing::warn!("going on as before: {error:#}");
            }
        }
    };
    let stop = async {
        let stop = stops.next().await;
        tracing::info!(connections = hub.connections(), "draining");
        hub.leave();
        let drain = async {
            if stop == Stop::Terminate {
                tokio::time::sleep(args.term_delay).await;
            }
            args.common.drain(|| hub.connections() == 0).await;
            tokio::time::sleep(FLUSH).await;
        };
        tokio::select! {
            () = drain => {}
            _ = stops.next() => {}
        }
    };
    tokio::select! {
        () = follow => {}
        () = stop => {}
    }
    Ok(())
}

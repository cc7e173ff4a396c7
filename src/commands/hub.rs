//! `seedgate hub`: the seed's end of the reverse tunnels.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use seedgate_core::limits::Capacity;
use seedgate_tunnel::Hub;
use tokio::net::TcpListener;

use super::tunnel;
use super::tunnel::health_port::{HealthPort, TunnelEnd};
use super::tunnel::source::Source;
use crate::flags;
use crate::process::descriptors::Descriptors;
use crate::process::memory::{self, BudgetArgs};
use crate::process::shutdown;
use crate::process::signals::StopSignals;

/// The last bytes of a connection may still be queued in its tunnel when it ends, so the hub runs
/// for this long after the drain.
const FLUSH_TIME: Duration = Duration::from_secs(1);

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

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.run(serve(&args))
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let descriptors = Descriptors::claim()?;
    let health_port = HealthPort::open(&args.common, &descriptors)?;
    let mut capacity = Capacity::default();
    capacity.descriptors = descriptors.traffic;
    capacity.memory = args.budget.resolve();

    let mut source = Source::open(&args.common)?;
    let start = |files| Hub::within(&capacity, &files, args.common.bind);
    let hub = tokio::select! {
        started = source.first(start) => Arc::new(started?),
        _ = signals.next() => return Ok(()),
    };
    memory::watch_cgroup(hub.limits())?;
    let listener = seedgate_core::bind(args.common.bind, args.port)?;
    hub.listen(TcpListener::from_std(listener)?);
    if let (Source::Secret { name, client, .. }, Some(pod)) = (&source, &args.pod) {
        tokio::spawn(seedgate_operator::tunnel::report_with_agents(
            client.clone(),
            name.clone(),
            pod.clone(),
            hub.connected(),
            hub.reports(),
        ));
    }
    health_port.report_on(TunnelEnd::Hub(Arc::clone(&hub)));
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        port = args.port,
        max_buffer_memory = capacity.memory,
        "the hub has started"
    );

    tokio::select! {
        () = follow_files(&hub, source) => {}
        () = shut_down(&hub, signals, args) => {}
    }
    Ok(())
}

async fn follow_files(hub: &Hub, mut source: Source) {
    loop {
        let applied = source.next(|files| hub.configure(&files)).await;
        if let Err(error) = applied {
            tracing::warn!("going on as before: {error:#}");
        }
    }
}

/// Waits for a signal, and returns when the process may exit.
async fn shut_down(hub: &Hub, mut signals: StopSignals, args: &Args) {
    let signal = signals.next().await;
    tracing::info!(connections = hub.connections(), "draining");
    hub.leave();
    let delay = shutdown::delay_after(signal, args.term_delay);
    let drain = async {
        shutdown::until_idle(args.common.drain_timeout, || hub.connections() == 0).await;
        tokio::time::sleep(FLUSH_TIME).await;
    };
    shutdown::graceful(delay, drain, signals.next()).await;
}

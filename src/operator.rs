//! `seedgate operator`: reconciles the `seedgate.io` resources.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use seedgate_operator::lease::{self, Election};
use seedgate_operator::{client, controller};
use tokio_util::sync::CancellationToken;

use crate::flags::Switch;
use crate::logging::LogArgs;
use crate::manifests;
use crate::signals::Stops;

const LEASE: &str = "seedgate-operator";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster to work in [default: KUBECONFIG, else the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Work only while holding the Lease seedgate-operator, in the operator's own namespace
    #[arg(long, default_value_t = true, switch())]
    leader_elect: bool,
    /// The image for a Proxy that names none
    #[arg(long, value_name = "IMAGE", default_value = manifests::IMAGE)]
    default_image: String,
    #[command(flatten)]
    log: LogArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.log.start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the runtime")?.block_on(operate(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn operate(args: Args) -> anyhow::Result<()> {
    let mut stops = Stops::catch()?;
    let client = client::connect(args.kubeconfig.as_deref())?;
    let work = || controller::run(client.clone(), args.default_image.clone());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator has started");

    let stop = CancellationToken::new();
    let signalled = async {
        stops.next().await;
        stop.cancel();
    };
    let working = async {
        if args.leader_elect {
            let namespace = client.default_namespace();
            let election = Election::new(client.clone(), namespace, LEASE, lease::DEFAULT_DURATION);
            election.lead(stop.clone(), work).await;
        } else {
            stop.run_until_cancelled(work()).await;
        }
    };
    tokio::join!(signalled, working);
    Ok(())
}

//! `seedgate operator`: reconciles the `seedgate.io` resources.

use std::future::ready;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use http::StatusCode;
use seedgate_core::spec::AllowList;
use seedgate_operator::controllers;
use seedgate_operator::kube::client;
use seedgate_operator::kube::lease::{self, Election};
use seedgate_operator::routes::services;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::commands::manifests;
use crate::flags::{self, Switch};
use crate::http::{reply, server};
use crate::logging::LogArgs;
use crate::process::signals::Stops;

const LEASE: &str = "seedgate-operator";

/// Open connections on the health port, which only the kubelet has reason to use.
const OPEN_PROBES: usize = 16;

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
    /// Networks that no remote cluster may point into: the seed's pods, Services and nodes
    #[arg(long, value_name = "CIDRS")]
    deny_cidr: Vec<AllowList>,
    /// How often each remote cluster is probed, and its name resolved
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = probe_interval)]
    probe_interval: Duration,
    /// The annotation that exposes the Services of remote clusters
    #[arg(long, value_name = "KEY", default_value = services::DEFAULT_EXPOSE_KEY)]
    expose_annotation_key: String,
    /// The port for /readyz and /livez; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    health_port: u16,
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
    if args.health_port != 0 {
        answer_probes(args.health_port)?;
    }
    let settings = controllers::Settings {
        denied: args.deny_cidr.into_iter().collect(),
        probe_interval: args.probe_interval,
        expose_annotation_key: args.expose_annotation_key,
        default_image: args.default_image.clone(),
    };
    let work = || async {
        let proxies = controllers::proxy::run(client.clone(), args.default_image.clone());
        tokio::join!(proxies, controllers::run(client.clone(), settings.clone()));
    };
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
            election.required().lead(stop.clone(), work).await;
        } else {
            stop.run_until_cancelled(work()).await;
        }
    };
    tokio::join!(signalled, working);
    Ok(())
}

/// The answers come from the one thread that does all the work, so they show that it is not stuck.
/// A replica that waits for the Lease is ready too, or a rollout would never replace the leader.
fn answer_probes(port: u16) -> anyhow::Result<()> {
    let listener = seedgate_core::bind(None, port).context("--health-port")?;
    tokio::spawn(server::accept(TcpListener::from_std(listener)?, OPEN_PROBES, |request| {
        ready(match request.uri().path() {
            "/livez" | "/readyz" => reply::text(StatusCode::OK, "ok"),
            _ => reply::text(StatusCode::NOT_FOUND, "try /readyz or /livez"),
        })
    }));
    Ok(())
}

fn probe_interval(text: &str) -> Result<Duration, String> {
    let interval = flags::duration(text)?;
    (interval >= Duration::from_millis(100)).then_some(interval).ok_or("the least is 100ms".into())
}

//! `seedgate operator`: reconciles the `seedgate.io` resources, and Gateways.

mod health_port;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use seedgate_core::config::AllowList;
use seedgate_operator::controllers;
use seedgate_operator::kube::client;
use seedgate_operator::kube::lease::{self, Election};
use seedgate_operator::routes::annotations::DEFAULT_EXPOSE_KEY;
use tokio_util::sync::CancellationToken;

use super::manifests;
use crate::flags::{self, Switch};
use crate::logging::LogArgs;
use crate::process::runtime;
use crate::process::signals::StopSignals;

const LEASE: &str = "seedgate-operator";

const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(100);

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
    #[arg(long, value_name = "KEY", default_value = DEFAULT_EXPOSE_KEY)]
    expose_annotation_key: String,
    /// Give each Gateway of seedgate's classes pods and a LoadBalancer Service of its own
    #[arg(long, default_value_t = true, switch())]
    gateway_api: bool,
    /// The most Gateways that get those. The Services that deleted Gateways have left count too
    #[arg(long, value_name = "COUNT", default_value_t = 32)]
    max_gateways: usize,
    /// Publish each RemoteCluster as a ClusterProfile of multicluster.x-k8s.io
    #[arg(long, default_value_t = false, switch())]
    cluster_profiles: bool,
    /// The port for /readyz, /livez and /metrics; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    health_port: u16,
    #[command(flatten)]
    log: LogArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.log.start();
    runtime::single_threaded(operate(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn operate(args: Args) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let client = client::connect(args.kubeconfig.as_deref())?;
    if args.health_port != 0 {
        health_port::open(args.health_port).context("--health-port")?;
    }
    let settings = controllers::remote::Settings {
        denied: args.deny_cidr.into_iter().collect(),
        probe_interval: args.probe_interval,
        expose_annotation_key: args.expose_annotation_key,
        default_image: args.default_image.clone(),
    };
    let work = || async {
        let proxies = controllers::proxy::run(client.clone(), args.default_image.clone());
        let gateways = async {
            if args.gateway_api {
                controllers::gateway::run(client.clone(), args.max_gateways).await;
            }
        };
        let profiles = async {
            if args.cluster_profiles {
                let expose_key = &settings.expose_annotation_key;
                controllers::cluster_profile::run(client.clone(), expose_key).await;
            }
        };
        let remote = controllers::remote::run(client.clone(), settings.clone());
        tokio::join!(proxies, gateways, profiles, remote);
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator has started");

    let stop = CancellationToken::new();
    let signalled = async {
        signals.next().await;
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

fn probe_interval(text: &str) -> Result<Duration, String> {
    let interval = flags::duration(text)?;
    if interval < SHORTEST_PROBE_INTERVAL {
        return Err(format!("the least is {SHORTEST_PROBE_INTERVAL:?}"));
    }
    Ok(interval)
}

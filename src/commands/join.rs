//! `seedgate join`: prints what to apply in a remote cluster, for it to open its tunnel.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use seedgate_core::config::Target;
use seedgate_operator::kube::client;
use seedgate_operator::tunnel::{Join, JoinExtras};
use seedgate_tunnel::HttpProxy;
use seedgate_tunnel::services::{self, ServiceTarget};

use super::manifests;
use crate::flags;
use crate::process::runtime;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The RemoteCluster, which must have spec.tunnel
    name: String,
    /// The RemoteCluster's namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The seed cluster [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long to wait for the operator to issue the certificate
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration)]
    timeout: Duration,
    /// The agents' namespace in the remote cluster. Only the default one is printed too
    #[arg(long, value_name = "NAMESPACE", default_value = Join::NAMESPACE)]
    agent_namespace: String,
    /// The name of the agents' objects [default: status.tunnel.agentName of the RemoteCluster]
    #[arg(long, value_name = "NAME")]
    agent_name: Option<String>,
    /// The number of agents
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=8))]
    replicas: u8,
    /// The agents' image [default: the hub's]
    #[arg(long)]
    image: Option<String>,
    /// The address that the agents dial [default: the one that the Proxy gives]
    #[arg(long, value_name = "HOST:PORT")]
    hub: Option<Target>,
    /// What the tunnel leads to; repeatable [default: the remote cluster's apiserver]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    target: Vec<Target>,
    /// A further service that the tunnel may carry; repeatable [default: none]
    #[arg(long, value_name = "NAME=HOST:PORT", value_delimiter = ',')]
    service: Vec<ServiceTarget>,
    /// An HTTP or SOCKS proxy for the agents to go out through
    #[arg(long, value_name = "URL")]
    http_proxy: Option<String>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(url) = &args.http_proxy {
        url.parse::<HttpProxy>().context("cannot use --http-proxy")?;
    }
    services::check_list(&args.service).context("cannot use --service")?;
    let mut extras = JoinExtras::default();
    extras.name = args.agent_name;
    extras.services = args.service;
    let join = Join {
        namespace: args.agent_namespace,
        replicas: args.replicas,
        image: args.image,
        hub: args.hub,
        targets: args.target,
        http_proxy: args.http_proxy,
    };
    let objects = runtime::single_threaded(async {
        let client = client::connect(args.kubeconfig.as_deref())?;
        let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
        Ok(join.objects_with(&extras, &client, namespace, &args.name, args.timeout).await?)
    })?;
    manifests::print(objects.iter().map(|object| serde_json::json!(object)).collect())
}

//! `seedgate join`: prints what to apply in a remote cluster, for it to open its tunnel.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use seedgate_core::spec::Target;
use seedgate_operator::kube::client;
use seedgate_operator::tunnel::Join;
use seedgate_tunnel::HttpProxy;

use crate::commands::manifests;
use crate::flags;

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
    /// An HTTP proxy for the agents to go out through
    #[arg(long, value_name = "URL")]
    http_proxy: Option<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(url) = &args.http_proxy {
        url.parse::<HttpProxy>().context("cannot use --http-proxy")?;
    }
    let Args {
        name,
        namespace,
        kubeconfig,
        timeout,
        agent_namespace,
        replicas,
        image,
        hub,
        target,
        http_proxy,
    } = args;
    let join =
        Join { namespace: agent_namespace, replicas, image, hub, targets: target, http_proxy };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let objects = runtime.context("cannot start the runtime")?.block_on(async {
        let client = client::connect(kubeconfig.as_deref())?;
        let namespace = namespace.as_deref().unwrap_or(client.default_namespace());
        anyhow::Ok(join.objects(&client, namespace, &name, timeout).await?)
    })?;
    manifests::print(objects.iter().map(|object| serde_json::json!(object)).collect())
}

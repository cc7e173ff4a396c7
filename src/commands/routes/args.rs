//! The flags of the preflight. Those that it shares with `serve` mean the same in both.

use std::net::IpAddr;
use std::path::PathBuf;

use seedgate_operator::routes::settings::{FixedPorts, Settings};

use crate::commands::serve::cluster::ClusterArgs;
use crate::commands::serve::listeners::ListenerArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Explain one host name, CONNECT target, port, route or <namespace>/<service>
    pub(super) name: Option<String>,
    /// Read `kubectl get services,endpointslices -A -o yaml` from a file, or - for stdin
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["routes", "kubeconfig"])]
    pub(super) filename: Option<PathBuf>,
    /// Read a routes file, or - for stdin
    #[arg(long, value_name = "FILE", conflicts_with = "kubeconfig")]
    pub(super) routes: Option<PathBuf>,
    /// The format on stdout; yaml is a routes file, and leaves the rest to stderr
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub(super) output: Format,
    /// The address that serve listens on, to tell which backends are the proxy itself [default: all]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<IpAddr>,
    #[command(flatten)]
    listeners: ListenerArgs,
    #[command(flatten)]
    pub(super) cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Yaml,
    Json,
}

impl Args {
    /// The settings of a proxy behind the Service `lb_name` in `lb_namespace`.
    pub(super) fn settings(
        &self,
        lb_namespace: &str,
        lb_name: Option<&str>,
    ) -> anyhow::Result<Settings> {
        self.cluster.settings(&self.listeners, self.bind, lb_namespace, lb_name)
    }

    /// The same for a running proxy, whose `ports` hold where no flag names others.
    pub(super) fn settings_with_ports(
        &self,
        lb_namespace: &str,
        lb_name: Option<&str>,
        ports: FixedPorts,
    ) -> anyhow::Result<Settings> {
        self.cluster.settings(
            &self.listeners.with_defaults(ports),
            self.bind,
            lb_namespace,
            lb_name,
        )
    }
}

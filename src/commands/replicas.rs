//! What `probe` and `status` share: the flags that find the replicas, and the way to ask them all.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use http::Method;
use seedgate_operator::replicas::{AdminError, Cluster, Installation, Replica, SELECTOR};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::output;

/// The most port-forwards at once.
const MAX_FORWARDS: usize = 128;

#[derive(clap::Args)]
#[command(next_help_heading = "The seed")]
pub(super) struct ReplicaArgs {
    /// The seed's kubeconfig [default: KUBECONFIG, else the pod's own cluster, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the proxy's pods [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The labels of the proxy's pods
    #[arg(short = 'l', long, value_name = "LABELS", default_value = SELECTOR)]
    selector: String,
    /// The pods' admin port [default: from their arguments, else 9001]
    #[arg(long, value_name = "PORT")]
    admin_port: Option<u16>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
}

pub(super) struct Replicas {
    cluster: Cluster,
    forwards: Semaphore,
    pub(super) installations: Vec<Installation>,
}

impl Replicas {
    pub(super) async fn find(args: &ReplicaArgs) -> anyhow::Result<Self> {
        let cluster = Cluster::new(args.kubeconfig.as_deref(), args.context.as_deref())?;
        let mut installations =
            cluster.installations(args.namespace.as_deref(), &args.selector).await?;
        for replica in installations.iter_mut().flat_map(|it| &mut it.replicas) {
            replica.admin_port = args.admin_port.unwrap_or(replica.admin_port);
        }
        Ok(Self { cluster, forwards: Semaphore::new(MAX_FORWARDS), installations })
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        replica: &Replica,
        method: Method,
        path: &str,
        deadline: Duration,
    ) -> Result<T, AdminError> {
        let _permit = self.forwards.acquire().await;
        self.cluster.call(replica, method, path, deadline).await
    }
}

impl Format {
    /// Prints `report`, and returns 1 unless it `is_ok`.
    pub(super) fn print<Report: Serialize>(
        self,
        report: &Report,
        is_ok: bool,
        table: fn(&Report) -> String,
    ) -> anyhow::Result<ExitCode> {
        output::print(&match self {
            Self::Table => table(report),
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
        })?;
        Ok(if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

//! What `probe` and `status` share: finding the replicas, and reporting on them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use seedgate_operator::replicas::{Cluster, Installation, SELECTOR};
use serde::Serialize;

use super::output;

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
    pub(super) cluster: Cluster,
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
        Ok(Self { cluster, installations })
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

/// Gathers the pods that have found the same.
pub(super) fn pods_by<'a, Key: Ord>(
    found: impl Iterator<Item = (&'a str, Key)>,
) -> BTreeMap<Key, Vec<String>> {
    let mut groups = BTreeMap::<Key, Vec<String>>::new();
    for (pod, key) in found {
        groups.entry(key).or_default().push(pod.into());
    }
    groups
}

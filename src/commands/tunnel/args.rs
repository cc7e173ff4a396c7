//! The flags that a hub and an agent have in common.

use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::flags;
use crate::logging::LogArgs;
use crate::process::runtime;

/// One tunnel is one task, so more threads help only with many busy clusters.
const MAX_DEFAULT_WORKERS: NonZero<usize> = NonZero::new(4).unwrap();

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The folder with ca.crt, tls.crt and tls.key, and for a hub clusters.json and services.json
    #[arg(
        long,
        value_name = "FOLDER",
        required_unless_present = "secret",
        conflicts_with = "secret"
    )]
    pub(super) dir: Option<PathBuf>,
    /// A Secret of the pod's namespace with the same keys, in place of --dir
    #[arg(long, value_name = "NAME")]
    pub(super) secret: Option<String>,
    /// The cluster that holds the Secret [default: KUBECONFIG, else the pod's account]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The address to listen on [default: all, of both families]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) bind: Option<IpAddr>,
    /// The port for /readyz, /livez and /metrics; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 8002)]
    pub(super) health_port: u16,
    /// Threads for the traffic [default: the CPU quota, at most 4]
    #[arg(long, value_name = "COUNT")]
    workers: Option<NonZero<usize>>,
    /// After SIGTERM, how long open connections get to end
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = flags::duration)]
    pub(crate) drain_timeout: Duration,
    #[command(flatten)]
    log: LogArgs,
}

impl Args {
    /// Runs `main` on this thread, where its reading and writing of files can't block a worker.
    pub(crate) fn run(
        &self,
        main: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<ExitCode> {
        self.log.start();
        let workers = self.workers.unwrap_or_else(|| runtime::cpu_quota().min(MAX_DEFAULT_WORKERS));
        runtime::multi_threaded(workers, main)?;
        Ok(ExitCode::SUCCESS)
    }
}

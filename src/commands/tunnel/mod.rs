//! What `seedgate hub` and `seedgate agent` share: their flags, their start and their end.

mod source;
mod status;

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use crate::flags;
use crate::logging::LogArgs;
pub(crate) use source::Source;
pub(crate) use status::Status;

/// One tunnel is one task, so more threads help only with many busy clusters.
const MOST_DEFAULT_WORKERS: usize = 4;

const DRAIN_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The folder with ca.crt, tls.crt and tls.key, and for a hub clusters.json
    #[arg(
        long,
        value_name = "FOLDER",
        required_unless_present = "secret",
        conflicts_with = "secret"
    )]
    dir: Option<PathBuf>,
    /// A Secret of the pod's namespace with the same keys, in place of --dir
    #[arg(long, value_name = "NAME")]
    pub(crate) secret: Option<String>,
    /// The cluster that holds the Secret [default: KUBECONFIG, else the pod's account]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    kubeconfig: Option<PathBuf>,
    /// The address to listen on [default: all, of both families]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) bind: Option<IpAddr>,
    /// The port for /readyz, /livez and /metrics; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 8002)]
    health_port: u16,
    /// Threads for the traffic [default: the CPU quota, at most 4]
    #[arg(long, value_name = "COUNT")]
    workers: Option<NonZeroUsize>,
    /// After SIGTERM, how long open connections get to end
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = flags::duration)]
    drain_timeout: Duration,
    #[command(flatten)]
    log: LogArgs,
}

impl Args {
    /// Runs `main` on this thread, apart from the workers: it parses files, and writes them.
    pub(crate) fn run(
        &self,
        main: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<ExitCode> {
        self.log.start();
        let quota = || {
            std::thread::available_parallelism()
                .map_or(1, |cpus| cpus.get().min(MOST_DEFAULT_WORKERS))
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(self.workers.map_or_else(quota, NonZeroUsize::get))
            .enable_all()
            .build();
        let runtime = runtime.context("cannot start the runtime")?;
        let outcome = runtime.block_on(main);
        // A name look-up can't be cancelled, and must not hold up the exit.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome.map(|()| ExitCode::SUCCESS)
    }

    /// Waits until `done`, or until the drain's time is up.
    pub(crate) async fn drain(&self, done: impl Fn() -> bool) {
        let waiting = async {
            while !done() {
                tokio::time::sleep(DRAIN_POLL).await;
            }
        };
        if tokio::time::timeout(self.drain_timeout, waiting).await.is_err() {
            tracing::info!("the drain's time is up");
        }
    }
}

//! Runs a command's main future, and lets the process exit when that is done.

use std::num::NonZero;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Builder;

/// How long the workers get to drop their tasks, which closes their sockets. A name look-up can't
/// be cancelled, and must not hold up the exit for longer.
const WORKER_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs `main` and all that it spawns on this thread.
pub(crate) fn single_threaded<T>(
    main: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    run(&mut Builder::new_current_thread(), Duration::ZERO, main)
}

/// Runs `main` on this thread, and all that it spawns on `workers` others.
pub(crate) fn multi_threaded<T>(
    workers: NonZero<usize>,
    main: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    run(Builder::new_multi_thread().worker_threads(workers.get()), WORKER_EXIT_TIMEOUT, main)
}

/// The number of cores that the process may use. It follows the cgroup's quota, not the node's size.
pub(crate) fn cpu_quota() -> NonZero<usize> {
    thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)
}

fn run<T>(
    builder: &mut Builder,
    exit_timeout: Duration,
    main: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let runtime = builder.enable_all().build().context("cannot start the runtime")?;
    let result = runtime.block_on(main);
    runtime.shutdown_timeout(exit_timeout);
    result
}

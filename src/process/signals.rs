//! The signals that a long-running command acts on.

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Catches SIGTERM and SIGINT from its creation on.
pub(crate) struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

/// A request to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopSignal {
    /// SIGTERM, from a supervisor such as the kubelet.
    Terminate,
    /// SIGINT, from a person who pressed Ctrl-C.
    Interrupt,
}

impl StopSignals {
    pub(crate) fn catch() -> anyhow::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate()).context("cannot catch SIGTERM")?,
            interrupt: signal(SignalKind::interrupt()).context("cannot catch SIGINT")?,
        })
    }

    pub(crate) async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.terminate.recv() => StopSignal::Terminate,
            _ = self.interrupt.recv() => StopSignal::Interrupt,
        }
    }
}

/// Catches SIGHUP, which then doesn't end the process even if nobody waits for it.
pub(crate) fn catch_hangups() -> anyhow::Result<Signal> {
    signal(SignalKind::hangup()).context("cannot catch SIGHUP")
}

//! The process's own log, on stderr, and the access log, on stdout. Neither ever blocks traffic.

pub(crate) mod access_log;
pub(crate) mod line;
pub(crate) mod refusals;
mod writer;

use std::io::{self, IsTerminal};
use std::sync::{Arc, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::flags::Switch;
pub(crate) use writer::{STDERR, STDOUT, flush};

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct LogArgs {
    /// The format of the log on stderr [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<Format>,
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// The same as --log-level=debug
    #[arg(long, hide = true, default_value_t = false, switch())]
    log_debug: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    #[value(alias = "console")]
    Text,
    Json,
}

impl LogArgs {
    /// Starts the log, unless it runs already.
    pub(crate) fn start(&self) {
        let level = if self.log_debug { LevelFilter::DEBUG } else { self.log_level };
        let (filter, handle) = reload::Layer::new(targets(level));
        if FILTER.set(handle).is_err() {
            return;
        }

        let is_terminal = io::stderr().is_terminal();
        let default_format = if is_terminal { Format::Text } else { Format::Json };
        let layer = fmt::layer().with_target(false).with_writer(Arc::clone(&STDERR));
        let layer = match self.log_format.unwrap_or(default_format) {
            Format::Text => layer.with_ansi(is_terminal).boxed(),
            Format::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(layer).init();
    }
}

pub(crate) fn level() -> LevelFilter {
    LevelFilter::current()
}

pub(crate) fn set_level(level: LevelFilter) {
    if let Some(filter) = FILTER.get() {
        filter.reload(targets(level)).expect("the subscriber is global");
    }
}

/// Libraries stay at warnings: their debug output is per frame, and may hold credentials.
fn targets(level: LevelFilter) -> Targets {
    Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("seedgate", level)
        // This module logs every failed request, and its callers already log each cause once.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        // This one warns at each handshake for a kubeconfig with insecure-skip-tls-verify.
        .with_target("kube_client::client::tls", level.min(LevelFilter::ERROR))
}

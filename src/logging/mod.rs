//! The process's own log, on stderr, and the outlet for the access log, on stdout.

pub(crate) mod access_log;
mod outlet;

use std::io::{self, IsTerminal};
use std::sync::{Arc, LazyLock, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::flags::Switch;
pub(crate) use outlet::Outlet;

pub(crate) static STDOUT: LazyLock<Arc<Outlet>> =
    LazyLock::new(|| Outlet::start("access-log", io::stdout()));
pub(crate) static STDERR: LazyLock<Arc<Outlet>> =
    LazyLock::new(|| Outlet::start("log", io::stderr()));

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
    /// Starts the log. Call it once.
    pub(crate) fn start(&self) {
        let level = if self.log_debug { LevelFilter::DEBUG } else { self.log_level };
        let (filter, handle) = reload::Layer::new(targets(level));
        FILTER.set(handle).expect("the log is started once");

        let terminal = io::stderr().is_terminal();
        let layer = fmt::layer().with_target(false).with_writer(Arc::clone(&STDERR));
        let layer = match (self.log_format, terminal) {
            (Some(Format::Text), _) | (None, true) => layer.with_ansi(terminal).boxed(),
            (Some(Format::Json), _) | (None, false) => layer.json().flatten_event(true).boxed(),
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

/// Gives queued lines a moment to leave before the process does.
pub(crate) fn flush() {
    for outlet in [&STDOUT, &STDERR].into_iter().filter_map(LazyLock::get) {
        outlet.flush();
    }
}

/// Libraries stay at warnings: their debug output is per frame, and may hold credentials.
fn targets(level: LevelFilter) -> Targets {
    Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("seedgate", level)
        // This one logs each failed request, where its callers log each cause once.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
}

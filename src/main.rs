//! The `seedgate` command.

mod command_line;
mod commands;
mod flags;
mod http;
mod logging;
mod metrics;
mod process;
mod state;

use std::process::ExitCode;

/// For a command that could not do its job. 1 is left for the preflight's "problems found".
const FAILED: u8 = 2;

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    process::allocator::tune();
    let result = commands::run(command_line::parse());
    logging::flush();
    result.unwrap_or_else(|error| {
        eprintln!("seedgate: {error:#}");
        ExitCode::from(FAILED)
    })
}

//! The `seedgate` command.
//!
//! `commands` wires the library crates to the other modules here, and none of those imports it.

mod command_line;
mod commands;
mod files;
mod flags;
mod http;
mod logging;
mod metrics;
mod probe;
mod process;
mod state;

use std::process::ExitCode;

use commands::Command;

/// The exit code of a command that could not do its job. The preflight uses 1 for "problems found".
const FAILED: u8 = 2;

fn main() -> ExitCode {
    process::environment::normalize_proxy_variables();
    process::capabilities::allow_low_ports();
    #[cfg(target_env = "gnu")]
    process::allocator::tune();
    let command: Command = command_line::parse();
    let result = command.run();
    logging::flush();
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("seedgate: {error:#}");
            ExitCode::from(FAILED)
        }
    }
}

//! `seedgate completions`: prints a script that completes commands and flags in a shell.

use std::process::ExitCode;

use clap_complete::Shell;

use super::{Command, output};
use crate::command_line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics if it can't write, so it gets a buffer.
    let mut script = Vec::new();
    let mut tree = command_line::tree::<Command>();
    clap_complete::generate(args.shell, &mut tree, "seedgate", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

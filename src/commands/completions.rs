//! `seedgate completions`: prints a script that completes commands and flags in a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

use super::Command;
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
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot print")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

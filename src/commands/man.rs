//! `seedgate man`: writes a man page for each command.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::Command;
use crate::command_line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the pages, such as /usr/local/share/man/man1. It is created if it is missing
    folder: PathBuf,
}

pub(super) fn run(Args { folder }: Args) -> anyhow::Result<ExitCode> {
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(command_line::tree::<Command>(), &folder))
        .with_context(|| format!("cannot write man pages into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

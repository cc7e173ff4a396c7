//! The file that a command is given to read.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use seedgate_core::config::file;

/// Reads all of `path`, where `-` is stdin, unless it has more than `limit` bytes.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    if path == "-" {
        let stdin = io::stdin().as_fd().try_clone_to_owned()?;
        return file::read(stdin.into(), limit);
    }
    file::read(File::open(path)?, limit)
}

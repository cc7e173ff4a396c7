//! Reading a whole file, up to a limit.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

/// A file has more than `limit` bytes.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is larger than the limit of {} MiB", *.limit as f64 / f64::from(1 << 20))]
pub(super) struct TooLarge {
    pub(super) limit: usize,
}

/// Reads all of `file`, or fails with [`ErrorKind::FileTooLarge`] if it has more than `limit` bytes.
///
/// A regular file that is too large is not read at all. A pipe or a device is read up to the limit.
pub fn read(file: File, limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::new(ErrorKind::FileTooLarge, TooLarge { limit });
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size)?;
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

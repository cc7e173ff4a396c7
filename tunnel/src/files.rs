//! The files that configure a hub or an agent. They may be a folder's, or the keys of a Secret.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::{fs, process};

use seedgate_core::file::decode;

/// The CAs that the other side's certificate may come from, in PEM.
pub const CA: &str = "ca.crt";
/// This side's certificate, in PEM.
pub const CERTIFICATE: &str = "tls.crt";
/// This side's private key, in PEM.
pub const KEY: &str = "tls.key";
/// The hub's [`Registry`](crate::Registry), in JSON.
pub const REGISTRY: &str = "clusters.json";

/// From each file's name to its text.
pub type Files = BTreeMap<String, String>;

/// One of the files can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct BadFile {
    name: String,
    cause: String,
}

impl BadFile {
    pub(crate) fn new(name: &str, cause: impl ToString) -> Self {
        Self { name: name.into(), cause: cause.to_string() }
    }
}

/// Reads those of the files that `folder` has.
pub fn read(folder: &Path) -> Result<Files, BadFile> {
    fs::metadata(folder).map_err(|error| BadFile::new(&folder.to_string_lossy(), error))?;
    let mut files = Files::new();
    for name in [CA, CERTIFICATE, KEY, REGISTRY] {
        match fs::read(folder.join(name)) {
            Ok(bytes) => {
                let text = decode(&bytes).map_err(|error| BadFile::new(name, error))?;
                files.insert(name.into(), text.into());
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(BadFile::new(name, error)),
        }
    }
    Ok(files)
}

/// Replaces files in `folder`, each in one step. They become readable by all: pass no key.
pub fn write(folder: &Path, files: &Files) -> Result<(), BadFile> {
    for (name, text) in files {
        // Several agents may share a folder.
        let draft = folder.join(format!(".{name}.{}", process::id()));
        let replace = || {
            let mut file = fs::File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, folder.join(name))
        };
        replace().map_err(|error| BadFile::new(name, error))?;
    }
    Ok(())
}

/// The text of the file `name`, which must have some.
pub(crate) fn text<'a>(files: &'a Files, name: &str) -> Result<&'a str, BadFile> {
    let text = files.get(name).map(String::as_str);
    text.filter(|text| !text.trim().is_empty())
        .ok_or_else(|| BadFile::new(name, "missing or empty"))
}

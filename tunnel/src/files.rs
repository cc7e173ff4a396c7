//! The files that configure a hub or an agent. They may be a folder's, or the keys of a Secret.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use seedgate_core::config::file::decode;

use crate::services::ServiceFault;

/// The CAs that the other side's certificate may come from, in PEM.
pub const CA: &str = "ca.crt";
/// This side's certificate, in PEM.
pub const CERTIFICATE: &str = "tls.crt";
/// This side's private key, in PEM.
pub const KEY: &str = "tls.key";
/// The hub's [`Registry`](crate::Registry), in JSON.
pub const REGISTRY: &str = "clusters.json";
/// The hub's named services, in JSON. A hub without any needs no such file.
pub const SERVICES: &str = "services.json";

/// From each file's name to its text.
pub type Files = BTreeMap<String, String>;

/// One of the files can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct BadFile {
    name: String,
    cause: Fault,
}

/// Reads those of the files that `folder` has.
pub fn read(folder: &Path) -> Result<Files, BadFile> {
    fs::metadata(folder).map_err(|error| BadFile::other(&folder.to_string_lossy(), error))?;
    let mut files = Files::new();
    for name in [CA, CERTIFICATE, KEY, REGISTRY, SERVICES] {
        let bytes = match fs::read(folder.join(name)) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => return Err(BadFile::other(name, error)),
        };
        let text = decode(&bytes).map_err(|error| BadFile::other(name, error))?;
        files.insert(name.into(), text.into());
    }
    Ok(files)
}

/// Replaces files in `folder`, each in one step. They become readable by all, so pass no key.
pub fn write(folder: &Path, files: &Files) -> Result<(), BadFile> {
    for (name, text) in files {
        replace(folder, name, text).map_err(|error| BadFile::other(name, error))?;
    }
    Ok(())
}

/// What is wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("missing or empty")]
    Missing,
    #[error("holds no certificates in PEM")]
    NoCertificates,
    #[error("is no X.509 certificate")]
    MalformedCertificate,
    #[error("holds no unencrypted key in PEM")]
    NoKey,
    #[error("is not the key of tls.crt")]
    WrongKey,
    #[error("cluster {name:?} {fault}")]
    Cluster { name: String, fault: ClusterFault },
    #[error("has the version {0}, which this hub does not know")]
    UnknownVersion(u32),
    #[error("service {name:?} of the cluster with the id {cluster:?} {fault}")]
    Service { cluster: String, name: String, fault: ServiceFault },
    /// The message of the system or of a library. It is kept as text because an `io::Error` is not
    /// unwind safe, and callers may rely on [`BadFile`] being so.
    #[error("{0}")]
    Other(String),
}

/// What is wrong with one entry of the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ClusterFault {
    #[error("has no certificate in PEM")]
    NoCertificate,
    #[error("has a quote, backslash or control character in its name")]
    UnsafeName,
    #[error("has the id of another")]
    DuplicateId,
    #[error("needs a name of its own")]
    NoOwnName,
    #[error("needs a port of its own")]
    NoOwnPort,
    #[error("has the certificate of another")]
    DuplicateCertificate,
}

impl BadFile {
    pub(crate) fn new(name: &str, cause: Fault) -> Self {
        Self { name: name.into(), cause }
    }

    pub(crate) fn other(name: &str, error: impl ToString) -> Self {
        Self::new(name, Fault::Other(error.to_string()))
    }
}

/// The text of the file `name`, which must have some.
pub(crate) fn text<'a>(files: &'a Files, name: &str) -> Result<&'a str, BadFile> {
    match files.get(name) {
        Some(text) if !text.trim().is_empty() => Ok(text),
        _ => Err(BadFile::new(name, Fault::Missing)),
    }
}

fn replace(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    // This is the mode of any new file, less the umask. A temporary file's would be 0600.
    let mode = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_has_the_mode_of_a_new_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(CA);
        fs::write(&path, "old").unwrap();
        let mode = fs::metadata(&path).unwrap().permissions();

        let files = Files::from([(CA.into(), "new".into())]);
        write(folder.path(), &files).unwrap();
        assert_eq!(read(folder.path()).unwrap(), files);
        assert_eq!(fs::metadata(&path).unwrap().permissions(), mode);
    }

    #[test]
    fn a_failed_write_leaves_no_draft_behind() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(CA)).unwrap();
        assert!(write(folder.path(), &[(CA.into(), "new".into())].into()).is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

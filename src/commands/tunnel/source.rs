//! Where a hub or an agent has its files: in a folder, or in a Secret.

use std::fmt;
use std::path::PathBuf;

use anyhow::Context;
use seedgate_operator::kube::client;
use seedgate_operator::tunnel::SecretFiles;
use seedgate_tunnel::files::{self, BadFile, CA, CERTIFICATE, Files, KEY, REGISTRY, SERVICES};

use super::args::Args;
use crate::files::poll::Poller;

pub(crate) enum Source {
    Folder(Folder),
    Secret { name: String, files: Box<SecretFiles>, client: kube::Client },
}

pub(crate) struct Folder {
    path: PathBuf,
    poller: Poller,
    /// What the last read found. Neither the same files nor the same error are reported twice.
    last: Option<Result<Files, BadFile>>,
}

impl Source {
    pub(crate) fn open(args: &Args) -> anyhow::Result<Self> {
        if let Some(name) = &args.secret {
            let client = client::connect(args.kubeconfig.as_deref())?;
            let files = Box::new(SecretFiles::follow(&client, name));
            return Ok(Self::Secret { name: name.clone(), files, client });
        }
        let path = args.dir.clone().context("pass --dir or --secret")?;
        Ok(Self::Folder(Folder::new(path)))
    }

    /// Waits for the first files that `apply` accepts, and returns its result.
    ///
    /// A bad folder is an error. A bad Secret is waited out, since the operator may be yet to fill it.
    pub(crate) async fn first<T>(
        &mut self,
        apply: impl Fn(Files) -> Result<T, BadFile>,
    ) -> anyhow::Result<T> {
        loop {
            let applied = self.next(&apply).await;
            match (applied, &self) {
                (Err(error), Self::Secret { .. }) => tracing::warn!("waiting: {error:#}"),
                (applied, _) => return applied,
            }
        }
    }

    /// Waits for a change, and gives the files to `apply`. It is safe to cancel.
    pub(crate) async fn next<T>(
        &mut self,
        apply: impl Fn(Files) -> Result<T, BadFile>,
    ) -> anyhow::Result<T> {
        let files = match self {
            Self::Folder(folder) => folder.next().await?,
            Self::Secret { files, .. } => files.next().await?,
        };
        apply(files).with_context(|| format!("cannot use {self}"))
    }

    pub(crate) async fn write(&self, renewed: &Files) -> anyhow::Result<()> {
        match self {
            Self::Folder(folder) => files::write(&folder.path, renewed)?,
            Self::Secret { files, .. } => files.write(renewed).await?,
        }
        Ok(())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "{}", folder.path.display()),
            Self::Secret { name, .. } => write!(f, "the Secret {name}"),
        }
    }
}

impl Folder {
    fn new(path: PathBuf) -> Self {
        let paths = [CA, CERTIFICATE, KEY, REGISTRY, SERVICES].map(|name| path.join(name));
        Self { poller: Poller::new(paths.into()), path, last: None }
    }

    /// The first call returns at once. Each later one waits for other content or another error.
    async fn next(&mut self) -> Result<Files, BadFile> {
        let found = match self.last {
            None => files::read(&self.path),
            Some(_) => self.changed().await,
        };
        self.last = Some(found.clone());
        found
    }

    async fn changed(&mut self) -> Result<Files, BadFile> {
        loop {
            self.poller.changed().await;
            let Some(found) = self.poller.read(|| files::read(&self.path)) else { continue };
            if found.is_err() {
                self.poller.retry();
            }
            if self.last.as_ref() != Some(&found) {
                return found;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_folder_reports_each_content_and_each_error_once() {
        let directory = tempfile::tempdir().unwrap();
        let ca = directory.path().join(CA);
        fs::write(&ca, "first").unwrap();
        let mut folder = Folder::new(directory.path().into());
        assert_eq!(folder.next().await.unwrap()[CA], "first");

        files::write(directory.path(), &[(CA.into(), "first".into())].into()).unwrap();
        assert!(timeout(MINUTE, folder.next()).await.is_err());

        fs::write(&ca, b"\xff").unwrap();
        assert!(folder.next().await.unwrap_err().to_string().starts_with("ca.crt: "));
        assert!(timeout(MINUTE, folder.next()).await.is_err());

        fs::write(&ca, "second").unwrap();
        assert_eq!(folder.next().await.unwrap()[CA], "second");
    }
}

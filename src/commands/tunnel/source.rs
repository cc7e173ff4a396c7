//! Where a hub or an agent has its files: in a folder, or in a Secret.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use seedgate_operator::kube::client;
use seedgate_operator::tunnel::SecretFiles;
use seedgate_tunnel::files::{self, BadFile, Files};
use tokio::time::{Interval, MissedTickBehavior};

use super::Args;

const FOLDER_POLL: Duration = Duration::from_millis(500);

pub(crate) enum Source {
    Folder { path: PathBuf, poll: Interval, last: Option<Result<Files, String>> },
    Secret { name: String, files: Box<SecretFiles>, client: kube::Client },
}

impl Source {
    pub(crate) fn open(args: &Args) -> anyhow::Result<Self> {
        if let Some(name) = &args.secret {
            let client = client::connect(args.kubeconfig.as_deref())?;
            let files = Box::new(SecretFiles::follow(&client, name));
            return Ok(Self::Secret { name: name.clone(), files, client });
        }
        let mut poll = tokio::time::interval(FOLDER_POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self::Folder {
            path: args.dir.clone().context("pass --dir or --secret")?,
            poll,
            last: None,
        })
    }

    /// Waits for the first files that `take` accepts. A bad folder is an error, but a Secret may
    /// be yet to come.
    pub(crate) async fn first<T>(
        &mut self,
        take: impl Fn(&Files) -> Result<T, BadFile>,
    ) -> anyhow::Result<(T, Files)> {
        loop {
            match self.next(&take).await {
                Err(error) if matches!(self, Self::Secret { .. }) => {
                    tracing::warn!("waiting: {error:#}")
                }
                done => return done,
            }
        }
    }

    /// Waits for a change, and gives the files to `take`. It is safe to cancel.
    pub(crate) async fn next<T>(
        &mut self,
        take: impl Fn(&Files) -> Result<T, BadFile>,
    ) -> anyhow::Result<(T, Files)> {
        let (files, place) = match self {
            Self::Secret { name, files, .. } => (files.next().await?, format!("the Secret {name}")),
            Self::Folder { path, poll, last } => loop {
                poll.tick().await;
                let found = files::read(path).map_err(|error| error.to_string());
                if last.replace(found.clone()).as_ref() != Some(&found) {
                    break (found.map_err(anyhow::Error::msg)?, path.display().to_string());
                }
            },
        };
        Ok((take(&files).with_context(|| format!("cannot use {place}"))?, files))
    }

    pub(crate) async fn write(&self, renewed: &Files) -> anyhow::Result<()> {
        match self {
            Self::Folder { path, .. } => Ok(files::write(path, renewed)?),
            Self::Secret { files, .. } => Ok(files.write(renewed).await?),
        }
    }
}

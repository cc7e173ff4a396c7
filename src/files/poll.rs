//! Notices when files have changed.
//!
//! The paths are polled, not watched. That works alike for a rename, an edit in place, a
//! ConfigMap's swap of symlinks and a network file system.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, mem};

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// Follows a set of files, any of which may be missing.
pub(crate) struct Poller {
    paths: Vec<PathBuf>,
    ticks: Interval,
    /// The files as the latest poll found them.
    polled: Versions,
    /// The files as they were last read, or `None` if they should be read again.
    read: Option<Versions>,
}

impl Poller {
    /// Takes the files as they are for read. Call it just before reading them for the first time.
    pub(crate) fn new(paths: Vec<PathBuf>) -> Self {
        let mut ticks = interval_at(Instant::now() + POLL_INTERVAL, POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let polled = versions(&paths);
        Self { paths, ticks, read: Some(polled.clone()), polled }
    }

    /// Waits until the files differ from those that were last read. It is safe to cancel.
    ///
    /// They must look the same in two polls in a row, so that a half-written file doesn't count.
    pub(crate) async fn changed(&mut self) {
        loop {
            self.ticks.tick().await;
            let previous = mem::replace(&mut self.polled, versions(&self.paths));
            let has_settled = self.polled == previous;
            if has_settled && self.read.as_ref() != Some(&self.polled) {
                return;
            }
        }
    }

    /// Returns what `read` makes of the files, unless they changed while it ran.
    pub(crate) fn read<T>(&mut self, read: impl FnOnce() -> T) -> Option<T> {
        let before = versions(&self.paths);
        let content = read();
        let is_consistent = before == versions(&self.paths);
        self.read = Some(before);
        is_consistent.then_some(content)
    }

    /// Counts the files as changed, after a failed read that may work the next time.
    pub(crate) fn retry(&mut self) {
        self.read = None;
    }
}

/// One entry for each path, which is `None` if the file is missing.
type Versions = Vec<Option<Version>>;

/// The metadata that changes when a file does.
#[derive(Clone, PartialEq, Eq)]
struct Version {
    device: u64,
    inode: u64,
    size: u64,
    change_time: (i64, i64),
}

fn versions(paths: &[PathBuf]) -> Versions {
    paths.iter().map(|path| version(path)).collect()
}

fn version(path: &Path) -> Option<Version> {
    let file = fs::metadata(path).ok()?;
    Some(Version {
        device: file.dev(),
        inode: file.ino(),
        size: file.size(),
        change_time: (file.ctime(), file.ctime_nsec()),
    })
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use tokio::time::{sleep, timeout};

    use super::*;

    /// Follows one file that exists and one that doesn't.
    fn poller() -> (Poller, [PathBuf; 2], TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["present", "missing"].map(|name| folder.path().join(name));
        fs::write(&paths[0], "1").unwrap();
        (Poller::new(paths.to_vec()), paths, folder)
    }

    /// The number of polls until a change is reported, or `None` if there is none in a minute.
    async fn polls_until_changed(poller: &mut Poller) -> Option<u128> {
        let start = Instant::now();
        timeout(Duration::from_secs(60), poller.changed()).await.ok()?;
        Some(start.elapsed().as_millis() / POLL_INTERVAL.as_millis())
    }

    #[tokio::test(start_paused = true)]
    async fn an_edit_a_new_file_and_a_removal_are_each_reported_once() {
        let (mut poller, [present, missing], _folder) = poller();
        let changes: [&dyn Fn() -> std::io::Result<()>; 3] =
            [&|| fs::write(&present, "22"), &|| fs::write(&missing, "1"), &|| {
                fs::remove_file(&present)
            }];
        for change in changes {
            change().unwrap();
            assert_eq!(polls_until_changed(&mut poller).await, Some(2));
            assert_eq!(poller.read(|| ()), Some(()));
        }
        assert_eq!(polls_until_changed(&mut poller).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_file_that_is_being_written_is_reported_when_it_has_settled() {
        let (mut poller, [path, _], _folder) = poller();
        let write = async {
            sleep(POLL_INTERVAL / 2).await;
            for length in 2..12 {
                fs::write(&path, "x".repeat(length)).unwrap();
                sleep(POLL_INTERVAL).await;
            }
        };
        let (polls, ()) = tokio::join!(polls_until_changed(&mut poller), write);
        assert_eq!(polls, Some(11));
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_overlaps_a_write_is_discarded_and_repeated() {
        let (mut poller, [path, _], _folder) = poller();
        assert_eq!(poller.read(|| fs::write(&path, "22").unwrap()), None);
        assert_eq!(polls_until_changed(&mut poller).await, Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_retry_needs_no_change() {
        let (mut poller, _, _folder) = poller();
        poller.retry();
        assert_eq!(polls_until_changed(&mut poller).await, Some(1));
    }
}

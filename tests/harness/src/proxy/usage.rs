//! A process's use of the machine, from `/proc`.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use crate::{process, tools};

/// Looks at the process with this id.
#[derive(Clone, Copy, Debug)]
pub struct Usage(pub u32);

impl Usage {
    /// Its open descriptors of a kind: `socket` or `pipe`.
    pub fn descriptors(self, kind: &str) -> usize {
        let links = self.entries("fd").filter_map(|path| fs::read_link(path).ok());
        links.filter(|link| link.to_string_lossy().starts_with(&format!("{kind}:"))).count()
    }

    /// Its resident memory in KiB.
    pub fn resident(self) -> u64 {
        self.kib("smaps_rollup", "Rss:")
    }

    /// The part of that which is not mapped from files, in KiB.
    pub fn anonymous(self) -> u64 {
        self.kib("smaps_rollup", "Anonymous:")
    }

    /// The most resident memory that it has ever had, in KiB.
    pub fn peak_resident(self) -> u64 {
        self.kib("status", "VmHWM:")
    }

    /// The memory in its TCP sockets' queues in KiB, as `ss` shows it.
    pub async fn socket_queues(self) -> u64 {
        let links = self.entries("fd").filter_map(|path| fs::read_link(path).ok());
        let own: HashSet<_> = links.map(|link| link.to_string_lossy().into_owned()).collect();
        let sockets = process::run(tools::command("ss").arg("-tnmeHO")).await;
        let queued = |line: &str| -> Option<u64> {
            let inode = line.split_once(" ino:")?.1.split(' ').next()?;
            let counters = line.split_once("skmem:(")?.1.split([',', ')']);
            let queues = counters.filter_map(|it| it.strip_prefix(['r', 'w'])?.parse::<u64>().ok());
            own.contains(&format!("socket:[{inode}]")).then(|| queues.sum())
        };
        sockets.lines().filter_map(queued).sum::<u64>() / 1024
    }

    /// The CPU time of its living threads, in user space and in the kernel.
    pub fn cpu(self) -> Duration {
        let nanos = |stat: String| stat.split(' ').next().unwrap().parse::<u64>().unwrap();
        Duration::from_nanos(self.of_threads("schedstat").map(nanos).sum())
    }

    /// Its threads that have this name.
    pub fn threads(self, name: &str) -> usize {
        self.of_threads("comm").filter(|found| found.trim() == name).count()
    }

    fn of_threads(self, file: &str) -> impl Iterator<Item = String> {
        self.entries("task").filter_map(move |task| fs::read_to_string(task.join(file)).ok())
    }

    fn entries(self, folder: &str) -> impl Iterator<Item = std::path::PathBuf> + use<> {
        fs::read_dir(format!("/proc/{}/{folder}", self.0))
            .unwrap()
            .flatten()
            .map(|entry| entry.path())
    }

    fn kib(self, file: &str, field: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }
}

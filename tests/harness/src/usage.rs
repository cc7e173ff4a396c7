//! A process's use of the machine, from `/proc`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::{process, tools, wait};

/// A process is idle if it uses less than [`IDLE_CPU`] during this time.
const IDLE_WINDOW: Duration = Duration::from_millis(250);
const IDLE_CPU: Duration = Duration::from_millis(10);

/// The state of a listening socket in `/proc/net/tcp`.
const LISTEN: &str = "0A";

/// Looks at the process with this id.
#[derive(Clone, Copy, Debug)]
pub struct Usage(pub u32);

impl Usage {
    /// Its open descriptors of a kind: `socket` or `pipe`.
    pub fn descriptors(self, kind: &str) -> usize {
        self.inodes(kind).len()
    }

    /// Its sockets other than listeners and Unix sockets, so none while it has no peer.
    pub fn connections(self) -> usize {
        let mut sockets = self.inodes("socket");
        let mut others = HashSet::new();
        for table in ["net/tcp", "net/tcp6", "net/unix"] {
            for line in self.read(table).lines() {
                let fields: Vec<&str> = line.split_whitespace().collect();
                if table == "net/unix" {
                    others.insert(fields[6].to_owned());
                } else if fields[3] == LISTEN {
                    others.insert(fields[9].to_owned());
                }
            }
        }
        sockets.retain(|inode| !others.contains(inode));
        sockets.len()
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
        let own: HashSet<String> = self.inodes("socket").into_iter().collect();
        let sockets = process::run(tools::command("ss").arg("-tnmeHO")).await;
        let queued = |line: &str| -> Option<u64> {
            let inode = line.split_once(" ino:")?.1.split(' ').next()?;
            let counters = line.split_once("skmem:(")?.1.split([',', ')']);
            let queues = counters.filter_map(|it| it.strip_prefix(['r', 'w'])?.parse::<u64>().ok());
            own.contains(inode).then(|| queues.sum())
        };
        sockets.lines().filter_map(queued).sum::<u64>() / 1024
    }

    /// The CPU time of its living threads, in user space and in the kernel.
    ///
    /// It falls when a thread exits.
    pub fn cpu(self) -> Duration {
        self.all_threads().iter().map(|thread| thread.cpu).sum()
    }

    /// The CPU time of its threads that have this name.
    pub fn cpu_of(self, name: &str) -> Duration {
        let threads = self.all_threads();
        threads.iter().filter(|thread| thread.name == name).map(|thread| thread.cpu).sum()
    }

    /// Its threads that have this name.
    pub fn threads(self, name: &str) -> usize {
        self.all_threads().iter().filter(|thread| thread.name == name).count()
    }

    /// Waits until it has done all the work that it has been given. One that spins never has.
    ///
    /// On a busy machine a process may use no CPU although it has work, so none of its threads may
    /// be waiting for a core either.
    pub async fn until_idle(self) {
        wait::until("the process is idle", async || {
            let before = self.cpu();
            tokio::time::sleep(IDLE_WINDOW).await;
            let has_work = self.all_threads().iter().any(|thread| thread.is_runnable);
            !has_work && self.cpu().saturating_sub(before) < IDLE_CPU
        })
        .await;
    }

    fn inodes(self, kind: &str) -> Vec<String> {
        let prefix = format!("{kind}:[");
        let inode = |descriptor: PathBuf| {
            let target = fs::read_link(descriptor).ok()?;
            Some(target.to_str()?.strip_prefix(&prefix)?.trim_end_matches(']').to_owned())
        };
        self.entries("fd").filter_map(inode).collect()
    }

    fn all_threads(self) -> Vec<Thread> {
        self.entries("task").filter_map(Thread::read).collect()
    }

    fn entries(self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(format!("/proc/{}/{folder}", self.0)).unwrap();
        entries.flatten().map(|entry| entry.path())
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap()
    }

    fn kib(self, file: &str, field: &str) -> u64 {
        let text = self.read(file);
        let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }
}

struct Thread {
    name: String,
    cpu: Duration,
    is_runnable: bool,
}

impl Thread {
    /// `None` if the thread has exited meanwhile.
    fn read(folder: PathBuf) -> Option<Self> {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let schedstat = fs::read_to_string(folder.join("schedstat")).ok()?;
        let nanos = schedstat.split(' ').next()?.parse().ok()?;
        Some(Self {
            name: name.into(),
            cpu: Duration::from_nanos(nanos),
            is_runnable: rest.starts_with(['R', 'D']),
        })
    }
}

//! The cgroup under which the kubelet makes those of its pods.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use seedgate_harness::wait::TIMEOUT;
use tokio::time::Instant;

pub(super) const NAME: &str = "seedgate-test";

/// Exists in every hierarchy until it is dropped. One test on the machine has it at a time.
pub(super) struct Cgroup {
    _lock: File,
}

impl Cgroup {
    pub(super) fn claim() -> Self {
        let lock = File::create(env::temp_dir().join("seedgate-test-node.lock")).unwrap();
        lock.lock().unwrap();
        let claimed = Self { _lock: lock };
        // A run that was killed had no chance to do this.
        remove_all().expect("cannot remove the cgroups of an earlier run");
        for root in hierarchies() {
            fs::create_dir(root.join(NAME)).unwrap();
            // In version 1, a new cpuset has no CPU and no memory.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if let Ok(all) = fs::read(root.join(file)) {
                    fs::write(root.join(NAME).join(file), all).unwrap();
                }
            }
        }
        claimed
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        match remove_all() {
            Err(error) if thread::panicking() => eprintln!("cannot remove the cgroups: {error}"),
            removed => removed.expect("cannot remove the cgroups"),
        }
    }
}

fn hierarchies() -> Vec<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let roots = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, "cgroup" | "cgroup2", ..] if path.starts_with("/sys/fs/cgroup") => {
            Some(path.into())
        }
        _ => None,
    });
    roots.collect()
}

/// A cgroup stays busy for a moment after its last process has gone.
fn remove_all() -> io::Result<()> {
    let started = Instant::now();
    loop {
        let mut present =
            hierarchies().into_iter().map(|root| root.join(NAME)).filter(|it| it.exists());
        match present.try_for_each(|cgroup| remove(&cgroup)) {
            Err(_) if started.elapsed() < TIMEOUT => thread::sleep(Duration::from_millis(100)),
            done => return done,
        }
    }
}

fn remove(cgroup: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let path = entry?.path();
        if path.is_dir() {
            remove(&path)?;
        }
    }
    fs::remove_dir(cgroup)
}

//! A memory cgroup with a limit, of either version. Making one needs root.

use std::fs;
use std::path::{Path, PathBuf};

use seedgate_harness::tools;
use tokio::process::Command;

const ROOT: &str = "/sys/fs/cgroup";

pub(crate) struct Cgroup {
    folder: PathBuf,
    /// The files whose values add up to all that it holds.
    counters: &'static [&'static str],
}

impl Cgroup {
    pub(crate) fn with_limit(mib: u64) -> Self {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let version_1 = own.lines().find_map(|line| Some(line.split_once(":memory:")?.1));
        let (parent, limits, counters): (_, &[_], &[_]) = match version_1 {
            // It counts sockets apart from all else, and only once they have a limit.
            Some(path) => (
                format!("{ROOT}/memory{path}"),
                &["memory.limit_in_bytes", "memory.kmem.tcp.limit_in_bytes"],
                &["memory.usage_in_bytes", "memory.kmem.tcp.usage_in_bytes"],
            ),
            None => (ROOT.into(), &["memory.max"], &["memory.current"]),
        };
        let folder = Path::new(&parent).join(format!("seedgate-floods-{:x}", fastrand::u64(..)));
        fs::create_dir(&folder).expect("the right to make a cgroup");
        let cgroup = Self { folder, counters };
        for file in limits {
            fs::write(cgroup.folder.join(file), (mib << 20).to_string()).expect(file);
        }
        cgroup
    }

    /// A command that runs `inner` in the cgroup.
    pub(crate) fn enter(&self, inner: &Command) -> Command {
        let mut command = tools::command("sh");
        command.args(["-ec", r#"echo 0 >"$0/cgroup.procs"; exec "$@""#]).arg(&self.folder);
        command.arg(inner.as_std().get_program()).args(inner.as_std().get_args());
        command
    }

    /// All that is charged to it, in KiB.
    pub(crate) fn usage(&self) -> u64 {
        let read = |file: &&str| fs::read_to_string(self.folder.join(file)).unwrap();
        self.counters.iter().map(|file| read(file).trim().parse::<u64>().unwrap() / 1024).sum()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.folder);
    }
}

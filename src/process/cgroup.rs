//! Reads the process's memory cgroup, in either version.

use std::fs;
use std::path::{Path, PathBuf};

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// The names of one version's files.
struct Layout {
    /// The controller's name in `/proc/self/cgroup`, which is also that of its folder.
    controller: &'static str,
    limit: &'static str,
    /// The numbers in these files add up to all that is charged.
    usage: &'static [&'static str],
    /// The keys of `memory.stat` for cached files, which the kernel drops before it kills.
    cache: [&'static str; 2],
}

const LAYOUTS: [Layout; 2] = [
    Layout {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        usage: &["memory.usage_in_bytes", "memory.kmem.tcp.usage_in_bytes"],
        cache: ["total_active_file", "total_inactive_file"],
    },
    Layout {
        controller: "",
        limit: "memory.max",
        usage: &["memory.current"],
        cache: ["active_file", "inactive_file"],
    },
];

pub(crate) struct Cgroup {
    layout: &'static Layout,
    /// Its own folder, and then those above it.
    folders: Vec<PathBuf>,
}

impl Cgroup {
    pub(crate) fn own() -> Option<Self> {
        Self::find(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
    }

    /// A container may see only its own cgroup, at the `root`, under a path that doesn't exist there.
    fn find(cgroups: &str, root: &Path) -> Option<Self> {
        let (layout, path) = LAYOUTS.iter().find_map(|layout| {
            let path = cgroups.lines().find_map(|line| layout.path_in(line))?;
            Some((layout, path))
        })?;
        let paths = Path::new(path.trim_start_matches('/')).ancestors();
        let folders = paths.map(|path| root.join(layout.controller).join(path));
        Some(Self { layout, folders: folders.filter(|folder| folder.is_dir()).collect() })
    }

    /// The lowest limit of it and of those above it.
    pub(crate) fn lowest_limit(&self) -> Option<u64> {
        self.folders.iter().filter_map(|folder| self.limit_of(folder)).min()
    }

    /// Its own limit. One further up is shared with other pods, whose memory is not ours to spare.
    pub(crate) fn own_limit(&self) -> Option<u64> {
        self.limit_of(self.folders.first()?)
    }

    /// The bytes that it holds.
    ///
    /// Cached files are subtracted only if more than `exact_from` is charged, because they take
    /// longer to read.
    pub(crate) fn held(&self, exact_from: u64) -> Option<u64> {
        let folder = self.folders.first()?;
        let charged = self.layout.usage.iter().filter_map(|file| number(&folder.join(file))).sum();
        if charged <= exact_from {
            return Some(charged);
        }
        let stat = fs::read_to_string(folder.join("memory.stat")).ok()?;
        let entries = stat.lines().filter_map(|line| line.split_once(' '));
        let cached = entries
            .filter(|(key, _)| self.layout.cache.contains(key))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok());
        Some(charged.saturating_sub(cached.sum()))
    }

    fn limit_of(&self, folder: &Path) -> Option<u64> {
        number(&folder.join(self.layout.limit)).filter(|&limit| limit < NO_LIMIT)
    }
}

impl Layout {
    /// The path in a line such as `4:memory:/kubepods`, if the line is about this controller.
    fn path_in<'a>(&self, line: &'a str) -> Option<&'a str> {
        let (_hierarchy, rest) = line.split_once(':')?;
        let (controller, path) = rest.split_once(':')?;
        (controller == self.controller).then_some(path)
    }
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = "5:cpu,cpuacct:/other\n4:memory:/kubepods/pod:a\n0::/\n";

    fn read<T>(cgroups: &str, files: &[(&str, &str)], ask: impl Fn(&Cgroup) -> T) -> T {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        ask(&Cgroup::find(cgroups, root.path()).unwrap())
    }

    #[test]
    fn the_lowest_limit_and_its_own_are_found_in_both_versions() {
        let limits = |cgroups, files| {
            read(cgroups, files, |cgroup| (cgroup.lowest_limit(), cgroup.own_limit()))
        };
        let nested = [("pod/memory.max", "1000"), ("pod/container/memory.max", "max")];
        assert_eq!(limits("0::/pod/container\n", &nested), (Some(1000), None));
        assert_eq!(limits("0::/\n", &[("memory.max", "2000")]), (Some(2000), Some(2000)));
        assert_eq!(limits("0::/\n", &[("memory.max", "max")]), (None, None));

        let in_a_container = [("memory/memory.limit_in_bytes", "3000")];
        assert_eq!(limits(VERSION_1, &in_a_container), (Some(3000), Some(3000)));
        let unlimited = [("memory/kubepods/pod:a/memory.limit_in_bytes", "9223372036854771712")];
        assert_eq!(limits(VERSION_1, &unlimited), (None, None));
    }

    #[test]
    fn sockets_are_held_and_cached_files_are_not_in_both_versions() {
        let held =
            |cgroups, files| read(cgroups, files, |cgroup| (cgroup.held(0), cgroup.held(5000)));
        let stat = "anon 600\nsock 100\nfile 300\ninactive_file 200\nactive_file 100";
        let files = [("memory.current", "1000"), ("memory.stat", stat)];
        assert_eq!(held("0::/\n", &files), (Some(700), Some(1000)));

        let files = [
            ("memory/memory.usage_in_bytes", "900"),
            ("memory/memory.kmem.tcp.usage_in_bytes", "100"),
            ("memory/memory.stat", "active_file 1\ntotal_inactive_file 200\ntotal_active_file 100"),
        ];
        assert_eq!(held(VERSION_1, &files), (Some(700), Some(1000)));
    }
}

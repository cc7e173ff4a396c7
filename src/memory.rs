//! The flag that sets the memory budget, and its default from the process's cgroup.

use std::fs;
use std::path::Path;

use seedgate_core::limits::DEFAULT_MEMORY;

/// Below this, one paused download would use the budget up.
const SMALLEST: u64 = 8 << 20;

/// Version 1 of cgroups writes "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

#[derive(Debug, clap::Args)]
pub(crate) struct BudgetArgs {
    /// What peers may make the process hold in buffers and socket queues, such as 256Mi
    /// [default: half of the cgroup's memory limit, else 512Mi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_buffer_memory: Option<u64>,
}

impl BudgetArgs {
    /// The budget in bytes.
    pub(crate) fn resolve(&self) -> usize {
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup"));
        let asked = self.max_buffer_memory.filter(|&bytes| bytes != 0);
        if let Some((asked, limit)) = asked.zip(limit).filter(|(asked, limit)| asked >= limit) {
            tracing::warn!(asked, limit, "--max-buffer-memory is not below the cgroup's limit");
        }
        let bytes = asked.or(limit.map(|limit| SMALLEST.max(limit / 2)));
        bytes.map_or(DEFAULT_MEMORY, |bytes| bytes.try_into().unwrap_or(usize::MAX))
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    match parse_size::parse_size(text.trim()) {
        Ok(1..SMALLEST) => Err("the least is 8Mi; a number without a unit counts bytes"),
        Ok(bytes) => Ok(bytes),
        Err(_) => Err("write it like 256Mi, 1Gi or 500M"),
    }
}

/// The lowest memory limit of the process's cgroup and of those above it, in either version.
///
/// A container may see only its own cgroup, at the `root`, under a path that doesn't exist there.
fn cgroup_limit(cgroups: &str, root: &Path) -> Option<u64> {
    let limits = cgroups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |cgroup: &Path| {
            let text = fs::read_to_string(root.join(mount).join(cgroup).join(file)).ok()?;
            text.trim().parse::<u64>().ok()
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min().filter(|&limit| limit < NO_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(cgroups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        cgroup_limit(cgroups, root.path())
    }

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts_in_both_versions() {
        let nested = [("pod/memory.max", "1000"), ("pod/container/memory.max", "max")];
        assert_eq!(limit("0::/pod/container\n", &nested), Some(1000));
        assert_eq!(limit("0::/\n", &[("memory.max", "2000")]), Some(2000));
        assert_eq!(limit("0::/\n", &[("memory.max", "max")]), None);

        let version_1 = "5:cpu,cpuacct:/other\n4:memory:/kubepods/pod:a\n0::/\n";
        assert_eq!(limit(version_1, &[("memory/memory.limit_in_bytes", "3000")]), Some(3000));
        let unlimited = [("memory/kubepods/pod:a/memory.limit_in_bytes", "9223372036854771712")];
        assert_eq!(limit(version_1, &unlimited), None);
    }

    #[test]
    fn a_size_is_read_as_kubernetes_writes_it() {
        for (text, bytes) in [
            ("256Mi", 256 << 20),
            (" 1.5Gi ", 3 << 29),
            ("64MiB", 64 << 20),
            ("500M", 500_000_000),
            ("134217728", 128 << 20),
            ("0", 0),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for (text, cause) in [("256", "counts bytes"), ("half", "256Mi"), ("-1Gi", "256Mi")] {
            assert!(size(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

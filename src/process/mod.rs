//! What concerns the process as a whole: its signals, descriptors and memory.

#[cfg(target_env = "gnu")]
pub(crate) mod allocator;
mod cgroup;
pub(crate) mod descriptors;
pub(crate) mod memory;
pub(crate) mod signals;

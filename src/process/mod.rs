//! What concerns the process as a whole: its runtime, signals, shutdown, descriptors and memory.

#[cfg(target_env = "gnu")]
pub(crate) mod allocator;
pub(crate) mod capabilities;
mod cgroup;
pub(crate) mod descriptors;
pub(crate) mod environment;
pub(crate) mod memory;
pub(crate) mod runtime;
pub(crate) mod shutdown;
pub(crate) mod signals;

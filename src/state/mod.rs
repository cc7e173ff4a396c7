//! The state of a running proxy, which `serve` writes and the HTTP ports read.

pub(crate) mod feed;

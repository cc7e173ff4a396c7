//! Reads and writes the Kubernetes API, for the routes and the controllers alike.
//!
//! Each job has one module: `watch` reads, `apply` writes, `conditions` fills a status, `reconcile`
//! schedules a controller's work, and `lease` elects the replica that may write. `cache` and
//! `owned` are built on `watch` and `apply`.

pub(crate) mod apply;
pub(crate) mod cache;
pub mod client;
pub(crate) mod conditions;
pub(crate) mod event;
#[cfg(test)]
pub(crate) mod fake_api;
mod kubeconfig;
pub(crate) mod lean;
pub mod lease;
pub(crate) mod metadata;
pub(crate) mod object;
pub(crate) mod owned;
pub(crate) mod reconcile;
pub(crate) mod secret;
mod socks;
pub(crate) mod status;
pub mod watch;

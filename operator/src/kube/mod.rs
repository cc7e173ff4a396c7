//! Reading and writing the Kubernetes API, for the routes and the controllers alike.

pub(crate) mod apply;
pub(crate) mod cache;
pub mod client;
pub(crate) mod conditions;
#[cfg(test)]
pub(crate) mod fake_api;
mod kubeconfig;
pub(crate) mod lean;
pub mod lease;
pub(crate) mod object;
pub(crate) mod secret;
pub mod watch;

//! All of seedgate that talks to Kubernetes.

pub mod api;
pub mod controllers;
mod gateway_api;
pub mod kube;
pub mod manifests;
// The command uses this one. It is not a stable interface.
#[doc(hidden)]
pub mod replicas;
pub mod routes;
pub mod tunnel;

mod compat;

#[doc(hidden)]
pub use compat::{balancer, client, controller, install, lease, proxy, remote, services, source};

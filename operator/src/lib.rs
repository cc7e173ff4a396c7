//! All of seedgate that talks to Kubernetes.

pub mod client;
pub mod controller;
pub mod install;
pub mod lease;
pub mod proxy;

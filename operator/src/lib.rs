//! All of seedgate that talks to Kubernetes.

pub mod client;
pub mod lease;

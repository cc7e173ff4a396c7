//! Real Kubernetes control planes and nodes for seedgate's tests.
//!
//! They are apart from `seedgate-harness`, so that the data plane's tests build without Kubernetes.
//! Everything here panics on failure, with a message that says what was expected.

pub mod cluster;
pub mod fleet;
pub mod node;

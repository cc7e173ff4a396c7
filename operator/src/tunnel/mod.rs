//! What the `join`, `hub` and `agent` commands need from the Kubernetes API.

mod join;
mod pod;

pub use join::{Join, JoinError};
pub use pod::{SecretError, SecretFiles, report};

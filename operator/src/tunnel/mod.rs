//! What the `join`, `hub` and `agent` commands need from the Kubernetes API.

mod join;
mod report;
mod secret_files;

pub use join::{Join, JoinError, JoinExtras};
pub use report::report;
pub use secret_files::{SecretError, SecretFiles};

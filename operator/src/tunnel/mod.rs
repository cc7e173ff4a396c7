//! What the `join`, `hub` and `agent` commands need from the Kubernetes API.

mod join;
mod report;
mod secret_files;
mod version;

pub use join::{Join, JoinError, JoinExtras};
pub use report::{report, report_with_agents};
pub use secret_files::{SecretError, SecretFiles};
pub use version::follow_version;

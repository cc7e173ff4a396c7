//! The hub and the agent of seedgate's reverse tunnel. Neither knows anything of Kubernetes.
//!
//! ```text
//! client --TCP--> the cluster's port on a hub ==CONNECT==> agent --TCP--> target
//!                                         hub <--TLS 1.3-- agent
//! ```
//!
//! The agent dials, and both sides show a certificate. Then the roles turn round: the hub is the
//! HTTP/2 client, and opens one stream for each connection to the cluster's port.

mod agent;
mod compat;
mod counters;
pub mod files;
mod heartbeat;
mod hub;
mod protocol;
#[doc(hidden)]
pub mod proxy_url;
mod registry;
#[doc(hidden)]
pub mod reports;
#[doc(hidden)]
pub mod services;
mod socket;
mod tls;

pub use agent::{Agent, AgentSettings, BadProxy, HttpProxy};
pub use hub::{Connected, Hub};
pub use registry::{Cluster, Registry};

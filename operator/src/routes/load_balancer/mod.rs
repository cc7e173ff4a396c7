//! The LoadBalancer Service in front of the proxy: its addresses, and the ports that it needs.
//!
//! Its address is in every tenant's kubeconfig, so the proxy never creates or deletes the Service,
//! and changes nothing in it but `spec.ports`. Nothing here does I/O.

mod fixed;
mod names;
mod plan;
mod ports;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use fixed::fixed_entries;
pub(super) use fixed::fixed_ports;
pub use plan::{Action, Change, PortPlan};
pub(super) use ports::reconcile;
pub(super) use state::LoadBalancerState;

//! Reaches remote clusters with the kubeconfigs of tenants, who are not trusted.

mod address_filter;
mod api_server;
mod kubeconfig;
mod probe;

pub(super) use address_filter::AddressFilter;
pub(super) use api_server::ApiServer;
pub(super) use kubeconfig::ServerIdentity;
pub(super) use probe::{ProbeResult, Prober};

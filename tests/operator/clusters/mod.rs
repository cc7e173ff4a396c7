//! Remote clusters, with real kube-apiservers on separate hosts.

mod direct;
mod files;
mod global;
mod handover;
mod nat;
mod profiles;
mod seed;
mod tunnel;

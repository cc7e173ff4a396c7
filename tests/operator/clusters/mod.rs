//! Remote clusters, with real kube-apiservers on separate hosts.

mod direct;
mod files;
mod global;
mod handover;
mod lock_outs;
mod profiles;
mod services;
mod tunnel;

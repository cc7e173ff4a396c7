//! Routes from the objects of a cluster. This runs in `seedgate serve`.

mod digest;
pub mod load_balancer;
pub mod loops;
pub mod services;
pub mod source;

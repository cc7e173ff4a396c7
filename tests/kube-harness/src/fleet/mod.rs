//! A seed with the operator, the proxy and hubs, and remote clusters on hosts of their own.

mod hub;
mod nat;
mod seed;

pub use hub::HubPod;
pub use nat::{EDGE, Nat};
pub use seed::{
    DENIED, PROXY, Release, Seed, by_connect, by_sni, forward, get, resource, secret_text, until,
};

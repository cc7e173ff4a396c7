//! All of seedgate that talks to Kubernetes.

pub mod api;
pub mod balancer;
pub mod client;
pub mod controller;
pub mod install;
mod lean;
pub mod lease;
pub mod loops;
pub mod remote;
pub mod services;
pub mod source;

mod backoff;
mod compat;
mod digest;

#[doc(hidden)]
pub use compat::proxy;

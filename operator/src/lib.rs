//! All of seedgate that talks to Kubernetes.

pub mod balancer;
pub mod client;
pub mod controller;
pub mod install;
mod lean;
pub mod lease;
pub mod proxy;
pub mod remote;
pub mod services;
pub mod source;

mod backoff;
mod digest;

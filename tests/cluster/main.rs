//! The proxy and its preflight against a real kube-apiserver.
//!
//! An apiserver takes seconds to start, so each test runs several named checks against one.

mod annotations;
mod balancer;
mod election;
mod harness;
mod kubectl;
mod outage;
mod preflight;
mod routing;
mod stock;
mod support;
mod tenants;

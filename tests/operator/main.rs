//! The `Proxy` resource, the manifests, the chart and the operator, against a real apiserver.

mod clean_up;
mod election;
mod manifests;
mod objects;
mod seed;
mod service;
mod settings;
mod validation;

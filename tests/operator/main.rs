//! The `Proxy` resource, the manifests, the chart and the operator, against a real apiserver.

mod clean_up;
mod election;
mod front;
mod manifests;
mod objects;
mod seed;
mod settings;
mod validation;

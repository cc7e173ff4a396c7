//! The data plane of seedgate: listeners, route table and zero-copy relay.

pub mod spec;

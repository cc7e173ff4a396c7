//! The types of the custom resources.

pub mod proxy;

//! What `seedgate hub` and `seedgate agent` share: flags, the source of their files, and the
//! health port.

mod args;
pub(super) mod health_port;
pub(super) mod source;

pub(super) use args::Args;

//! What the health, metrics and admin ports are made of. Each command chooses its ports and paths.

pub(crate) mod admin;
pub(crate) mod health;
mod page;
pub(crate) mod reply;
pub(crate) mod server;
